"""Pooling and resampling of `[batch, channels, *positions]`, described by one table per axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .._core.dtypes import FLOATING, accumulator, int32
from .._core.primitive import Primitive
from .._core.shapes import Shape, Spec, common_dtype, require
from .._core.tensor import Tensor
from .indexing import take_along
from .movement import reshape


class Taps:
    """A sparse matrix along one axis: output `targets[i]` takes `weights[i]` of `sources[i]`.

    Plans are cached by the identity of their taps, so make them in a cached function.
    """

    def __init__(
        self, inputs: int, outputs: int, targets: ArrayLike, sources: ArrayLike, weights: ArrayLike
    ) -> None:
        columns = [each.ravel() for each in np.broadcast_arrays(targets, sources, weights)]
        order = np.lexsort((columns[1], columns[0]))
        self.inputs, self.outputs = inputs, outputs
        self.targets, self.sources = (each[order].astype(np.int64) for each in columns[:2])
        self.weights = columns[2][order].astype(np.float64)
        for positions, size in ((self.targets, outputs), (self.sources, inputs)):
            if size < 0 or ((positions < 0) | (positions >= size)).any():
                raise IndexError(f"A tap lies outside an axis of {size} positions.")

    @cached_property
    def transposed(self) -> Taps:
        result = Taps(self.outputs, self.inputs, self.sources, self.targets, self.weights)
        result.transposed = self
        return result

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each output's taps begin, and lastly their count."""
        return np.searchsorted(self.targets, np.arange(self.outputs + 1))


def _result_shape(shape: Shape, taps: Sequence[Taps]) -> Shape:
    expected = [each.inputs for each in taps]
    require(taps and [*shape[2:]] == expected, f"the input must be [batch, channels, *{expected}]")
    return (*shape[:2], *(each.outputs for each in taps))


def _resample(x: np.ndarray, *, taps: tuple[Taps, ...]) -> np.ndarray:
    for axis, each in enumerate(taps, 2):
        rows = np.moveaxis(x, axis, 0)
        weights = each.weights.reshape(-1, *[1] * (x.ndim - 1))
        result = np.zeros((each.outputs, *rows.shape[1:]), accumulator(x.dtype))
        np.add.at(result, each.targets, rows[each.sources] * weights)
        x = np.moveaxis(result, 0, axis)
    return x


def _infer_max_pool(x: Spec, *, taps: tuple[Taps, ...]) -> list[Spec]:
    shape = _result_shape(x.shape, taps)
    require(all(np.diff(each.starts).all() for each in taps), "no window may be empty")
    require(math.prod(x.shape[2:]) < 2**31, "a channel must have under 2**31 positions")
    return [Spec(shape, common_dtype(FLOATING, x)), Spec(shape, int32)]


def _max_pool(x: np.ndarray, *, taps: tuple[Taps, ...]) -> tuple[np.ndarray, np.ndarray]:
    places = np.broadcast_to(np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:]), x.shape)
    for axis, each in reversed(list(enumerate(taps, 2))):
        last = np.diff(each.starts)[:, None] - 1  # Short windows repeat their last tap.
        steps = np.minimum(np.arange(last.max(initial=0) + 1), last)
        windows = each.sources[each.starts[:-1, None] + steps]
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
