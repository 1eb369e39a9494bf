"""Blocking collectives as a primitive, which is recorded and replayed like any other.

It is fallible, so a compiler keeps each call in its place. It works in place, so the dry run of
a branch leaves it out.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._autograd.writes import update
from .._core.guessing import once
from .._core.primitive import Primitive
from .._core.tensor import Tensor
from ._communicator import Communicator, Work

Operation = Callable[..., Work]  # A method of Communicator.


def _collective(
    target: np.ndarray, *operands: np.ndarray, operation: Operation, group: Communicator, **how: Any
) -> None:
    def run() -> np.ndarray:
        out, *rest = (np.asarray(array, order="C") for array in (target, *operands))
        operation(group, out, *rest, **how).wait()
        return out

    if (out := once(group, run, np.copy)) is not target:
        np.copyto(target, out)


collective = Primitive(  # Runs `operation` on `group`. The result replaces the first operand.
    "collective",
    infer=lambda target, *_, **__: target,
    reference=_collective,
    overwrites=(0,),
    moves_only=True,
    fallible=True,
)
_term = Primitive(  # A copy that is about to become the sum over the ranks.
    "term_of_sum_over_ranks",
    infer=lambda x, **_: x,
    reference=lambda x, **_: x.copy(),
    vjp=[lambda g, settings: sum_over_ranks(g, **settings)],
    moves_only=True,
)


def sum_over_ranks(x: Tensor, *, group: Communicator, what: str) -> Tensor:
    """The sum of every rank's `x`. Its gradient is the sum of every rank's gradient."""
    total = _term(x, group=group, what=what)
    update(collective, total, operation=Communicator.all_reduce, group=group, op="sum", what=what)
    return total
