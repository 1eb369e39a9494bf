"""Stacks of matrices: their shape rules, and running LAPACK on each matrix."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core.dtypes import INEXACT
from ..._core.shapes import Shape, Spec, broadcast_shapes, common_dtype, require

LARGE = 64  # From this order on, single precision saves more than a call of SciPy costs.


def sizes(x: Spec, *, square: bool = False) -> tuple[Shape, int, int]:
    """For shape rules: the batch, the rows and the columns."""
    common_dtype(INEXACT, x)
    require(len(x.shape) >= 2, "the operands must be matrices")
    require(not square or x.shape[-1] == x.shape[-2], "the matrices must be square")
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def same_square(x: Spec) -> Spec:
    sizes(x, square=True)
    return x


def are_few(*stacks: np.ndarray) -> bool:
    """Whether a call for each matrix costs little beside the work on it."""
    count = math.prod(broadcast_shapes(*(stack.shape[:-2] for stack in stacks)))
    return count <= min(stacks[0].shape[-2:]) and all(stack.size for stack in stacks)


def each_matrix(
    function: Callable[..., Sequence[Any]], results: Sequence[np.ndarray], *stacks: np.ndarray
) -> None:
    """Fill `results` from a LAPACK routine that takes one matrix of each stack at a time."""
    batch = broadcast_shapes(*(stack.shape[:-2] for stack in stacks))
    whole = [np.broadcast_to(stack, batch + stack.shape[-2:]) for stack in stacks]
    for index in np.ndindex(batch) if results[0].size else ():
        for result, value in zip(results, function(*(stack[index] for stack in whole))):
            result[index] = value
