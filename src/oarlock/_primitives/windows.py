"""Pooling and resampling of `[batch, channels, *positions]`, described by one table per axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._core.dims import is_open
from .._core.dtypes import FLOATING, accumulator, int32
from .._core.primitive import Primitive
from .._core.shapes import Shape, Spec, common_dtype, require
from .._core.tensor import Tensor
from .indexing import take_along
from .movement import reshape


class TapTable(NamedTuple):
    """Output `targets[i]` takes `weights[i]` of `sources[i]`. The targets are in order."""

    targets: np.ndarray
    sources: np.ndarray
    weights: np.ndarray
    starts: np.ndarray  # Where each output's taps begin, and lastly their count.


class Taps(NamedTuple):
    """A sparse matrix along one axis, whose sizes may be open.

    `rule(inputs, outputs, *arguments)` gives its targets, sources and weights, which broadcast.
    """

    inputs: int
    outputs: int
    rule: Callable[..., tuple[ArrayLike, ArrayLike, ArrayLike]]
    arguments: tuple[Any, ...] = ()

    @property
    def table(self) -> TapTable:
        return _table(self)

    @property
    def transposed(self) -> Taps:
        if self.rule is _turned:
            return self.arguments[0]
        return Taps(self.outputs, self.inputs, _turned, (self,))


def _turned(inputs: int, outputs: int, taps: Taps) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
    return taps.table.sources, taps.table.targets, taps.table.weights


def repeats(inputs: int, outputs: int, count: int) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
    """The rule that gives each input `count` times."""
    return np.arange(outputs), np.arange(outputs) // count, 1


@functools.lru_cache(maxsize=1024)
def _table(taps: Taps) -> TapTable:
    found = taps.rule(taps.inputs, taps.outputs, *taps.arguments)
    columns = [each.ravel() for each in np.broadcast_arrays(*found)]
    order = np.lexsort((columns[1], columns[0]))
    targets, sources = (each[order].astype(np.int64) for each in columns[:2])
    for positions, size in ((targets, taps.outputs), (sources, taps.inputs)):
        if size < 0 or ((positions < 0) | (positions >= size)).any():
            raise IndexError(f"A tap lies outside an axis of {size} positions.")
    starts = np.searchsorted(targets, np.arange(taps.outputs + 1))
    return TapTable(targets, sources, columns[2][order].astype(np.float64), starts)


def require_full_windows(taps: Sequence[Taps]) -> None:
    require(all(np.diff(each.table.starts).all() for each in taps), "no window may be empty")


def _result_shape(shape: Shape, taps: Sequence[Taps]) -> Shape:
    expected = [each.inputs for each in taps]
    require(taps and [*shape[2:]] == expected, f"the input must be [batch, channels, *{expected}]")
    return (*shape[:2], *(each.outputs for each in taps))


def _resample(x: np.ndarray, *, taps: tuple[Taps, ...]) -> np.ndarray:
    for axis, each in enumerate(taps, 2):
        rows = np.moveaxis(x, axis, 0)
        weights = each.table.weights.reshape(-1, *[1] * (x.ndim - 1))
        result = np.zeros((each.outputs, *rows.shape[1:]), accumulator(x.dtype))
        np.add.at(result, each.table.targets, rows[each.table.sources] * weights)
        x = np.moveaxis(result, 0, axis)
    return x


def _infer_max_pool(x: Spec, *, taps: tuple[Taps, ...]) -> list[Spec]:
    shape = _result_shape(x.shape, taps)
    if not is_open(taps):
        require_full_windows(taps)
    require(math.prod(x.shape[2:]) < 2**31, "a channel must have under 2**31 positions")
    return [Spec(shape, common_dtype(FLOATING, x)), Spec(shape, int32)]


def _max_pool(x: np.ndarray, *, taps: tuple[Taps, ...]) -> tuple[np.ndarray, np.ndarray]:
    places = np.broadcast_to(np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:]), x.shape)
    for axis, each in reversed(list(enumerate(taps, 2))):
        last = np.diff(each.table.starts)[:, None] - 1  # Short windows repeat their last tap.
        steps = np.minimum(np.arange(last.max(initial=0) + 1), last)
        windows = each.table.sources[each.table.starts[:-1, None] + steps]
        x, places = x.take(windows, axis), places.take(windows, axis)
        best = x.argmax(axis + 1, keepdims=True)
        x, places = (np.take_along_axis(a, best, axis + 1).squeeze(axis + 1) for a in (x, places))
    return x, places


def _infer_unpool(g: Spec, places: Spec, *, taps: tuple[Taps, ...]) -> Spec:
    require(places == Spec(g.shape, int32), "the places must be int32, in the gradient's shape")
    shape = _result_shape(g.shape, [each.transposed for each in taps])
    return Spec(shape, common_dtype(FLOATING, g))


def _unpool(g: np.ndarray, places: np.ndarray, *, taps: tuple[Taps, ...]) -> np.ndarray:
    sizes = [each.inputs for each in taps]
    result = np.zeros((*g.shape[:2], math.prod(sizes)), g.dtype)
    np.add.at(result, (*list(np.indices(g.shape, sparse=True))[:2], places), g)
    return result.reshape(*g.shape[:2], *sizes)


def _unpool_vjp(g: Tensor, places: Tensor) -> Tensor:
    def flat(x: Tensor) -> Tensor:
        return reshape(x, shape=(*x._shape[:2], math.prod(x._shape[2:])))

    return reshape(take_along(flat(g), flat(places), 2), shape=places._shape)


resample: Primitive = Primitive(  # Average pooling and interpolation.
    "resample",
    infer=lambda x, *, taps: Spec(_result_shape(x.shape, taps), common_dtype(FLOATING, x)),
    reference=_resample,
    vjp=[lambda g, taps: resample(g, taps=tuple(each.transposed for each in taps))],
)
max_pool = Primitive(  # Each window's first largest value, and its flat place in the channel.
    "max_pool",
    "x -> out places",
    infer=_infer_max_pool,
    reference=_max_pool,
    vjp=[lambda g, places, taps: max_pool_grad(g[0], places, taps=taps)],
    differentiable=1,
)
max_pool_grad: Primitive = Primitive(
    "max_pool_grad",
    "y places -> out",
    infer=_infer_unpool,
    reference=_unpool,
    vjp=[_unpool_vjp, None],
)
