"""Arithmetic, comparisons and activations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from .._core.tensor import Tensor
from .._ops import public as ops
from ..nn import functional as F
from .table import define, define_all, implements, number, store_nothing, were_named

_UNARY = """abs acos acosh asin asinh atan atanh bitwise_not ceil conj cos cosh digamma erf erfinv
    exp expm1 floor imag isfinite isinf isnan lgamma log log10 log1p log2 logical_not nonzero numel
    real reciprocal rsqrt sign sin sinh sqrt square tan tanh trunc i0 i0e i1 i1e angle gammaln
    is_empty"""
_BINARY = """atan2 bitwise_and bitwise_or bitwise_xor bmm dot equal fmax fmin gather_nd
    greater_equal greater_than index_sample less_equal less_than logical_and logical_or logical_xor
    masked_select not_equal copysign equal_all gammaincc nextafter heaviside kron mv reduce_as"""
# With how their old names end.
_ELEMENTWISE = {
    "add": "add", "floor_divide": "floordiv", "maximum": "max", "minimum": "min", "multiply": "mul",
    "remainder": "mod", "subtract": "sub",
}  # fmt: skip
_ACTIVATIONS = "relu relu6 sigmoid silu softsign swish"


def _unary(function: Callable[..., Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: function(x)


def _binary(function: Callable[..., Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, y: function(x, y)


def _closeness(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, y, rtol, atol, *, equal_nan: function(
        x, y, number(rtol), number(atol), equal_nan
    )


define_all(**{name: _unary(getattr(ops, name)) for name in _UNARY.split()})
define_all(**{name: _unary(getattr(F, name)) for name in _ACTIVATIONS.split()})
define_all(**{name: _binary(getattr(ops, name)) for name in _BINARY.split()})
for name, ending in _ELEMENTWISE.items():
    define(name, _binary(getattr(ops, name)), old=f"elementwise_{ending}")
define("hardswish", _unary(F.hardswish), old="hard_swish")
define_all(allclose=_closeness(ops.allclose), isclose=_closeness(ops.isclose))
define_all(
    add_n=lambda parts: functools.reduce(ops.add, parts),
    assign=lambda x: x,
    assign_out_=lambda x, _: x,
    bitwise_left_shift=lambda x, y, *, is_arithmetic: ops.bitwise_left_shift(x, y, is_arithmetic),
    bitwise_right_shift=lambda x, y, *, is_arithmetic: ops.bitwise_right_shift(x, y, is_arithmetic),
    cast=lambda x, *, dtype: x.astype(dtype),
    celu=lambda x, *, alpha: F.celu(x, alpha),
    clip=lambda x, low, high: ops.clip(x, _bound(x, low), _bound(x, high)),
    elu=lambda x, *, alpha: F.elu(x, alpha),
    gelu=lambda x, *, approximate: F.gelu(x, approximate),
    hardshrink=lambda x, *, threshold: F.hardshrink(x, threshold),
    hardtanh=lambda x, *, t_min, t_max: F.hardtanh(x, t_min, t_max),
    increment=lambda x, *, value: x + _scalar_like(x, value),
    leaky_relu=lambda x, *, negative_slope: F.leaky_relu(x, negative_slope),
    lerp=lambda x, y, weight: ops.lerp(x, y, weight),
    log_softmax=lambda x, *, axis: F.log_softmax(x, axis),
    logit=lambda x, *, eps: ops.logit(x, eps),
    logsigmoid=_unary(F.log_sigmoid),
    masked_fill=lambda x, mask, value: ops.masked_fill(x, mask, value),
    maxout=lambda x, *, groups, axis: F.maxout(x, groups, axis),
    memcpy=lambda x, *, dst_place_type: x,
    mish=lambda x, *, lambda_: x * ops.tanh(F.softplus(x, 1, lambda_)),
    polygamma=lambda x, *, n: ops.polygamma(x, n),
    pow=lambda x, *, y: ops.pow(x, _scalar_like(x, y)),
    rint=lambda x: ops.round(x),
    round=lambda x, *, decimals=0: ops.round(x, decimals),
    selu=lambda x, *, scale, alpha: F.selu(x, scale, alpha),
    share_data_=lambda x: x,
    softmax=lambda x, *, axis: F.softmax(x, axis),
    softplus=lambda x, *, beta, threshold: F.softplus(x, beta, threshold),
    softshrink=lambda x, *, threshold: F.softshrink(x, threshold),
    stanh=lambda x, *, scale_a, scale_b: ops.stanh(x, scale_a, scale_b),
    swiglu=lambda x, y: F.swiglu(x, y),
    thresholded_relu=lambda x, *, threshold, value=0.0: F.thresholded_relu(x, threshold, value),
    trunc_divide=lambda x, y: ops.divide(x, y, rounding_mode="trunc"),
    where=lambda condition, x, y: ops.where(condition, x, y),
)
were_named(
    add_n="sum", fmax="elementwise_fmax", fmin="elementwise_fmin", hardshrink="hard_shrink",
    hardtanh="brelu", isfinite="isfinite_v2", isinf="isinf_v2", isnan="isnan_v2",
    nonzero="where_index", numel="size", share_data_="share_data",
)  # fmt: skip
define("tanh_shrink", _unary(F.tanhshrink), serves="tanhshrink")
define("elementwise_pow", _binary(ops.pow), serves="pow")
define(
    "hardsigmoid", lambda x, *, slope, offset: F.hardsigmoid(x, slope, offset), old="hard_sigmoid"
)


def _scalar_like(x: Tensor, value: float) -> Any:
    """Paddle's kernels first give a number the type of the tensor."""
    return math.trunc(value) if x.dtype._kind == "int" else value


def _bound(x: Tensor, limit: Tensor) -> Tensor:
    return limit.reshape([]).astype(x.dtype)


@implements("divide", old="elementwise_div")
def _divide(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype._kind == "int":
        return ops.divide(x, y, rounding_mode="trunc")
    return ops.divide(x, y)


@implements("scale")
def _scale(x: Tensor, scale: Tensor, *, bias: float, bias_after_scale: bool) -> Tensor:
    if x.dtype._kind == "bool":
        wide = _scale(x.astype("int64"), scale, bias=bias, bias_after_scale=bias_after_scale)
        return wide.astype("bool")
    factor, shift = _scalar_like(x, number(scale)), _scalar_like(x, bias)
    x = x + shift if shift and not bias_after_scale else x
    x = x * factor if factor != 1 else x
    return x + shift if shift and bias_after_scale else x


store_nothing("share_data_")
