"""The notation in which the matrix functions and their gradients are written."""

from __future__ import annotations

import functools

from ..._core import dtypes
from ..._core.dtypes import DType
from ..._core.tensor import Tensor
from .. import elementwise
from ..matmul import matmul
from ..movement import between, diagonal, reshape, rows_and_columns, transpose
from ..reduction import reduce_sum


def complex_dtype(dtype: DType) -> DType:
    return dtypes.promote_scalar(dtype, 1j)


def conjugate(x: Tensor) -> Tensor:
    return elementwise.conj(x) if x.dtype._kind == "complex" else x


def real_part(x: Tensor) -> Tensor:
    return elementwise.real(x) if x.dtype._kind == "complex" else x


def transposed(x: Tensor) -> Tensor:
    return transpose(x, axes=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose."""
    return transposed(conjugate(x))


def product(*factors: Tensor) -> Tensor:
    return functools.reduce(
        functools.partial(matmul, transpose_x=False, transpose_y=False), factors
    )


def _eye(height: int, width: int) -> Tensor:
    return elementwise.equal(*rows_and_columns(height, width))


def identity(x: Tensor, dtype: DType | None = None) -> Tensor:
    """Ones on the diagonal of one matrix like those of `x`."""
    return elementwise.astype(_eye(*x._shape[-2:]), dtype or x.dtype)


def tril(x: Tensor, offset: int = 0) -> Tensor:
    row, column = rows_and_columns(x._shape[-2], x._shape[-1], offset)
    return elementwise.keep(elementwise.greater_equal(row, column), x)


def triu(x: Tensor, offset: int = 0) -> Tensor:
    row, column = rows_and_columns(x._shape[-2], x._shape[-1], offset)
    return elementwise.keep(elementwise.less_equal(row, column), x)


def as_row(x: Tensor) -> Tensor:
    return reshape(x, shape=(*x._shape[:-1], 1, x._shape[-1]))


def as_column(x: Tensor) -> Tensor:
    return reshape(x, shape=(*x._shape, 1))


def as_factor(x: Tensor) -> Tensor:
    """One number per matrix, shaped to scale it."""
    return reshape(x, shape=(*x._shape, 1, 1))


def on_diagonal(x: Tensor) -> Tensor:
    """Square matrices with the vectors `x` on their diagonals."""
    return elementwise.keep(_eye(x._shape[-1], x._shape[-1]), as_row(x))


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
    return between(x, x.ndim - 2, start, stop)


def columns(x: Tensor, start: int | None, stop: int | None) -> Tensor:
    return between(x, x.ndim - 1, start, stop)


def thinned(basis: Tensor, g: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The first `count` columns of an orthonormal basis, and a gradient for them alone.

    The other columns are any basis of the complement. They are taken to turn no further than the
    first ones force them to, which is exact for every function of the space that they span.
    """
    if basis._shape[-1] == count:
        return basis, g
    first, rest = columns(basis, 0, count), columns(basis, count, None)
    return first, columns(g, 0, count) - product(rest, adjoint(columns(g, count, None)), first)
