"""Sampling an image or a volume at the points of a grid."""

from __future__ import annotations

import math

from ..._core.dims import larger
from ..._core.dtypes import FLOATING, float32, float64, widened
from ..._core.errors import DTypeError, ShapeError
from ..._core.shapes import are_sizes
from ..._core.tensor import Tensor
from ..._core.views import as_whole, detach
from ..._ops.arguments import as_ints, tensor_argument
from ..._ops.hints import ShapeLike
from ..._primitives.activation import saturate
from ..._primitives.composite import Formula
from ..._primitives.elementwise import absolute, astype, floor, like
from ..._primitives.matmul import matmul
from ..._primitives.movement import broadcast, concat, filled, iota, narrow, reshape, transpose
from ..._primitives.warp import warp
from ._geometry import channels_first

__all__ = ["affine_grid", "grid_sample"]


def affine_grid(
    theta: Tensor, out_shape: ShapeLike, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """The grid for `grid_sample` that applies `theta`, `[batch, 2, 3]` or `[batch, 3, 4]`."""
    shape = as_ints("affine_grid", out_shape)
    sizes, matrices = shape[2:], tensor_argument("affine_grid", theta)._shape
    axes = len(sizes)
    if axes not in (2, 3) or matrices[1:] != (axes, axes + 1) or not are_sizes(sizes):
        raise ShapeError(
            "affine_grid: theta must be [batch, 2, 3] for an out_shape of 4 sizes, or "
            f"[batch, 3, 4] for one of 5, but got {list(matrices)} and {list(shape)}."
        )

    def column(axis: int) -> Tensor:
        size = sizes[axis]
        steps = larger(size - 1 if align_corners else size, 1)
        wide = astype(iota(size=size), float64 if theta.dtype is float64 else float32)
        line = astype((wide - (steps - (not align_corners)) / 2) / (steps / 2), theta.dtype)
        return broadcast(reshape(line, shape=(size, *[1] * (axes - axis))), shape=(*sizes, 1))

    columns = *map(column, reversed(range(axes))), filled((*sizes, 1), 1, theta.dtype)
    points = reshape(concat(*columns, axis=axes), shape=(math.prod(sizes), axes + 1))
    moved = matmul(points, theta, transpose_x=False, transpose_y=True)
    return reshape(moved, shape=(matrices[0], *sizes, axes))


def _position(unit: Tensor, span: Tensor, last: Tensor, *, padding: str) -> Tensor:
    """A coordinate in which `span` elements go from -1 to 1, counted in elements instead."""
    if padding == "reflection":
        unit = 1 - absolute(unit - 1 - 4 * floor((unit + 1) / 4))
    position = (unit * span + last) / 2
    return position if padding == "zeros" else saturate(position, like(position, 0), last)


_in_elements = Formula("grid_position", _position)


def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """`x` at the points of `grid`, whose last axis holds `(x, y)` or `(x, y, z)` from -1 to 1."""
    if mode not in ("bilinear", "nearest") or padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(
            "grid_sample: mode must be bilinear or nearest, and padding_mode zeros, border or "
            f"reflection, but got {mode!r} and {padding_mode!r}."
        )
    shape, points = (tensor_argument("grid_sample", each)._shape for each in (x, grid))
    sizes, axes = shape[2:], len(shape) - 2
    fits = axes in (2, 3) and len(points) == len(shape) and all(sizes)
    if not fits or (points[0], points[-1]) != (shape[0], axes):
        raise ShapeError(
            "grid_sample: an image needs a grid of [batch, height, width, 2] and a volume one of "
            f"[batch, depth, height, width, 3], but got {list(shape)} and {list(points)}."
        )
    if x.dtype._kind not in FLOATING or grid.dtype._kind not in FLOATING:
        raise DTypeError(f"grid_sample: expected floats, but got {x.dtype} and {grid.dtype}.")
    grid, nearest = astype(grid, widened(x.dtype)), mode == "nearest"
    coordinates = [
        _in_elements(
            narrow(detach(grid) if nearest else grid, axes + 1, axes - 1 - axis),
            like(grid, size - 1 if align_corners else size),
            like(grid, size - 1),
            padding=padding_mode,
        )
        for axis, size in enumerate(sizes)
    ]
    result = warp(transpose(x, axes=(0, *range(2, x.ndim), 1)), *coordinates, linear=not nearest)
    return as_whole(channels_first("grid_sample", result, True))
