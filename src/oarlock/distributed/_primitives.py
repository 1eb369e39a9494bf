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
_term = Primitive(  # A copy, whose gradient passes through the function `adjoint`.
    "term_of_sum_over_ranks",
    infer=lambda x, **_: x,
    reference=lambda x, **_: x.copy(),
    vjp=[lambda g, adjoint, group, what: adjoint(g, group=group, what=what)],
    moves_only=True,
)


def _summed(x: Tensor, adjoint: Callable[..., Tensor], group: Communicator, what: str) -> Tensor:
    total = _term(x, adjoint=adjoint, group=group, what=what)
    update(collective, total, operation=Communicator.all_reduce, group=group, op="sum", what=what)
    return total


def sum_over_ranks(x: Tensor, *, group: Communicator, what: str) -> Tensor:
    """The sum of every rank's `x`. Its gradient is the sum of every rank's gradient."""
    return _summed(x, sum_over_ranks, group, what)


def fan_in(x: Tensor, *, group: Communicator, what: str) -> Tensor:
    """The sum of every rank's `x`, for ranks that all go on to compute the same."""
    return _summed(x, fan_out, group, what)


def fan_out(x: Tensor, *, group: Communicator, what: str) -> Tensor:
    """`x`, which is the same on all ranks, for each to use in its own way. The gradients add up."""
    result: Tensor = _term(x, adjoint=fan_in, group=group, what=what)
    return result
