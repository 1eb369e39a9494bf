"""Which stored points of a sparse image or volume each window of a convolution or a pool sees."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from ..._core.errors import ShapeError
from ..._core.shapes import Shape
from ...nn.functional._geometry import Pads
from .._pattern import Pattern, flat


class Geometry(NamedTuple):
    kernel: Shape
    stride: Shape
    dilation: Shape
    pads: Pads
    keeps_points: bool = False  # Whether there are results only where the input has values.
    ceil_mode: bool = False


class Windows(NamedTuple):
    pattern: Pattern  # Of the result.
    sources: list[np.ndarray]  # For each tap of the kernel, the values that it meets.
    targets: np.ndarray  # For all of those, the result that they go to.


def _result_sizes(name: str, sizes: Shape, geometry: Geometry) -> Shape:
    counts = []
    for size, kernel, stride, dilation, (before, after) in zip(sizes[1:], *geometry[:4]):
        room = size + before + after - (kernel - 1) * dilation - 1
        if room < 0:
            raise ShapeError(f"{name}: the window does not fit in the sizes {list(sizes[1:])}.")
        count = room // stride + 1
        has_rest = geometry.ceil_mode and room % stride and count * stride < size + before
        counts.append(count + bool(has_rest))
    return (sizes[0], *counts)


def _find(name: str, pattern: Pattern, geometry: Geometry) -> Windows:
    sizes = _result_sizes(name, pattern.sizes, geometry)
    # Along each axis and for each tap: which points land on a window, and that window's offset.
    axes = []
    for axis, (kernel, stride, dilation, (before, _)) in enumerate(zip(*geometry[:4]), 1):
        shifts = before - np.arange(kernel)[:, None] * dilation
        places, rest = np.divmod(pattern.indices[axis] + shifts, stride)
        axes.append(list(zip((rest == 0) & (places >= 0) & (places < sizes[axis]), places)))
    sources, keys = [], []
    for tap in itertools.product(*axes):
        lands, rows = zip(*tap)
        sources.append(np.logical_and.reduce(lands).nonzero()[0])
        keys.append(flat([pattern.indices[0], *rows], sizes)[sources[-1]])
    if not geometry.keeps_points:
        reached, targets = np.unique(np.concatenate(keys), return_inverse=True)
        return Windows(pattern.at(reached, sizes), sources, targets)
    order = np.argsort(pattern.keys)
    stored = np.append(pattern.keys[order], np.iinfo(np.int64).max)
    found = [np.searchsorted(stored, each) for each in keys]
    hits = [stored[places] == each for places, each in zip(found, keys)]
    targets = order[np.concatenate([places[hit] for places, hit in zip(found, hits)])]
    return Windows(pattern, [each[hit] for each, hit in zip(sources, hits)], targets)


def windows(name: str, pattern: Pattern, geometry: Geometry) -> Windows:
    """For a pattern with no position twice. Layers that keep the points find them only once."""
    if not geometry.keeps_points:
        return _find(name, pattern, geometry)
    if geometry not in pattern.windows:
        pattern.windows[geometry] = _find(name, pattern, geometry)[1:]
    return Windows(pattern, *pattern.windows[geometry])
