"""Rules for convolution, pooling, resizing, normalisation and recurrent layers."""

from __future__ import annotations

import math
from typing import Any

from .._core.dtypes import float32, int64
from ._graph import RULES, Graph, Refused, Value, rule

# ONNX's operator, the places that its gates have in Paddle's weights, and its attributes.
_CELLS: dict[str, tuple[str, list[int], dict[str, Any]]] = {
    "LSTM": ("LSTM", [0, 3, 1, 2], {}),
    "GRU": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "RNN_TANH": ("RNN", [0], {}),
    "RNN_RELU": ("RNN", [0], {}),
}


def _padding(x: Value, paddings: list[int], algorithm: str = "EXPLICIT") -> dict[str, Any]:
    if algorithm != "EXPLICIT":
        return {"auto_pad": "SAME_UPPER"} if algorithm == "SAME" else {}
    return {"pads": paddings * 2 if len(paddings) == x.ndim - 2 else paddings[::2] + paddings[1::2]}


@rule("conv2d", "conv3d", "depthwise_conv2d")
def _conv(
    g: Graph,
    x: Value,
    weight: Value,
    *,
    strides: list[int],
    paddings: list[int],
    padding_algorithm: str,
    dilations: list[int],
    groups: int,
) -> Value:
    padding = _padding(x, paddings, padding_algorithm)
    window = {"kernel_shape": weight.shape[2:]} if min(weight.shape[2:]) > 0 else {}
    return g.Conv(
        x, weight, strides=strides, dilations=dilations, group=groups, **padding, **window
    )


@rule("conv2d_transpose", "conv3d_transpose")
def _conv_transpose(
    g: Graph,
    x: Value,
    weight: Value,
    size: Value | None = None,
    *,
    strides: list[int],
    paddings: list[int],
    output_padding: list[int],
    dilations: list[int],
    groups: int,
) -> Value:
    if size is not None and size.numbers:
        raise Refused("with an output size")
    settings = _padding(x, paddings) | {"output_padding": output_padding or [0] * len(strides)}
    return g.ConvTranspose(
        x, weight, strides=strides, dilations=dilations, group=groups, **settings
    )


def _adaptive_pool(g: Graph, x: Value, counts: Value, is_max: bool) -> Value:
    """ONNX has only the global one. Otherwise, each window masks what lies outside it."""
    if counts.array is not None and {*counts.numbers} == {1}:
        return g.GlobalMaxPool(x) if is_max else g.GlobalAveragePool(x)
    rank = x.ndim
    for axis in range(2, rank):
        size, count = x.size(axis), counts.item(axis - 2)
        windows = g.Unsqueeze(g.range(count), list(range(1, rank - axis + 1)))
        positions = g.range(size).reshape([-1, *[1] * (rank - axis - 1)])
        starts, ends = windows * size / count, ((windows + 1) * size + count - 1) / count
        is_inside = (positions >= starts) & (positions < ends)
        seen = g.Where(is_inside, g.Unsqueeze(x, [axis]), -math.inf if is_max else 0)
        if is_max:
            x = g.ReduceMax(seen, axes=[axis + 1], keepdims=0)
        else:
            x = g.ReduceSum(seen / (ends - starts).to(x.dtype), [axis + 1], keepdims=0)
    return x


@rule("pool2d", "pool3d")
def _pool(
    g: Graph,
    x: Value,
    window: Value | None = None,
    *,
    kernel_size: list[int] | None = None,
    strides: list[int],
    paddings: list[int],
    ceil_mode: bool,
    exclusive: bool,
    pooling_type: str,
    adaptive: bool,
    padding_algorithm: str,
) -> Value:
    window = window or g.constant(kernel_size)
    if adaptive:
        return _adaptive_pool(g, x, window, pooling_type == "max")
    settings = {"kernel_shape": window.numbers, "strides": strides, "ceil_mode": ceil_mode}
    settings |= _padding(x, paddings, padding_algorithm)
    if pooling_type == "max":
        return g.MaxPool(x, **settings)
    return g.AveragePool(x, count_include_pad=not exclusive, **settings)


@rule("max_pool2d_with_index", "max_pool3d_with_index")
def _max_pool_with_index(
    g: Graph,
    x: Value,
    *,
    kernel_size: list[int],
    strides: list[int],
    paddings: list[int],
    adaptive: bool,
    ceil_mode: bool,
) -> tuple[Value, ...]:
    if adaptive:
        return (_adaptive_pool(g, x, g.constant(kernel_size), True),)
    settings = {"kernel_shape": kernel_size, "strides": strides, "ceil_mode": ceil_mode}
    values, places = g.node("MaxPool", [x], 2, **settings, **_padding(x, paddings))
    area = g.ReduceProd(g.Shape(x, start=2))  # ONNX counts through the channels and the batch.
    return Value(g, values, x.dtype), g.Mod(Value(g, places, int64), area)


@rule(*(f"{kind}_interp" for kind in ("bicubic", "bilinear", "linear", "nearest", "trilinear")))
def _interpolate(
    g: Graph,
    x: Value,
    sizes: Value | None,
    size_parts: None,
    scales: Value | None,
    *,
    out_d: int,
    out_h: int,
    out_w: int,
    scale: list[float],
    interp_method: str,
    align_corners: bool,
    align_mode: int,
) -> Value:
    mode = {"nearest": "nearest", "bicubic": "cubic"}.get(interp_method, "linear")
    is_from_origin = mode == "nearest" or (mode == "linear" and align_mode == 1)
    places = "align_corners" if align_corners else "asymmetric" if is_from_origin else "half_pixel"
    settings = {"mode": mode, "coordinate_transformation_mode": places, "nearest_mode": "floor"}
    if factors := scales.numbers if scales else scale:
        return g.Resize(x, None, g.constant([1, 1, *factors], float32), **settings)
    sizes = sizes.to(int64) if sizes else g.constant([out_d, out_h, out_w][5 - x.ndim :])
    return g.Resize(x, None, None, g.Concat(g.Shape(x, end=2), sizes, axis=0), **settings)


@rule("pad3d")
def _pad(g: Graph, x: Value, amounts: Value, *, mode: str, pad_value: float) -> Value:
    """`amounts` are pairs, from the last axis."""
    if mode == "circular":
        for axis, first in ((2, 4), (3, 2), (4, 0)):
            places = g.Range(-amounts.item(first), x.size(axis) + amounts.item(first + 1), 1)
            x = g.Gather(x, g.Mod(places, x.size(axis)), axis=axis)
        return x
    pads = g.Gather(g.Concat(amounts, [0], axis=0), [6, 6, 4, 2, 0, 6, 6, 5, 3, 1])
    return g.Pad(x, pads, pad_value, mode={"replicate": "edge"}.get(mode, mode))


@rule("unfold")
def _unfold(
    g: Graph,
    x: Value,
    *,
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Value:
    x = g.Pad(x, [0, 0, *paddings[:2], 0, 0, *paddings[2:]])
    for axis, kernel, stride, dilation in zip((2, 4), kernel_sizes, strides, dilations):
        starts = g.Range(0, x.size(axis) - (kernel - 1) * dilation, stride)
        x = g.Gather(x, starts + [[tap * dilation] for tap in range(kernel)], axis=axis)
    blocks = g.Transpose(x, perm=[0, 1, 2, 4, 3, 5])
    sizes = x.size(0), x.size(1) * math.prod(kernel_sizes), x.size(3) * x.size(5)
    return blocks.reshape(g.Concat(*(size.reshape([1]) for size in sizes), axis=0))


@rule("grid_sample")
def _grid_sample(
    g: Graph, x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: bool
) -> Value:
    if x.ndim != 4:
        raise Refused("of a volume")
    return g.GridSample(x, grid, mode=mode, padding_mode=padding_mode, align_corners=align_corners)


def _filled(g: Graph, number: int, like: Value, shape: Value) -> Value:
    return g.Expand(g.constant(number, like.dtype), shape)


@rule("batch_norm")
def _batch_norm(
    g: Graph,
    x: Value,
    mean: Value,
    variance: Value,
    weight: Value | None,
    bias: Value | None,
    *,
    epsilon: float,
    data_format: str,
) -> tuple[Value, ...]:
    weight = weight or _filled(g, 1, mean, g.Shape(mean))
    operands = weight, bias or _filled(g, 0, mean, g.Shape(mean)), mean, variance
    if data_format == "NCHW":
        return g.BatchNormalization(x, *operands, epsilon=epsilon), mean, variance
    rows = g.BatchNormalization(g.Flatten(x, axis=-1), *operands, epsilon=epsilon)
    return rows.reshape(g.Shape(x)), mean, variance


@rule("layer_norm")
def _layer_norm(
    g: Graph,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    *,
    epsilon: float,
    begin_norm_axis: int,
) -> Value:
    if weight is None or begin_norm_axis != x.ndim - 1:
        shape = g.Shape(x, start=begin_norm_axis)
        weight = weight.reshape(shape) if weight else _filled(g, 1, x, shape)
        bias = bias and bias.reshape(shape)
    return g.LayerNormalization(x, weight, bias, axis=begin_norm_axis - x.ndim, epsilon=epsilon)


@rule("group_norm")
def _group_norm(
    g: Graph, x: Value, weight: Value, bias: Value, *, epsilon: float, groups: int
) -> Value:
    unit = (g.constant([number] * groups, x.dtype) for number in (1, 0))
    grouped = g.InstanceNormalization(g.Reshape(x, [0, groups, -1]), *unit, epsilon=epsilon)
    return grouped.reshape(g.Shape(x)) * weight.reshape([-1, 1, 1]) + bias.reshape([-1, 1, 1])


@rule("dropout")
def _dropout(g: Graph, x: Value, seed: None, p: Value, *, mode: str) -> Value:
    return x * (1 - p.numbers[0]) if mode == "downgrade_in_infer" else x


@rule("rnn")
def _rnn(
    g: Graph,
    x: Value,
    states: list[Value],
    weights: list[Value],
    lengths: Value | None,
    dropout_state: Value,
    *,
    is_bidirec: bool,
    hidden_size: int,
    num_layers: int,
    mode: str,
) -> tuple[Any, ...]:
    """`weights` has two matrices for each cell, and then two biases for each."""
    (kind, gates, settings), directions, finals = _CELLS[mode], 1 + is_bidirec, []
    settings = settings | {"hidden_size": hidden_size}
    settings |= {"direction": "bidirectional"} if is_bidirec else {}
    settings |= {"activations": ["Relu"] * directions} if mode == "RNN_RELU" else {}
    rows = [gate * hidden_size + row for gate in gates for row in range(hidden_size)]

    def stacked(first: int) -> Value:
        parts = (g.Unsqueeze(each, [0]) for each in weights[first::2][:directions])
        return g.Gather(g.Concat(*parts, axis=0), rows, axis=1)

    for cell in range(0, num_layers * directions, directions):
        biases = 2 * cell + len(weights) // 2
        bias = g.Concat(stacked(biases), stacked(biases + 1), axis=1)
        starts = [g.Slice(state, [cell], [cell + directions]) for state in states]
        inputs = [x, stacked(2 * cell), stacked(2 * cell + 1), bias, lengths, *starts]
        names = g.node(kind, inputs, 1 + len(states), **settings)
        outputs, *last = (Value(g, name, x.dtype) for name in names)
        x = g.Reshape(g.Transpose(outputs, perm=[0, 2, 1, 3]), [0, 0, directions * hidden_size])
        if lengths is not None:  # Engines give zeros for a sequence of no length.
            is_empty = g.Equal(lengths, 0).reshape([-1, 1])
            last = [g.Where(is_empty, *pair) for pair in zip(starts, last)]
        finals.append(last)
    return x, None, [g.Concat(*parts, axis=0) for parts in zip(*finals)]


RULES.update(
    embedding=lambda g, ids, table: g.Gather(table, ids),
    instance_norm=lambda g, x, weight, bias, *, epsilon: g.InstanceNormalization(
        x, weight, bias, epsilon=epsilon
    ),
    pixel_shuffle=lambda g, x, *, upscale_factor: g.DepthToSpace(
        x, blocksize=upscale_factor, mode="CRD"
    ),
)
