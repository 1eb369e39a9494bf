"""The notation in which the matrix functions and their gradients are written."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core import dtypes
from ..._core.dtypes import INEXACT, DType
from ..._core.errors import ShapeError
from ..._core.primitives import elementwise
from ..._core.primitives.matmul import matmul
from ..._core.primitives.movement import diagonal, narrow, reshape
from ..._core.primitives.reduction import reduce_sum
from ..._core.shapes import Shape, Spec, broadcast_shapes, common_dtype, require
from ..._core.tensor import Tensor
from ..arguments import tensor_argument
from ..creation import eye, tril
from ..operands import require_kind
from ..results import LOOSE

LARGE = 64  # From this order on, single precision saves more than a call of SciPy costs.


def matrices(name: str, x: Any, *, square: bool = False) -> Tensor:
    """`x`, which must be a stack of floating or complex matrices."""
    shape = tensor_argument(name, x)._shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        wanted = "square matrices" if square else "matrices"
        raise ShapeError(f"{name}: expected {wanted}, but got shape {list(shape)}.")
    require_kind(name, x.dtype, INEXACT)
    return x


def sizes(x: Spec, *, square: bool = False) -> tuple[Shape, int, int]:
    """For shape rules: the batch, the rows and the columns."""
    common_dtype(INEXACT, x)
    require(len(x.shape) >= 2, "the operands must be matrices")
    require(not square or x.shape[-1] == x.shape[-2], "the matrices must be square")
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def same_square(x: Spec) -> Spec:
    sizes(x, square=True)
    return x


def complex_dtype(dtype: DType) -> DType:
    return dtypes.promote_scalar(dtype, 1j)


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


def conjugate(x: Tensor) -> Tensor:
    return elementwise.conj(x) if x.dtype._kind == "complex" else x


def real_part(x: Tensor) -> Tensor:
    return elementwise.real(x) if x.dtype._kind == "complex" else x


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose."""
    return conjugate(x).mT


def product(*factors: Tensor) -> Tensor:
    return functools.reduce(
        functools.partial(matmul, transpose_x=False, transpose_y=False), factors
    )


def identity(x: Tensor, dtype: DType | None = None) -> Tensor:
    """Ones on the diagonal of one matrix like those of `x`."""
    return eye(x._shape[-2], x._shape[-1], dtype or x.dtype, device=LOOSE)


def as_row(x: Tensor) -> Tensor:
    return reshape(x, shape=(*x._shape[:-1], 1, x._shape[-1]))


def as_column(x: Tensor) -> Tensor:
    return reshape(x, shape=(*x._shape, 1))


def as_factor(x: Tensor) -> Tensor:
    """One number per matrix, shaped to scale it."""
    return reshape(x, shape=(*x._shape, 1, 1))


def on_diagonal(x: Tensor) -> Tensor:
    """Square matrices with the vectors `x` on their diagonals."""
    return elementwise.keep(eye(x._shape[-1], dtype=dtypes.bool_, device=LOOSE), as_row(x))


def real_diagonal(x: Tensor) -> Tensor:
    """The real parts of the diagonals, in the dtype of `x`."""
    return elementwise.astype(real_part(diagonal(x)), x.dtype)


def mirrored(lower: Tensor) -> Tensor:
    """The Hermitian matrix that has the lower triangle of `lower`."""
    below = tril(lower, -1)
    return below + adjoint(below) + on_diagonal(real_diagonal(lower))


def total(x: Tensor) -> Tensor:
    """The sum of each matrix, shaped to scale it."""
    return reduce_sum(x, axes=(x.ndim - 2, x.ndim - 1))


def rows(x: Tensor, start: int | None, stop: int | None) -> Tensor:
    return narrow(x, x.ndim - 2, range(x._shape[-2])[start:stop])


def columns(x: Tensor, start: int | None, stop: int | None) -> Tensor:
    return narrow(x, x.ndim - 1, range(x._shape[-1])[start:stop])


def thinned(basis: Tensor, g: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The first `count` columns of an orthonormal basis, and a gradient for them alone.

    The other columns are any basis of the complement. They are taken to turn no further than the
    first ones force them to, which is exact for every function of the space that they span.
    """
    if basis._shape[-1] == count:
        return basis, g
    first, rest = columns(basis, 0, count), columns(basis, count, None)
    return first, columns(g, 0, count) - product(rest, adjoint(columns(g, count, None)), first)
