"""Sampling an image or a volume at the points of a grid."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from ..._core.dtypes import FLOATING, int64, widened
from ..._core.errors import DTypeError, ShapeError
from ..._core.primitives.activation import saturate
from ..._core.primitives.elementwise import astype, floor, keep, like, where
from ..._core.primitives.indexing import gather
from ..._core.primitives.matmul import matmul
from ..._core.primitives.movement import iota, narrow, reshape
from ..._core.tensor import Tensor, wrap
from ..._core.views import detach
from ..._ops.arguments import as_ints, tensor_argument
from ._geometry import channels_first, restored

__all__ = ["affine_grid", "grid_sample"]


def affine_grid(
    theta: Tensor, out_shape: Any, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """The grid for `grid_sample` that applies `theta`, `[batch, 2, 3]` or `[batch, 3, 4]`."""
    shape = as_ints("affine_grid", out_shape)
    sizes, matrices = shape[2:], tensor_argument("affine_grid", theta)._shape
    axes = len(sizes)
    if axes not in (2, 3) or matrices[1:] != (axes, axes + 1) or min(sizes) < 0:
        raise ShapeError(
            "affine_grid: theta must be [batch, 2, 3] for an out_shape of 4 sizes, or "
            f"[batch, 3, 4] for one of 5, but got {list(matrices)} and {list(shape)}."
        )
    lines = [np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / max(n, 1)) for n in sizes]
    columns = [*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sizes)]
    points = astype(wrap(np.stack(columns, -1).reshape(-1, axes + 1)), theta.dtype)
    moved = matmul(points, theta, transpose_x=False, transpose_y=True)
    return reshape(moved, shape=(matrices[0], *sizes, axes))


def _position(unit: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    """A coordinate in which the input spans -1 to 1, counted in elements instead."""
    if padding_mode == "reflection":
        unit = 1 - abs((unit + 1) % 4 - 2)
    position = (unit * (size - 1 if align_corners else size) + (size - 1)) / 2
    if padding_mode == "zeros":
        return position
    return saturate(position, like(position, 0), like(position, size - 1))


def _neighbours(position: Tensor, size: int, mode: str) -> list[tuple[Tensor, Tensor]]:
    """The elements that a position draws on along one axis, and the weight of each."""
    below = floor(detach(position))
    fraction = position - below
    if mode == "nearest":  # A tie goes to the even neighbour.
        rises = (fraction > 0.5) | ((fraction >= 0.5) & (below % 2 > 0))
        candidates = [(where(rises, below + 1, below), like(position, 1))]
    else:
        candidates = [(below, 1 - fraction), (below + 1, fraction)]
    result = []
    for index, weight in candidates:
        inside = (index >= 0) & (index < size)
        result.append((astype(keep(inside, index), int64), keep(inside, weight)))
    return result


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
    grid, pixels = astype(grid, widened(x.dtype)), restored(x, True)
    batch = reshape(iota(size=shape[0]), shape=(shape[0], *[1] * axes))
    units = [narrow(grid, axes + 1, axis) for axis in reversed(range(axes))]
    choices = [
        _neighbours(_position(unit, size, padding_mode, align_corners), size, mode)
        for unit, size in zip(units, sizes)
    ]
    terms = []
    for corner in itertools.product(*choices):
        indices, (first, *others) = zip(*corner)
        weight = reshape(math.prod(others, start=first), shape=(*points[:-1], 1))
        terms.append(gather(pixels, batch, *indices) * weight)
    return channels_first("grid_sample", astype(sum(terms[1:], terms[0]), x.dtype), True)
