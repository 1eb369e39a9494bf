"""Pooling regions of interest, which are boxes `(x1, y1, x2, y2)`, into grids of one size."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core.dtypes import int64
from .._core.primitive import Primitive
from .._core.shapes import Shape, Spec


def _regions(boxes: np.ndarray, counts: np.ndarray) -> Iterator[tuple[int, Any]]:
    """For each box, its image, and its two ends along the rows and along the columns."""
    if counts.min(initial=0) < 0 or counts.sum() != len(boxes):
        raise ValueError(f"boxes_num is {counts.tolist()}, but there are {len(boxes)} boxes.")
    if not np.isfinite(boxes).all():
        raise ValueError("The boxes must be finite.")
    return zip(np.repeat(range(len(counts)), counts), boxes[:, [[1, 3], [0, 2]]])


def _rounded(values: np.ndarray) -> np.ndarray:
    """Halves go away from zero."""
    return np.trunc(values + np.copysign(0.5, values).astype(values.dtype))


def sampling(
    ends: np.ndarray, bins: int, size: int, scale: float, ratio: int, aligned: bool
) -> np.ndarray:
    """The weights, `[bins, size]`, that average evenly spaced linear samples within each bin."""
    start, stop = ends * scale - 0.5 * aligned
    step = (stop - start if aligned else max(stop - start, 1)) / bins
    count = ratio if ratio > 0 else max(math.ceil(step), 0)
    points = start + (np.arange(bins)[:, None] + (np.arange(count) + 0.5) / max(count, 1)) * step
    owners, _ = inside = np.nonzero((points >= -1) & (points <= size))
    below, fraction = np.divmod(points[inside].clip(0, size - 1), 1)
    weights = np.zeros((bins, size + 1))
    np.add.at(weights, (owners, below.astype(int)), 1 - fraction)
    np.add.at(weights, (owners, below.astype(int) + 1), fraction)
    return weights[:, :size] / max(count, 1)


def averaging(ends: np.ndarray, bins: int, size: int, scale: float) -> np.ndarray:
    """The weights, `[bins, size]`, that average the elements which each bin touches."""
    start, stop = (_rounded(ends) + np.arange(2, dtype=ends.dtype)) * scale
    edges = start + np.arange(bins + 1, dtype=ends.dtype)[:, None] * (max(stop - start, 0.1) / bins)
    touched = (np.arange(size) >= np.floor(edges[:-1])) & (np.arange(size) < np.ceil(edges[1:]))
    return touched / np.maximum(touched.sum(1, keepdims=True), 1)


def _windows(
    like: np.ndarray,
    boxes: np.ndarray,
    counts: np.ndarray,
    bins: Shape,
    weigh: Any,
    options: tuple[Any, ...],
) -> Iterator[tuple[Any, ...]]:
    """For each box, the index of the part of `like` that it reads, and the weights of each axis."""
    for image, spans in _regions(boxes, counts):
        parts, matrices = [], []
        for ends, count, size in zip(spans, bins, like.shape[-2:]):
            weights = weigh(ends, count, size, *options)
            used = weights.any(0).nonzero()[0]
            parts.append(slice(used[0], used[-1] + 1) if used.size else slice(0))
            matrices.append(weights[:, parts[-1]].astype(like.dtype))
        yield (image, ..., *parts), *matrices


# An `x` of `[images, channels, *bins, height, width]` has a plane of its own for each bin.
def _pooled(x: np.ndarray, boxes: np.ndarray, counts: np.ndarray, **settings: Any) -> np.ndarray:
    out = np.zeros((len(boxes), x.shape[1], *settings["bins"]), x.dtype)
    for grid, (part, rows, columns) in zip(out, _windows(x, boxes, counts, **settings)):
        if x.ndim == 4:
            grid[...] = rows @ x[part] @ columns.T
        else:
            grid[...] = np.einsum("cijhw,ih,jw->cij", x[part], rows, columns)
    return out


def _spread_out(
    grids: np.ndarray, boxes: np.ndarray, counts: np.ndarray, *, shape: Shape, **settings: Any
) -> np.ndarray:
    x = np.zeros(shape, grids.dtype)
    for grid, (part, rows, columns) in zip(grids, _windows(x, boxes, counts, **settings)):
        if x.ndim == 4:
            x[part] += rows.T @ grid @ columns
        else:
            x[part] += np.einsum("cij,ih,jw->cijhw", grid, rows, columns)
    return x


pool_regions: Primitive = Primitive(  # It is linear in x, and `spread_regions` is its transpose.
    "pool_regions",
    "x boxes counts -> out",
    infer=lambda x, boxes, counts, bins, **_: Spec((boxes.shape[0], x.shape[1], *bins), x.dtype),
    reference=_pooled,
    vjp=[
        lambda g, boxes, counts, shapes, settings: spread_regions(
            g, boxes, counts, shape=shapes[0], **settings
        ),
        None,
        None,
    ],
    fallible=True,
)
spread_regions: Primitive = Primitive(
    "spread_regions",
    "grids boxes counts -> out",
    infer=lambda grids, boxes, counts, shape, **_: Spec(shape, grids.dtype),
    reference=_spread_out,
    vjp=[
        lambda g, boxes, counts, bins, weigh, options: pool_regions(
            g, boxes, counts, bins=bins, weigh=weigh, options=options
        ),
        None,
        None,
    ],
)


def _cells(ends: np.ndarray, bins: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The elements of each bin, of which a short bin repeats its last, and whether it has any."""
    start, stop = _rounded(ends)
    edges = np.arange(bins + 1, dtype=ends.dtype) * (max(stop - start + 1, 1) / bins)
    limits = start + np.stack([np.floor(edges[:-1]), np.ceil(edges[1:])])
    first, end = limits.clip(0, size).astype(np.int64)
    members = first[:, None] + np.arange(max((end - first).max(), 1))
    return np.minimum(members, end[:, None] - 1).clip(0), end > first


def _peaks(
    x: np.ndarray, boxes: np.ndarray, counts: np.ndarray, *, bins: Shape, scale: float
) -> np.ndarray:
    """The position in the flattened `x` of each bin's greatest element, or -1 if it has none."""
    images, channels, height, width = x.shape
    pixels = np.ascontiguousarray(x.reshape(images, channels, height * width).swapaxes(1, 2))
    out = np.empty((len(boxes), channels, *bins), np.int64)
    for grid, (image, spans) in zip(out, _regions(boxes * scale, counts)):
        (rows, tall), (columns, wide) = map(_cells, spans, bins, (height, width))
        places = (rows[:, None, :, None] * width + columns[:, None]).reshape(*bins, -1)
        best = np.take_along_axis(places, pixels[image, places].argmax(2), 2)
        best += (image * channels + np.arange(channels)) * height * width
        grid[...] = np.where(np.outer(tall, wide), best.transpose(2, 0, 1), -1)
    return out


region_peaks = Primitive(
    "region_peaks",
    "x boxes counts -> out",
    infer=lambda x, boxes, counts, bins, scale: Spec((boxes.shape[0], x.shape[1], *bins), int64),
    reference=_peaks,
    fallible=True,
)
