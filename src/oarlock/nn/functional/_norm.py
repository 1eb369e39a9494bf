"""Batch, layer, group, instance, root-mean-square and local response normalisation."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, cast

from ..._autograd.writes import update
from ..._core.dtypes import widened
from ..._core.errors import ShapeError
from ..._core.shapes import Shape
from ..._core.spans import span
from ..._core.tensor import Tensor, constant
from ..._core.views import detach
from ..._ops.arguments import Function, aliases, as_int, as_ints, tensor_argument
from ..._primitives.activation import multiply_add
from ..._primitives.composite import Formula
from ..._primitives.elementwise import astype, sqrt
from ..._primitives.movement import broadcast, embed, narrow, reshape
from ..._primitives.normalization import normalize
from ..._primitives.reduction import mean
from ._geometry import channels_first, is_channels_last, per_axis, restored

__all__ = [
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "rms_norm",
]


def _parameter(name: str, x: Tensor, value: Tensor | None, default: int, shape: Shape) -> Tensor:
    """A weight, bias or statistic for `x`, given flat or in `shape`, and returned in `shape`."""
    if value is None:
        return broadcast(constant(default, widened(x.dtype)), shape=shape)
    if tensor_argument(name, value)._shape == shape:
        return value
    if value._shape != (math.prod(shape),):
        raise ShapeError(
            f"{name}: weights, biases and statistics must have shape [{math.prod(shape)}] for this "
            f"input, but got {list(value._shape)}."
        )
    return reshape(value, shape=shape)


def _normalized(
    name: str,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    shape: Shape,
    axes: Shape,
    epsilon: float,
) -> list[Tensor]:
    """`x` normalised over `axes`, its mean and its variance. `shape` broadcasts the parameters."""
    weight, bias = _parameter(name, x, weight, 1, shape), _parameter(name, x, bias, 0, shape)
    return normalize(x, weight, bias, axes=axes, epsilon=float(epsilon))


def _channel_shape(x: Tensor) -> Shape:
    return (x._shape[1], *[1] * (x.ndim - 2))


def _blend(
    old_mean: Tensor, old_variance: Tensor, new_mean: Tensor, new_variance: Tensor, momentum: Tensor
) -> list[Tensor]:
    pairs = ((old_mean, new_mean), (old_variance, new_variance))
    return [old * momentum + new * (1 - momentum) for old, new in pairs]


_track = Formula("running_statistics", _blend, overwrites=(0, 1))
_scale = Formula("norm_scale", lambda variance, weight, epsilon: weight / sqrt(variance + epsilon))
_shift = Formula("norm_shift", lambda scale, centre, bias: bias - centre * scale)


def _running(name: str, x: Tensor, *statistics: Tensor | None) -> list[Tensor]:
    return [
        _parameter(name, x, tensor_argument(name, each), 0, x._shape[1:2]) for each in statistics
    ]


def _follow(running: list[Tensor], found: list[Tensor], momentum: float) -> None:
    """Move the running mean and variance towards those that were found."""
    found = [reshape(each, shape=running[0]._shape) for each in found]
    update(_track, *running, *found, constant(momentum, found[0].dtype))


def _by_statistics(
    name: str,
    x: Tensor,
    centre: Tensor | None,
    variance: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> Tensor:
    """`x` normalised by a known mean and variance per channel, in one pass."""
    given = (tensor_argument(name, centre), tensor_argument(name, variance), weight, bias)
    centre, variance, weight, bias = (
        _parameter(name, x, value, default, x._shape[1:2])
        for value, default in zip(given, (0, 1, 1, 0))
    )
    wide, shape = widened(variance.dtype), _channel_shape(x)
    scale = _scale(astype(variance, wide), weight, constant(epsilon, wide))
    shift = _shift(scale, centre, bias)
    return multiply_add(x, reshape(scale, shape=shape), reshape(shift, shape=shape))


def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-05,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Normalise each channel by the running statistics, or by the batch's, which then update them.

    `use_global_stats` makes the choice. Where it is None, training uses the batch.
    """
    last = is_channels_last("batch_norm", data_format)
    x = channels_first("batch_norm", x, last)
    if not training if use_global_stats is None else use_global_stats:
        result = _by_statistics("batch_norm", x, running_mean, running_var, weight, bias, epsilon)
        return restored(result, last)
    running = _running("batch_norm", x, running_mean, running_var)
    if math.prod(x._shape) <= x._shape[1]:
        # As in Paddle, a lone value passes through, and the parameters get gradients of zero.
        shape = _channel_shape(x)
        for parameter in (weight, bias):
            x = x + 0 * astype(_parameter("batch_norm", x, parameter, 0, shape), x.dtype)
        return restored(x, last)
    axes = (0, *range(2, x.ndim))
    result, *found = _normalized("batch_norm", x, weight, bias, _channel_shape(x), axes, epsilon)
    _follow(running, found, momentum)
    return restored(result, last)


def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-05,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalise each channel of each sample.

    Running statistics, if given, follow the average of the samples' own. They take the place of
    those without `use_input_stats`.
    """
    last = is_channels_last("instance_norm", data_format)
    x = channels_first("instance_norm", x, last)
    if use_input_stats:
        axes = tuple(range(2, x.ndim))
        result, *found = _normalized("instance_norm", x, weight, bias, _channel_shape(x), axes, eps)
        if running_mean is not None or running_var is not None:
            running = _running("instance_norm", x, running_mean, running_var)
            if math.prod(x._shape):
                _follow(running, [mean(detach(each), (0,)) for each in found], momentum)
    else:
        result = _by_statistics("instance_norm", x, running_mean, running_var, weight, bias, eps)
    return restored(result, last)


def _epsilon_first_or_last(function: Function) -> Function:
    """Also accept the order `x, num_groups, weight, bias, epsilon`."""

    @functools.wraps(function)
    def reordered(*args: Any, **kwargs: Any) -> Any:
        if 2 < len(args) < 6 and (args[2] is None or isinstance(args[2], Tensor)):
            rest = dict(zip(("weight", "bias", "epsilon"), args[2:]))
            return function(*args[:2], **rest, **kwargs)
        return function(*args, **kwargs)

    return cast(Function, reordered)


@aliases(input="x", eps="epsilon")
@_epsilon_first_or_last
def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-05,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalise each of `num_groups` runs of channels in each sample."""
    last = is_channels_last("group_norm", data_format)
    x = channels_first("group_norm", x, last)
    (batch, channels, *sizes), groups = x._shape, as_int("group_norm", num_groups)
    if groups < 1 or channels % groups:
        raise ShapeError(f"group_norm: {channels} channels cannot form {groups} equal groups.")
    grouped = reshape(x, shape=(batch, groups, channels // groups, *sizes))
    shape, axes = (groups, channels // groups, *[1] * len(sizes)), tuple(range(2, grouped.ndim))
    result = _normalized("group_norm", grouped, weight, bias, shape, axes, epsilon)[0]
    return restored(reshape(result, shape=x._shape), last)


def _trailing(name: str, x: Tensor, normalized_shape: int | Sequence[int]) -> tuple[Shape, Shape]:
    """`normalized_shape`, and the axes of `x` that it describes."""
    shape, full = as_ints(name, normalized_shape), tensor_argument(name, x)._shape
    if not shape or full[-len(shape) :] != shape:
        raise ShapeError(
            f"{name}: the input's shape must end in normalized_shape {list(shape)}, but got "
            f"{list(full)}."
        )
    return shape, tuple(range(len(full) - len(shape), len(full)))


@aliases(input="x", eps="epsilon")
def layer_norm(
    x: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-05,
    name: str | None = None,
) -> Tensor:
    """Normalise over the last axes, whose sizes are `normalized_shape`."""
    shape, axes = _trailing("layer_norm", x, normalized_shape)
    return _normalized("layer_norm", x, weight, bias, shape, axes, epsilon)[0]


_rescale = Formula("rms_rescale", lambda x, factor, weight: x * factor * weight)


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float = 1e-05,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`input` over the root mean square of its last axes, and one over that root per row."""
    shape, axes = _trailing("rms_norm", input, normalized_shape)
    wide = astype(input, widened(input.dtype))
    factor = 1 / sqrt(mean(wide * wide, axes) + eps)
    result = _rescale(input, factor, _parameter("rms_norm", input, weight, 1, shape))
    return result, reshape(factor, shape=(math.prod(factor._shape),))


_damp = Formula("local_response", lambda x, total, alpha, beta, k: x / (k + alpha * total) ** beta)


def local_response_norm(
    x: Tensor,
    size: int,
    alpha: float = 0.0001,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """`x / (k + alpha * m) ** beta`, where `m` is the mean square of `size` nearby channels."""
    last = is_channels_last("local_response_norm", data_format)
    x = channels_first("local_response_norm", x, last)
    (size,) = per_axis("local_response_norm", "size", size, 1)
    (batch, channels, *sizes), dtype = x._shape, widened(x.dtype)
    wide, region = astype(x, dtype), (span(batch), span(size // 2, size // 2 + channels))
    squares = embed(wide * wide, shape=(batch, channels + size - 1, *sizes), regions=(region,))
    first, *rest = (narrow(squares, 1, span(i, i + channels)) for i in range(size))
    numbers = (constant(number, dtype) for number in (alpha / size, beta, k))
    return restored(_damp(x, sum(rest, first), *numbers), last)
