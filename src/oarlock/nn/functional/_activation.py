"""Activations. Each elementwise one is a single formula."""

from __future__ import annotations

import functools
from typing import Literal

from ..._autograd.writes import apply_in_place
from ..._core import dtypes
from ..._core.dtypes import DTypeLike
from ..._core.errors import ShapeError
from ..._core.spans import span
from ..._core.tensor import Tensor
from ..._core.views import detach
from ..._ops.arguments import aliases, as_axis, in_place, tensor_argument
from ..._ops.arithmetic import sigmoid, tanh, tanh_
from ..._ops.results import deliver
from ..._primitives import activation, normalization
from ..._primitives.composite import Formula
from ..._primitives.elementwise import (
    absolute,
    astype,
    equal,
    expm1,
    keep,
    like,
    log,
    where,
)
from ..._primitives.movement import copy, iota, narrow, reshape
from ..._primitives.random import generator
from ..._primitives.reduction import argmax
from ._geometry import is_channels_last
from ._operands import check_choice, floating, number

__all__ = [
    "celu", "elu", "elu_", "gelu", "glu", "gumbel_softmax", "hardshrink", "hardsigmoid",
    "hardswish", "hardtanh", "hardtanh_", "leaky_relu", "leaky_relu_", "log_sigmoid", "log_softmax",
    "logsigmoid", "maxout", "mish", "prelu", "relu", "relu6", "relu_", "rrelu", "selu", "sigmoid",
    "silu", "softmax", "softmax_", "softplus", "softshrink", "softsign", "swiglu", "swish", "tanh",
    "tanh_", "tanhshrink", "thresholded_relu", "thresholded_relu_",
]  # fmt: skip


def _exponential_below_zero(x: Tensor, height: Tensor, width: Tensor | int = 1) -> Tensor:
    return where(x > 0, x, height * expm1(keep(~(x > 0), x) / width))


_prelu = Formula("prelu", lambda x, slope: where(x > 0, x, x * slope))
_celu = Formula("celu", lambda x, alpha: _exponential_below_zero(x, alpha, alpha))
_selu = Formula("selu", lambda x, scale, alpha: scale * _exponential_below_zero(x, alpha))
_mish = Formula("mish", lambda x: x * activation.tanh(activation.log1p_exp(x)))
_softsign = Formula("softsign", lambda x: x / (1 + absolute(x)))
_log_sigmoid = Formula("log_sigmoid", lambda x: -activation.log1p_exp(-x))
_tanhshrink = Formula("tanhshrink", lambda x: x - activation.tanh(x))
_hardshrink = Formula("hardshrink", lambda x, limit: keep(~(absolute(x) < limit), x))
_softshrink = Formula("softshrink", lambda x, limit: x - activation.clip(x, -limit, limit))
_threshold = Formula("thresholded_relu", lambda x, limit, value: where(x <= limit, value, x))
_larger = Formula("maxout", lambda x, y: where((y > x) | (y != y), y, x))  # A NaN wins.
_glu = Formula("glu", lambda x, gate: x * activation.sigmoid(gate))
_swiglu = Formula("swiglu", lambda gate, x: activation.silu(gate) * x)
_hardsigmoid = Formula(
    "hardsigmoid",
    lambda x, slope, offset: activation.saturate(x * slope + offset, like(x, 0), like(x, 1)),
)
_gumbel = Formula(  # The smallest draw is 0, whose logarithm must stay finite.
    "gumbel", lambda x, u, temperature: (x - log(-log(u + 1e-20))) / temperature
)


def _apply(name: str, formula: Formula, x: Tensor, *numbers: float) -> Tensor:
    return formula(floating(name, x), *[number(x, each) for each in numbers])


def relu(x: Tensor, name: str | None = None) -> Tensor:
    """`max(x, 0)`."""
    return activation.relu(tensor_argument("relu", x))


def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """`x` limited to [0, 6]."""
    return _apply("relu6", activation.saturate, x, 0, 6)


def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """`x` limited to [min, max]. If `min` is the larger, every element is `max`."""
    return _apply("hardtanh", activation.saturate, x, max if min > max else min, max)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """`x`, times `negative_slope` where it is negative."""
    return _apply("leaky_relu", activation.leaky_relu, x, negative_slope)


def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """`leaky_relu` whose slope is a tensor, with one element or with one for each channel."""
    last = data_format != "NC" and is_channels_last("prelu", data_format)
    rank, slopes = floating("prelu", x).ndim, floating("prelu", weight)._shape
    if slopes in ((), (1,)):
        return _prelu(x, reshape(weight, shape=()))
    if rank < 2 or slopes != (x._shape[-1 if last else 1],):
        raise ShapeError(
            f"prelu: the weight needs one element, or one for each channel, but got shape "
            f"{list(slopes)} for an input of shape {list(x._shape)} in {data_format}."
        )
    return _prelu(x, weight if last else reshape(weight, shape=slopes + (1,) * (rank - 2)))


def rrelu(
    x: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = True,
    name: str | None = None,
) -> Tensor:
    """`leaky_relu` with a random slope for each element in training, and else the mean slope."""
    if not 0 <= lower <= upper <= 1:
        raise ValueError(f"rrelu: needs 0 <= lower <= upper <= 1, but got {lower} and {upper}.")
    if not training:
        return _apply("rrelu", activation.leaky_relu, x, (lower + upper) / 2)
    draws = generator.uniform(floating("rrelu", x)._shape, dtypes.widened(x.dtype))
    return activation.leaky_relu(x, draws * (upper - lower) + lower)


def thresholded_relu(
    x: Tensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None
) -> Tensor:
    """`x` where it exceeds `threshold`, and `value` elsewhere."""
    return _apply("thresholded_relu", _threshold, x, threshold, value)


def gelu(
    x: Tensor, approximate: Literal["tanh", "none"] | bool = False, name: str | None = None
) -> Tensor:
    """`x` times its standard normal probability, or the approximation of that by tanh."""
    check_choice("gelu", "approximate", approximate, False, True, "none", "tanh")
    return activation.gelu(tensor_argument("gelu", x), approximate=approximate in (True, "tanh"))


@aliases(input="x")
def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """`x * sigmoid(x)`."""
    tensor_argument("silu", x)
    return apply_in_place(swish, x) if inplace else activation.silu(x)


def swish(x: Tensor, name: str | None = None) -> Tensor:
    """`x * sigmoid(x)`."""
    return _apply("swish", activation.silu, x)


def hardswish(x: Tensor, name: str | None = None) -> Tensor:
    """`x * relu6(x + 3) / 6`."""
    return _apply("hardswish", activation.hardswish, x)


def hardsigmoid(
    x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None
) -> Tensor:
    """`x * slope + offset`, limited to [0, 1]."""
    return _apply("hardsigmoid", _hardsigmoid, x, slope, offset)


def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return _apply("elu", activation.elu, x, alpha)


def celu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ZeroDivisionError("celu: alpha must not be 0.")
    return _apply("celu", _celu, x, alpha)


def selu(
    x: Tensor,
    scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772,
    name: str | None = None,
) -> Tensor:
    """`scale * elu(x, alpha)`."""
    if scale <= 1 or alpha < 0:
        raise ValueError(f"selu: needs scale > 1 and alpha >= 0, but got {scale} and {alpha}.")
    return _apply("selu", _selu, x, scale, alpha)


def mish(x: Tensor, name: str | None = None) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return _apply("mish", _mish, x)


def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` exceeds `threshold`."""
    return _apply("softplus", activation.softplus, x, beta, threshold)


def softsign(x: Tensor, name: str | None = None) -> Tensor:
    """`x / (1 + |x|)`."""
    return _apply("softsign", _softsign, x)


@aliases(input="x")
def log_sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """`log(sigmoid(x))`, without underflow."""
    return _apply("log_sigmoid", _log_sigmoid, x)


def tanhshrink(x: Tensor, name: str | None = None) -> Tensor:
    """`x - tanh(x)`."""
    return _apply("tanhshrink", _tanhshrink, x)


@aliases(input="x", lambd="threshold")
def hardshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """`x` where its magnitude is at least `threshold`, and 0 elsewhere."""
    return _apply("hardshrink", _hardshrink, x, threshold)


@aliases(input="x", lambd="threshold")
def softshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """`x` moved towards 0 by at most `threshold`."""
    if threshold < 0:
        raise ValueError(f"softshrink: threshold must not be negative, but got {threshold}.")
    return _apply("softshrink", _softshrink, x, threshold)


def _halves(name: str, x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    axis = as_axis(name, axis, tensor_argument(name, x).ndim)
    if not x.ndim or x._shape[axis] % 2:
        raise ShapeError(f"{name}: axis {axis} must have an even size, but got {list(x._shape)}.")
    half = x._shape[axis] // 2
    return narrow(x, axis, range(half)), narrow(x, axis, range(half, 2 * half))


@aliases(input="x", dim="axis")
def glu(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The first half of `x` along `axis`, times the sigmoid of the second."""
    return _glu(*_halves("glu", x, axis))


def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """`silu(x) * y`. Without `y`, the two are the halves of the last axis of `x`."""
    if y is None:
        x, y = _halves("swiglu", x, -1)
    return _swiglu(floating("swiglu", x), floating("swiglu", y))


def maxout(x: Tensor, groups: int, axis: int = 1, name: str | None = None) -> Tensor:
    """The largest of every `groups` neighbouring channels. The first of a tie gets the gradient."""
    axis, shape = as_axis("maxout", axis, floating("maxout", x).ndim), x._shape
    if not shape or groups < 1 or shape[axis] % groups:
        raise ShapeError(f"maxout: axis {axis} of {list(shape)} does not divide by {groups}.")
    rivals = [narrow(x, axis, span(first, shape[axis], groups)) for first in range(groups)]
    return functools.reduce(_larger, rivals) if groups > 1 else copy(x)


def _softmax(name: str, x: Tensor, axis: int, dtype: DTypeLike | None, logarithm: bool) -> Tensor:
    axis = as_axis(name, axis, tensor_argument(name, x).ndim)
    if dtype is not None:
        x = astype(x, dtypes.as_dtype(dtype))
    if not x.ndim:
        return reshape(_softmax(name, reshape(x, shape=(1,)), 0, None, logarithm), shape=())
    return normalization.softmax(x, axis=axis, logarithm=logarithm)


@aliases(input="x", dim="axis")
def softmax(
    x: Tensor,
    axis: int = -1,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `axis`. With `dtype`, `x` is first cast to it."""
    return deliver(_softmax("softmax", x, axis, dtype, False), out)


def log_softmax(
    x: Tensor, axis: int = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """The logarithm of `softmax`, without underflow."""
    return _softmax("log_softmax", x, axis, dtype, True)


def gumbel_softmax(
    x: Tensor, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Tensor:
    """A relaxed sample from the logits `x`. A `hard` one is one-hot, with the same gradient."""
    axis = as_axis("gumbel_softmax", axis, floating("gumbel_softmax", x).ndim)
    if temperature <= 0:
        raise ValueError(f"gumbel_softmax: temperature must be positive, but got {temperature}.")
    noise = generator.uniform(x._shape, dtypes.widened(x.dtype))
    soft = softmax(_gumbel(x, noise, number(x, temperature)), axis)
    if not hard or not x.ndim:
        return soft
    size = x._shape[axis]
    positions = reshape(iota(size=size), shape=(size, *[1] * (x.ndim - 1 - axis)))
    return astype(equal(argmax(soft, axis=axis), positions), x.dtype) + (soft - detach(soft))


logsigmoid = log_sigmoid
relu_, elu_, leaky_relu_ = in_place(relu), in_place(elu), in_place(leaky_relu)
hardtanh_, thresholded_relu_ = in_place(hardtanh), in_place(thresholded_relu)
softmax_ = in_place(softmax)
