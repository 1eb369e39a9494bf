"""Update rules, and their fusion with weight decay and master weights into one formula."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.dtypes import DType
from .._core.repeating import supplied
from .._core.state import state
from .._core.tensor import Tensor, literal, wrap
from .._primitives.composite import Formula
from .._primitives.elementwise import astype
from .._primitives.movement import reshape, select
from ..regularizer import WeightDecayRegularizer

# The kind of a built-in regularizer and its coefficient, a custom one itself and 0, or None and 0.
Penalty: TypeAlias = tuple[Any, Any]
NO_PENALTY: Penalty = (None, 0.0)


class Rule(NamedTuple):
    """`function(parameter, *slots, grad, *scalars)` gives the new parameter and slots."""

    name: str
    function: Callable[..., Sequence[Tensor]]
    slots: int
    rests: bool = False  # Nothing changes where the gradient is zero.


class Plan(NamedTuple):
    """How the parameters with the same settings are updated."""

    rule: Rule
    formula: Formula
    constants: list[Tensor]
    has_master: bool
    by_rows: bool  # A sparse gradient leaves the other rows alone.
    custom_penalty: Any  # One that the formula cannot include.


def penalty_of(decay: Any) -> Penalty:
    kind = type(decay)
    if kind.__call__ is not WeightDecayRegularizer.__call__:
        return decay, 0.0
    coeff = decay._coeff
    return (kind, coeff) if isinstance(coeff, Tensor) or coeff else NO_PENALTY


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
        if decay and coeff is not None:
            values[position] = values[position] + coeff * decay._slope(values[0])
        results = rule.function(*values)
        results = [results[0], *results] if has_master else results
        return results if len(results) > 1 else results[0]

    variant = [decay.__name__] if decay else []
    variant += ["rescaled"] * rescales + ["master"] * has_master
    overwrites = tuple(range(has_master + 1 + rule.slots))
    return Formula(".".join([rule.name, *variant]), function, overwrites=overwrites)


@functools.lru_cache(maxsize=512)
def _array(values: tuple[float, ...], dtype: DType) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.array(values, dtype._numpy)


@functools.lru_cache(maxsize=64)
def _on_host(values: tuple[float, ...], dtype: DType) -> tuple[Tensor, ...]:
    """Most steps have the numbers of the step before."""
    row = _array(values, dtype)
    return tuple([wrap(row[position, ...]) for position in range(len(values))])


def _computes_on_host() -> bool:
    return not state.backend.defers and state.backend.device is None


def hyperparameters(values: Callable[[], Sequence[Any]], dtype: DType) -> list[Tensor]:
    """Numbers or tensors as 0-d operands, so changing one compiles nothing. Never write to them.

    A replayed step calls `values` again.
    """
    given = values()
    numbers = [i for i, value in enumerate(given) if not isinstance(value, Tensor)]
    if state.watcher is None and len(numbers) == len(given) and _computes_on_host():
        return list(_on_host(tuple(given), dtype))
    if state.watcher is None:
        row = literal(_array(tuple(map(given.__getitem__, numbers)), dtype))
    elif len(numbers) == len(given):
        row = supplied(lambda: _array(tuple(values()), dtype))
    else:
        row = supplied(lambda: _array(tuple(map(values().__getitem__, numbers)), dtype))
    return [
        astype(reshape(value, shape=()), dtype)
        if isinstance(value, Tensor)
        else wrap(state.backend.view(select, row._data, {"region": (numbers.index(i),)}))
        for i, value in enumerate(given)
    ]


def hyperparameter(value: float | Tensor, dtype: DType) -> Tensor:
    """One of `hyperparameters`, which never changes."""
    return hyperparameters(lambda: [value], dtype)[0]
