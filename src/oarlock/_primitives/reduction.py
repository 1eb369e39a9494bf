"""Reductions, which keep the reduced axes with size 1, and scans and searches along one axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.dims import surely
from .._core.dtypes import ANY, REAL, Kind, accumulator, int64, widened
from .._core.node import Identity
from .._core.primitive import Application, Primitive, Rule
from .._core.shapes import Shape, Spec, collapsed, common_dtype, require, require_axes
from .._core.spans import sliced
from .._core.state import state
from .._core.tensor import Tensor, wrap
from .._core.views import detach
from .elementwise import NUMERIC, astype, binary, divide, equal, keep, like
from .movement import broadcast, concat, filled, narrow, reshape


def _reduction(name: str, ufunc: np.ufunc, kinds: Sequence[Kind], vjp: Rule) -> Primitive:
    def infer(x: Spec, *, axes: Shape) -> Spec:
        require_axes(axes, len(x.shape))
        defined = ufunc.identity is not None or all(x.shape[axis] for axis in axes)
        require(defined, "a reduced axis must not be empty")
        return Spec(collapsed(x.shape, axes), common_dtype(kinds, x))

    def reference(x: np.ndarray, *, axes: Shape) -> np.ndarray:
        dtype = accumulator(x.dtype) if ufunc is np.add else x.dtype
        return ufunc.reduce(x, axes, dtype, keepdims=True)

    return Primitive(name, infer=infer, reference=reference, vjp=[vjp], holomorphic=True)


def _extreme_vjp(g: Tensor, x: Tensor, out: Tensor, axes: Shape) -> Tensor:
    winners = equal(x, out)
    wide = widened(g.dtype)
    count = reduce_sum(astype(winners, wide), axes=axes)
    return keep(winners, astype(astype(g, wide) / count, g.dtype))


def _prod_vjp(g: Tensor, x: Tensor, axes: Shape) -> Tensor:
    """The product of the other elements, without dividing, so that zeros are no special case."""
    for axis in axes:
        g = g * _product_of_others(x, axis)
        x = x if axis == axes[-1] else reduce_prod(x, axes=(axis,))
    return g


def _product_of_others(x: Tensor, axis: int) -> Tensor:
    if surely(x._shape[axis] == 2):  # The area of a box, as a rule.
        return flip(x, axis)
    return _product_before(x, axis) * flip(_product_before(flip(x, axis), axis), axis)


def _product_before(x: Tensor, axis: int) -> Tensor:
    return _shifted(cumprod(x, axis=axis), axis, 1, 1)


def _shifted(x: Tensor, axis: int, by: int, fill: int) -> Tensor:
    """`x` moved `by` places towards the end of `axis`."""
    front = filled((*x._shape[:axis], by, *x._shape[axis + 1 :]), fill, x.dtype)
    return narrow(concat(front, x, axis=axis), axis, range(x._shape[axis]))


def _cumprod_vjp(g: Tensor, x: Tensor, axis: int) -> Tensor:
    # total[i] = g[i] + x[i + 1] * total[i + 1], solved in strides that double.
    total, factor = flip(g, axis), _shifted(flip(x, axis), axis, 1, 0)
    for doubling in range((x._shape[axis] - 1).bit_length()):
        total = total + factor * _shifted(total, axis, 1 << doubling, 0)
        factor = factor * _shifted(factor, axis, 1 << doubling, 0)
    return flip(total, axis) * _product_before(x, axis)


def _infer_scan(x: Spec, *, axis: int) -> Spec:
    require_axes([axis], len(x.shape))
    return Spec(x.shape, common_dtype(NUMERIC, x))


def _infer_position(x: Spec, *, axis: int) -> Spec:
    require_axes([axis], len(x.shape))
    require(x.shape[axis], "the axis must not be empty")
    common_dtype(REAL, x)
    return Spec(collapsed(x.shape, [axis]), int64)


def _infer_argsort(x: Spec, *, axis: int, descending: bool) -> Spec:
    require_axes([axis], len(x.shape))
    common_dtype(REAL, x)
    return Spec(x.shape, int64)


def _argsort(x: np.ndarray, *, axis: int, descending: bool) -> np.ndarray:
    """Stable in both directions, with NaN as the largest value."""
    if not descending:
        return np.argsort(x, axis, "stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, "stable"), axis)


reduce_sum = _reduction("sum", np.add, ANY, lambda g, shapes: broadcast(g, shape=shapes[0]))
reduce_prod = _reduction("prod", np.multiply, ANY, _prod_vjp)
reduce_max = _reduction("max", np.maximum, REAL, _extreme_vjp)
reduce_min = _reduction("min", np.minimum, REAL, _extreme_vjp)
cumsum: Primitive = Primitive(
    "cumsum",
    infer=_infer_scan,
    reference=lambda x, *, axis: np.cumsum(x, axis, accumulator(x.dtype)),
    vjp=[lambda g, axis: flip(cumsum(flip(g, axis), axis=axis), axis)],
)
cumprod = Primitive(
    "cumprod",
    infer=_infer_scan,
    reference=lambda x, *, axis: np.cumprod(x, axis, accumulator(x.dtype)),
    vjp=[_cumprod_vjp],
    holomorphic=True,
)
argmax = Primitive(
    "argmax", infer=_infer_position, reference=lambda x, *, axis: x.argmax(axis, keepdims=True)
)
argmin = Primitive(
    "argmin", infer=_infer_position, reference=lambda x, *, axis: x.argmin(axis, keepdims=True)
)
argsort = Primitive("argsort", infer=_infer_argsort, reference=_argsort)
nonzero = Primitive(  # The one result whose size, shown as -1, depends on the data.
    "nonzero", infer=lambda x: Spec((-1, len(x.shape)), int64), reference=np.argwhere
)


def flip(x: Tensor, axis: int) -> Tensor:
    """The view of `x` that runs backwards along `axis`."""
    return narrow(x, axis, sliced(x._shape[axis], slice(None, None, -1)))


def mean(x: Tensor, axes: Shape) -> Tensor:
    return binary(divide, reduce_sum(x, axes=axes), math.prod(map(x._shape.__getitem__, axes)))


def relabelled(x: Tensor, shape: Shape) -> Tensor:
    """A cheap `reshape` that adds or drops axes of size 1, for a tensor that nobody else holds."""
    params = {"shape": shape}
    result = wrap(state.backend.view(reshape, x._data, params), x._storage)
    if x._edge is not None and state.recording:
        result._edge = (Application(reshape, (x,), params, (result,)), 0)
    return result


class _OverallMean(Identity):
    __slots__ = ()

    def backward(self, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> Sequence[Any]:
        grad, shape = grads[0], self.shapes[0]
        return (broadcast(divide(grad, like(grad, math.prod(shape))), shape=shape),)


def overall_mean(x: Tensor) -> Tensor:
    """The 0-d mean of float32 or float64 values. Every loss ends in it, so it is a single node."""
    values, shape = detach(x), x._shape
    total = relabelled(reduce_sum(values, axes=tuple(range(len(shape)))), ())
    result = divide(total, like(total, math.prod(shape)))
    if x._edge is not None and state.recording:
        result._edge = (_OverallMean([x._edge], [shape]), 0)
    return result


def sum_to(x: Tensor, shape: Shape) -> Any:
    """Undo a broadcast from `shape`."""
    full = x._data.shape
    padded = (1,) * (len(full) - len(shape)) + shape
    axes = tuple([axis for axis, size in enumerate(padded) if size != full[axis]])
    total = reduce_sum(x, axes=axes) if axes else x
    if len(full) == len(shape):
        return total
    return relabelled(total, shape) if axes else reshape(total, shape=shape)
