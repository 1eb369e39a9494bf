"""Sorting for a fraction of the cost of `argsort`: the values alone, or only the first few."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.dtypes import REAL, int64
from .._core.primitive import Primitive
from .._core.shapes import Spec, common_dtype, require, require_axes
from .._core.tensor import Tensor
from .indexing import take_along
from .reduction import argsort


def _infer_sort(x: Spec, *, axis: int, **settings: Any) -> Spec:
    require_axes([axis], len(x.shape))
    return Spec(x.shape, common_dtype(REAL, x))


def _sort(x: np.ndarray, *, axis: int, descending: bool) -> np.ndarray:
    return np.flip(np.sort(x, axis), axis).copy() if descending else np.sort(x, axis)


sorted_values = Primitive("sort", infer=_infer_sort, reference=_sort)


def in_order(x: Tensor, axis: int, descending: bool = False) -> Tensor:
    """The values of `x`, sorted along `axis`. Only a gradient needs their positions."""
    if x.stop_gradient:
        return sorted_values(x, axis=axis, descending=descending)
    return take_along(x, argsort(x, axis=axis, descending=descending), axis)


def _first_positions(x: np.ndarray, *, axis: int, k: int, descending: bool) -> np.ndarray:
    assert argsort.reference is not None
    rows, size = np.moveaxis(x, axis, -1), x.shape[axis]
    if not 0 < 2 * k <= size or x.size < 2048 or (x != x).any():  # Below 2048, sorting is quicker.
        return argsort.reference(x, axis=axis, descending=descending).take(range(k), axis)
    rank = size - k if descending else k - 1
    bound = np.partition(rows, rank)[..., rank, None]
    chosen = rows >= bound if descending else rows <= bound
    if np.count_nonzero(chosen) > k * bound.size:  # Of the ties with the bound, the first stay.
        tied = rows == bound
        room = k - np.count_nonzero(chosen & ~tied, -1, keepdims=True)
        chosen &= ~tied | (np.cumsum(tied, -1, np.int32) <= room)
    places = (np.flatnonzero(chosen) % size).reshape(*rows.shape[:-1], k)
    values = np.take_along_axis(rows, places, -1)
    order = argsort.reference(values, axis=x.ndim - 1, descending=descending)
    return np.moveaxis(np.take_along_axis(places, order, -1), -1, axis)


def _infer_first(x: Spec, *, axis: int, k: int, descending: bool) -> Spec:
    shape = _infer_sort(x, axis=axis).shape
    require((k >= 0) & (k <= shape[axis]), "k must not exceed the size of the axis")
    return Spec((*shape[:axis], k, *shape[axis + 1 :]), int64)


first_positions = Primitive(  # The first `k` results of `argsort`.
    "topk", infer=_infer_first, reference=_first_positions
)
