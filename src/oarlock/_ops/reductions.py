"""Sums, extremes and statistics over axes, and running sums and products."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any

from .._autograd.writes import apply_in_place
from .._core.dims import larger
from .._core.dtypes import FLOATING, INTEGRAL, DTypeLike, bool_, float32, float64, int32, int64
from .._core.errors import ShapeError
from .._core.shapes import Shape
from .._core.tensor import Tensor
from .._core.views import detach
from .._primitives import elementwise, reduction
from .._primitives.composite import Formula
from .._primitives.elementwise import astype, exp, keep, like, log
from .._primitives.movement import copy
from .._primitives.reduction import reduce_max, reduce_min, reduce_prod, reduce_sum
from .arguments import aliases, as_axes, in_place, method, tensor_argument
from .families import Operation, Reduction, published
from .hints import Axes
from .operands import along_axis, dtype_or, inexact, require_kind, widen
from .results import deliver, with_rank_of

__all__ = [
    "all", "amax", "amin", "any", "count_nonzero", "cumprod", "cumprod_", "cumsum", "cumsum_",
    "logsumexp", "max", "mean", "min", "nanmean", "nansum", "prod", "reduce_as", "std", "sum",
    "var",
]  # fmt: skip

_Reducer = Callable[..., Tensor]  # From a tensor and `axes=` to a new one, where those have size 1.

_squared_gap = Formula("squared_gap", lambda x, centre: (x - centre) ** 2)
_shifted_exp = Formula("shifted_exp", lambda x, shift: exp(x - shift))


def _reduce(name: str, reducer: _Reducer, x: Tensor, axis: Any, keepdim: bool) -> Tensor:
    shape = tensor_argument(name, x)._data.shape
    axes = as_axes(name, axis, len(shape))
    result = reducer(x, axes=axes)
    if keepdim or not axes:
        return result
    kept = list(shape)
    for each in reversed(axes):
        del kept[each]
    return reduction.relabelled(result, tuple(kept))


def _converted(name: str, x: Tensor, dtype: DTypeLike | None) -> Tensor:
    return astype(tensor_argument(name, x), dtype_or(dtype, x.dtype))


@method
@aliases(input="x", dim="axis")
def sum(
    x: Tensor,
    axis: Axes | None = None,
    dtype: DTypeLike | bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The sum over `axis`, or over everything. bool and int32 are summed as int64."""
    if isinstance(dtype, bool):  # As in `sum(x, 0, True)`.
        keepdim, dtype = dtype, None
    if dtype is None and tensor_argument("sum", x).dtype in (bool_, int32):
        dtype = int64
    x = x if dtype is None else _converted("sum", x, dtype)
    return deliver(_reduce("sum", reduce_sum, x, axis, keepdim), out)


@method
def reduce_as(x: Tensor, target: Tensor, name: str | None = None) -> Tensor:
    """`x` summed down to the shape of `target`, which broadcasts to it."""
    shape, wanted = (tensor_argument("reduce_as", each)._shape for each in (x, target))
    padded = (1,) * (len(shape) - len(wanted)) + wanted
    if len(wanted) > len(shape) or builtins.any(b not in (1, a) for a, b in zip(shape, padded)):
        raise ShapeError(f"reduce_as: shape {list(wanted)} does not broadcast to {list(shape)}.")
    return copy(reduction.sum_to(astype(x, int64) if x.dtype in (bool_, int32) else x, wanted))


def _mean(x: Tensor, axes: Shape) -> Tensor:
    if (dtype := x.dtype) is float32:
        return reduction.mean(x, axes)
    wide = astype(x, float64) if dtype._kind in INTEGRAL else widen(x)
    return astype(reduction.mean(wide, axes), dtype)


@method
@aliases(input="x", dim="axis")
def mean(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The mean over `axis`, or over everything. That of integers is rounded towards zero."""
    x = tensor_argument("mean", x) if dtype is None else _converted("mean", x, dtype)
    if axis is None and not keepdim and x.dtype in (float32, float64) and x.ndim:
        return deliver(reduction.overall_mean(x), out)
    return deliver(_reduce("mean", _mean, x, axis, keepdim), out)


@method
@aliases(input="x", dim="axis")
def prod(
    x: Tensor,
    axis: Axes | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The product over `axis`, or over everything."""
    return deliver(_reduce("prod", reduce_prod, _converted("prod", x, dtype), axis, keepdim), out)


def _reduction(label: str, reducer: _Reducer, what: str, **other_names: str) -> Reduction:
    def function(
        x: Tensor,
        axis: Axes | None = None,
        keepdim: bool = False,
        name: str | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        return deliver(_reduce(label, reducer, x, axis, keepdim), out)

    return published(function, label, f"{what} over `axis`, or over everything.", **other_names)


def _logsumexp(x: Tensor, axes: Shape) -> Tensor:
    x = inexact("logsumexp", x)
    wide = widen(x)
    shift = like(wide, 0)
    if 0 not in x._shape:
        largest = reduce_max(detach(wide), axes=axes)
        shift = keep(abs(largest) < math.inf, largest)
    return astype(log(reduce_sum(_shifted_exp(wide, shift), axes=axes)) + shift, x.dtype)


def _count(x: Tensor, axes: Shape) -> Tensor:
    return reduce_sum(astype(astype(x, bool_), int64), axes=axes)


def _nanmean(x: Tensor, axes: Shape) -> Tensor:
    x = inexact("nanmean", x)
    wide, present = widen(x), elementwise.equal(x, x)
    total = reduce_sum(keep(present, wide), axes=axes)
    return astype(total / astype(_count(present, axes), wide.dtype), x.dtype)


def _on_truth(reducer: _Reducer) -> _Reducer:
    return lambda x, axes: reducer(astype(x, bool_), axes=axes)


_ALIASES = {"input": "x", "dim": "axis"}

# These two refuse `dim=`, because code that writes it expects the positions as well.
max = _reduction("max", reduce_max, "The largest value")
min = _reduction("min", reduce_min, "The smallest value")
amax = _reduction("amax", reduce_max, "The largest value", **_ALIASES)
amin = _reduction("amin", reduce_min, "The smallest value", **_ALIASES)
all = _reduction("all", _on_truth(reduce_prod), "Whether no element is zero", **_ALIASES)
any = _reduction("any", _on_truth(reduce_sum), "Whether some element is not zero", **_ALIASES)
logsumexp = _reduction("logsumexp", _logsumexp, "The log of the summed exponentials", **_ALIASES)
count_nonzero = _reduction("count_nonzero", _count, "How many elements are not zero", **_ALIASES)
nanmean = _reduction("nanmean", _nanmean, "The mean of all but the NaNs")


@method
def nansum(
    x: Tensor,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """`sum`, with NaN counted as zero."""
    return sum(keep(elementwise.equal(tensor_argument("nansum", x), x), x), axis, dtype, keepdim)


def _spread(name: str, x: Tensor, axis: Any, keepdim: bool, correction: float) -> Tensor:
    """The variance, before it is rounded to the dtype of `x`."""

    def variance(x: Tensor, axes: Shape) -> Tensor:
        freedom = larger(math.prod(x._shape[axis] for axis in axes) - correction, 0)
        return reduce_sum(_squared_gap(x, reduction.mean(x, axes)), axes=axes) / freedom

    require_kind(name, x.dtype, FLOATING)
    return _reduce(name, variance, widen(x), axis, keepdim)


@method
@aliases(input="x", dim="axis")
def var(
    x: Tensor,
    axis: Axes | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """The summed squares of the deviations, over the count less `correction` (or `unbiased`)."""
    if unbiased is not None and correction != 1:
        raise ValueError("var: give unbiased or correction, not both.")
    x, correction = inexact("var", x), correction if unbiased is None else bool(unbiased)
    return deliver(astype(_spread("var", x, axis, keepdim, correction), x.dtype), out)


@method
@aliases(input="x", dim="axis")
def std(
    x: Tensor,
    axis: Axes | None = None,
    unbiased: bool | None = True,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The square root of `var`."""
    x, correction = inexact("std", x), unbiased is None or bool(unbiased)
    return astype(elementwise.sqrt(_spread("std", x, axis, keepdim, correction)), x.dtype)


def _scan(name: str, scan: Operation, x: Tensor, axis: Any) -> Tensor:
    rows, position = along_axis(name, x, axis)
    return with_rank_of(x, scan(rows, axis=position), axis)


@method
@aliases(input="x", dim="axis")
def cumsum(
    x: Tensor,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The running sum along `axis`, or along the flattened `x`. Integers are summed as int64."""
    if dtype is None and tensor_argument("cumsum", x).dtype._kind in INTEGRAL:
        dtype = int64
    return deliver(_scan("cumsum", reduction.cumsum, _converted("cumsum", x, dtype), axis), out)


@method
@aliases(input="x")
def cumprod(
    x: Tensor,
    dim: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The running product along `dim`, or along the flattened `x`."""
    return deliver(_scan("cumprod", reduction.cumprod, _converted("cumprod", x, dtype), dim), out)


@method
@aliases(dim="axis")
def cumsum_(
    x: Tensor,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`cumsum`, stored in `x`. Integers keep their dtype, so that views of `x` see the sums."""
    if tensor_argument("cumsum_", x).dtype._kind == "int":
        dtype = dtype_or(dtype, x.dtype)
    return apply_in_place(cumsum, x, axis, dtype, out=out)


cumprod_ = method(in_place(cumprod))
