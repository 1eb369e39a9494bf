"""Update rules, and their fusion with weight decay and master weights into one formula."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._core.composite import Formula
from .._core.dtypes import DType
from .._core.primitives.elementwise import astype
from .._core.primitives.movement import reshape
from .._core.tensor import Tensor, constant
from ..regularizer import WeightDecayRegularizer


class Rule(NamedTuple):
    """`function(parameter, *slots, grad, *scalars)` gives the new parameter and slots."""

    name: str
    function: Callable[..., Sequence[Tensor]]
    slots: int


@functools.cache
def fuse(
    rule: Rule, decay: type[WeightDecayRegularizer] | None, rescales: bool, has_master: bool
) -> Formula:
    """The whole update of a parameter. Brackets mark the operands that only some variants take:

    [rounded] parameter *slots grad *scalars [rescale] [coeff]

    With a master weight, that is `parameter`, and `rounded` is the 16-bit one that follows it.
    """

    def function(*operands: Tensor) -> Tensor | Sequence[Tensor]:
        values = list(operands[has_master:])
        coeff = values.pop() if decay else None
        position = 1 + rule.slots
        if rescales:
            values[position] = values[position] * values.pop()
        if decay:
            values[position] = values[position] + coeff * decay._slope(values[0])
        results = rule.function(*values)
        results = [results[0], *results] if has_master else results
        return results if len(results) > 1 else results[0]

    variant = [decay.__name__] if decay else []
    variant += ["rescaled"] * rescales + ["master"] * has_master
    overwrites = tuple(range(has_master + 1 + rule.slots))
    return Formula(".".join([rule.name, *variant]), function, overwrites=overwrites)


_shared_constant = functools.lru_cache(maxsize=512)(constant)


def hyperparameter(value: float | Tensor, dtype: DType) -> Tensor:
    """`value` as a 0-d operand, so that changing it compiles nothing. Never write to it."""
    if isinstance(value, Tensor):
        return astype(reshape(value, shape=()), dtype)
    return _shared_constant(float(value), dtype)
