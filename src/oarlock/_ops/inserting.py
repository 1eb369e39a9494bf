"""Writing to the slices and diagonals of a tensor, or of a copy of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._autograd.writes import modify, write
from .._core.dims import larger, smaller
from .._core.errors import ShapeError
from .._core.tensor import Tensor, literal
from .._primitives.indexing import scatter
from .._primitives.movement import copy, iota
from .arguments import aliases, as_axis, as_int, method, named_in_errors, tensor_argument
from .gathering import strided_slice
from .indexing import as_value
from .operands import as_scalar
from .permuting import diagonal

__all__ = ["diagonal_scatter", "select_scatter", "slice_scatter"]


def _replaced(name: str, x: Tensor, part: Callable[[Tensor], Tensor], values: Any) -> Tensor:
    """A copy of `x` with `values` in the view that `part` takes."""
    result = copy(tensor_argument(name, x))
    write(part(result), as_value(name, values, x))
    return result


@method
@named_in_errors
def slice_scatter(
    x: Tensor,
    value: Tensor,
    axes: Sequence[int],
    starts: Sequence[int],
    ends: Sequence[int],
    strides: Sequence[int],
    name: str | None = None,
) -> Tensor:
    """`x` with `value` where `strided_slice` would read."""
    bounds = axes, starts, ends, strides
    return _replaced("slice_scatter", x, lambda whole: strided_slice(whole, *bounds), value)


@method
@named_in_errors
@aliases(input="x", src="values", dim="axis")
def select_scatter(
    x: Tensor, values: Tensor, axis: int, index: int, name: str | None = None
) -> Tensor:
    """`x` with `values` as its slice at `index` along `axis`."""
    axis = as_axis("select_scatter", axis, tensor_argument("select_scatter", x).ndim)
    where = (*[slice(None)] * axis, as_int("select_scatter", index))
    return _replaced("select_scatter", x, lambda whole: whole[where], values)


@method
@named_in_errors
def fill_diagonal_tensor_(
    x: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: str | None = None
) -> Tensor:
    """Store `y` where `diagonal` would read."""
    write(diagonal(x, offset, dim1, dim2), as_value("fill_diagonal_tensor_", y, x))
    return x


@method
@named_in_errors
@aliases(input="x", src="y", dim1="axis1", dim2="axis2")
def diagonal_scatter(
    x: Tensor, y: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """`x` with `y` where `diagonal` would read."""
    return _replaced("diagonal_scatter", x, lambda whole: diagonal(whole, offset, axis1, axis2), y)


@method
@named_in_errors
def fill_diagonal_tensor(
    x: Tensor, y: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, name: str | None = None
) -> Tensor:
    """`x` with `y` where `diagonal` would read."""
    return diagonal_scatter(x, y, offset, dim1, dim2)


@method
def fill_diagonal_(
    x: Tensor, value: float, offset: int = 0, wrap: bool = False, name: str | None = None
) -> Tensor:
    """Fill a diagonal of a matrix, or the main one of a cube.

    Only the top square of a tall matrix is written. With `wrap`, so is each further square, after
    a gap of one row.
    """
    scalar, offset = as_scalar("fill_diagonal_", value, x.dtype), as_int("fill_diagonal_", offset)
    if x.ndim < 2 or (x.ndim > 2 and (offset or x._shape[1:] != x._shape[:-1])):
        raise ShapeError(
            f"fill_diagonal_: shape {list(x._shape)} has no diagonal with offset {offset}."
        )
    if x.ndim > 2:
        return modify(scatter, x, scalar, *[iota(size=x._shape[0])] * x.ndim, add=False)
    height, width = x._shape
    if not wrap:
        top, left = max(-offset, 0), max(offset, 0)
        steps = iota(size=larger(smaller(smaller(height, width) - top, width - left), 0))
        return modify(scatter, x, scalar, steps + top, steps + left, add=False)
    rows = np.arange(height)
    in_square = rows % (width + 1)
    columns = in_square + offset
    inside = (in_square < width) & (columns >= 0) & (columns < width)
    return modify(scatter, x, scalar, literal(rows[inside]), literal(columns[inside]), add=False)
