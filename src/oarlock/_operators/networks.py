"""Convolution, pooling, resizing, normalisation and recurrent layers."""

from __future__ import annotations

import functools
from typing import Any

from .. import text
from .._core.dims import larger, surely
from .._core.dtypes import bool_
from .._core.tensor import Tensor
from .._ops import public as ops
from .._primitives.recurrent import RECURRENT
from ..nn import functional as F
from .table import (
    Effect,
    Ints,
    define,
    define_all,
    give,
    implements,
    ints,
    number,
    store_nothing,
    take,
    were_named,
)

_FORMATS = {3: ("NCL", "NLC"), 4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}
CELL_MODES = {"LSTM": "lstm", "GRU": "gru", "RNN_TANH": "rnn_tanh", "RNN_RELU": "rnn_relu"}


def _format(x: Tensor, data_format: str) -> str:
    """Operators say NCHW or NHWC whatever the rank."""
    return _FORMATS.get(x.ndim, _FORMATS[4])[x.ndim > 2 and data_format.endswith("C")]


def _padding(paddings: list[int], algorithm: str) -> Any:
    return paddings if algorithm == "EXPLICIT" else algorithm


def _dilation(dilations: list[int], algorithm: str) -> Any:
    """The format defines a SAME convolution as undilated, whatever the attribute holds."""
    return 1 if algorithm == "SAME" else dilations


@implements("conv3d")
@implements("conv2d", serves="conv1d")
@implements("depthwise_conv2d", serves="conv1d conv2d")
def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,  # Only `folding` adds one.
    *,
    strides: list[int],
    paddings: list[int],
    padding_algorithm: str,
    dilations: list[int],
    groups: int,
    data_format: str,
) -> Tensor:
    function, padding = F.conv3d if x.ndim == 5 else F.conv2d, _padding(paddings, padding_algorithm)
    dilation = _dilation(dilations, padding_algorithm)
    return function(x, weight, bias, strides, padding, dilation, groups, _format(x, data_format))


@implements("conv2d_transpose", serves="conv1d_transpose")
@implements("conv3d_transpose", "depthwise_conv2d_transpose")
def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    size: Ints | None = None,
    *,
    strides: list[int],
    paddings: list[int],
    output_padding: list[int],
    padding_algorithm: str,
    dilations: list[int],
    groups: int,
    data_format: str,
    output_size: list[int] | None = None,
) -> Tensor:
    return (F.conv3d_transpose if x.ndim == 5 else F.conv2d_transpose)(
        *(x, weight, None, strides, _padding(paddings, padding_algorithm), output_padding or 0),
        groups=groups,
        dilation=_dilation(dilations, padding_algorithm),
        output_size=(output_size if size is None else ints(size)) or None,
        data_format=_format(x, data_format),
    )


@implements("pool2d", serves="adaptive_avg_pool2d avg_pool2d max_pool2d")
@implements("pool3d")
def _pool(
    x: Tensor,
    window: Ints | None = None,
    *,
    kernel_size: Any = None,
    strides: list[int],
    paddings: list[int],
    ceil_mode: bool,
    exclusive: bool,
    data_format: str,
    pooling_type: str,
    global_pooling: bool,
    adaptive: bool,
    padding_algorithm: str,
) -> Tensor:
    kind, last = {"max": "max", "avg": "avg"}[pooling_type], data_format.endswith("C")
    sizes = 1 if global_pooling else kernel_size if window is None else ints(window)
    x = x.moveaxis(-1, 1) if last else x
    if adaptive or global_pooling:
        result = getattr(F, f"adaptive_{kind}_pool{x.ndim - 2}d")(x, sizes)
    else:
        options = {"ceil_mode": ceil_mode} | ({"exclusive": exclusive} if kind == "avg" else {})
        padding = _padding(paddings, padding_algorithm)
        result = getattr(F, f"{kind}_pool{x.ndim - 2}d")(x, sizes, strides, padding, **options)
    return result.moveaxis(1, -1) if last else result


@implements("max_pool2d_with_index", serves="adaptive_max_pool2d")
@implements("max_pool3d_with_index")
def _max_pool_with_index(
    x: Tensor,
    *,
    kernel_size: list[int],
    strides: list[int],
    paddings: list[int],
    global_pooling: bool,
    adaptive: bool,
    ceil_mode: bool = False,
) -> tuple[Tensor, ...]:
    name = f"max_pool{x.ndim - 2}d"
    if adaptive or global_pooling:
        return tuple(getattr(F, f"adaptive_{name}")(x, 1 if global_pooling else kernel_size, True))
    return tuple(getattr(F, name)(x, kernel_size, strides, paddings, True, ceil_mode))


@implements("lp_pool2d")
def _lp_pool(
    x: Tensor,
    *,
    kernel_size: list[int],
    strides: list[int],
    paddings: list[int],
    ceil_mode: bool,
    exclusive: bool,
    data_format: str,
    pooling_type: str,
    global_pooling: bool,
    adaptive: bool,
    padding_algorithm: str,
    norm_type: float,
) -> Tensor:
    if adaptive or global_pooling:
        raise NotImplementedError("Oarlock's lp_pool2d is neither adaptive nor global.")
    padding = _padding(paddings, padding_algorithm)
    return F.lp_pool2d(x, norm_type, kernel_size, strides, padding, ceil_mode, data_format)


@implements("fractional_max_pool2d", "fractional_max_pool3d", effect=Effect.DRAWS)
def _fractional_max_pool(
    x: Tensor, *, output_size: list[int], kernel_size: list[int], random_u: float, return_mask: bool
) -> tuple[Tensor, ...]:
    function = getattr(F, f"fractional_max_pool{x.ndim - 2}d")
    window = kernel_size if any(kernel_size) else None
    return tuple(function(x, output_size, window, random_u or None, True))


@implements("unpool")
def _unpool(
    x: Tensor,
    index: Tensor,
    size: Ints,
    *,
    ksize: list[int],
    strides: list[int],
    padding: list[int],
    data_format: str,
) -> Tensor:
    return F.max_unpool2d(x, index, ksize, strides, padding, data_format, ints(size))


@implements("unpool3d")
def _unpool3d(
    x: Tensor,
    index: Tensor,
    *,
    ksize: list[int],
    strides: list[int],
    paddings: list[int],
    output_size: list[int],
    data_format: str,
) -> Tensor:
    return F.max_unpool3d(x, index, ksize, strides, paddings, data_format, output_size)


def _interpolate(
    x: Tensor,
    out_size: Tensor | None,
    size_parts: list[Tensor] | None,
    scales: Tensor | None,
    *,
    data_format: str,
    out_d: int,
    out_h: int,
    out_w: int,
    scale: list[float],
    interp_method: str,
    align_corners: bool,
    align_mode: int,
    antialias: bool = False,
) -> Tensor:
    size: Any = size_parts or out_size
    factors = (scale or None) if scales is None else scales._array().ravel().tolist()
    if size is not None:
        size, factors = ints(size), None
    elif factors is None:
        size = [out_d, out_h, out_w][5 - x.ndim :]
    layout = _format(x, data_format)
    if interp_method == "nearest" and align_corners and not antialias:
        return _nearest_from_corners(x, F.interpolate(x, size, factors, data_format=layout).shape)
    settings = (interp_method, align_corners, align_mode, layout)
    return F.interpolate(x, size, factors, *settings, antialias=antialias)


def _nearest_from_corners(x: Tensor, shape: list[int]) -> Tensor:
    """The API no longer has it, but it was the default once."""
    for axis, (size, outputs) in enumerate(zip(x.shape, shape)):
        if not surely(size == outputs):
            last, steps = (ops.full([], n, "float32") for n in (size - 1, larger(outputs - 1, 1)))
            positions = ops.arange(outputs, dtype="float32") * (last / steps) + 0.5
            x = ops.index_select(x, positions.astype("int64"), axis)
    return x


for mode in ("bicubic", "bilinear", "linear", "nearest", "trilinear"):
    define(f"{mode}_interp", _interpolate, old=f"{mode}_interp_v2", serves="interpolate upsample")
define("interp_antialias", functools.partial(_interpolate, antialias=True))


@implements("sync_batch_norm_")
@implements("batch_norm", old="batch_norm sync_batch_norm")
def _batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    *,
    is_test: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
    use_global_stats: bool,
    trainable_statistics: bool,
) -> tuple[Tensor, ...]:
    """In training, this is the one operator that changes operands: the statistics."""
    trains = not (use_global_stats or (is_test and not trainable_statistics))
    settings = (trains, momentum, epsilon, _format(x, data_format))
    return F.batch_norm(x, mean, variance, weight, bias, *settings), mean, variance


@implements("layer_norm")
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *, epsilon: float, begin_norm_axis: int
) -> Tensor:
    return F.layer_norm(x, x.shape[begin_norm_axis:], weight, bias, epsilon)


@implements("group_norm")
def _group_norm(
    x: Tensor, weight: Tensor, bias: Tensor, *, epsilon: float, groups: int, data_format: str
) -> Tensor:
    return F.group_norm(x, groups, epsilon, weight, bias, _format(x, data_format))


@implements("dropout", effect=Effect.DRAWS)
def _dropout(
    x: Tensor, seed_tensor: Tensor | None, p: Tensor, *, is_test: bool, mode: str
) -> Tensor:
    mode = {"downgrade_in_infer": "downscale_in_infer"}.get(mode, mode)
    return F.dropout(x, number(p), training=not is_test, mode=mode)


@implements("embedding", old="lookup_table_v2 lookup_table")
def _embedding(ids: Tensor, table: Tensor, *, padding_idx: int, sparse: bool) -> Tensor:
    return F.embedding(ids, table, None if padding_idx == -1 else padding_idx, sparse=sparse)


@implements("prelu")
def _prelu(x: Tensor, slopes: Tensor, *, data_format: str, mode: str) -> Tensor:
    if mode == "element":
        return ops.where(x > 0, x, x * slopes)
    return F.prelu(x, slopes.flatten(), _format(x, data_format))


@implements("rnn", effect=Effect.DRAWS)
def _rnn(
    x: Tensor,
    states: list[Tensor],
    weights: list[Tensor],
    lengths: Tensor | None,
    dropout_state: Tensor | None,
    *,
    dropout_prob: float,
    is_bidirec: bool,
    input_size: int,
    hidden_size: int,
    num_layers: int,
    mode: str,
    is_test: bool,
) -> tuple[Any, ...]:
    """Time comes first. `weights` has two matrices for each cell, and then two biases for each."""
    (scan, _), directions, finals = RECURRENT[CELL_MODES[mode]], 1 + is_bidirec, []
    cells = num_layers * directions
    if len(weights) != 4 * cells:
        raise ValueError(f"{cells} recurrent cells need {4 * cells} weights, not {len(weights)}.")
    if lengths is None:
        active = ops.ones([*x.shape[:2], 1], bool_)
    else:
        active = ops.arange(x.shape[0]).reshape([-1, 1, 1]) < lengths.astype("int64")[:, None]
    for depth in range(num_layers):
        x, outputs = F.dropout(x, dropout_prob, training=bool(depth) and not is_test), []
        for cell in range(depth * directions, (depth + 1) * directions):
            turn = functools.partial(ops.flip, axis=0) if cell % directions else lambda each: each
            (w_ih, w_hh), (b_ih, b_hh) = (
                weights[i : i + 2] for i in (2 * cell, 2 * (cells + cell))
            )
            gates = F.linear(turn(x), w_ih.T, b_ih)
            histories = scan(gates, w_hh, b_hh, turn(active), *(s[cell] for s in states))[:-1]
            outputs.append(turn(histories[0]))
            finals.append([history[-1] for history in histories])
        x = ops.concat(outputs, 2) if is_bidirec else outputs[0]
    x = x if lengths is None else x * active.astype(x.dtype)
    return x, ops.zeros([0], "uint8"), [ops.stack(list(parts)) for parts in zip(*finals)]


define_all(
    affine_grid=lambda theta, shape, *, align_corners: F.affine_grid(
        theta, ints(shape), align_corners
    ),
    fold=lambda x, *, output_sizes, kernel_sizes, strides, paddings, dilations: F.fold(
        x, output_sizes, kernel_sizes, strides, paddings, dilations
    ),
    gather_tree=lambda ids, parents: F.gather_tree(ids, parents),
    unfold=lambda x, *, kernel_sizes, strides, paddings, dilations: F.unfold(
        x, kernel_sizes, strides, paddings, dilations
    ),
    channel_shuffle=lambda x, *, groups, data_format: F.channel_shuffle(x, groups, data_format),
    grid_sample=lambda x, grid, *, mode, padding_mode, align_corners: F.grid_sample(
        x, grid, mode, padding_mode, align_corners
    ),
    instance_norm=lambda x, weight, bias, *, epsilon: F.instance_norm(
        x, weight=weight, bias=bias, eps=epsilon, data_format=_format(x, "NCHW")
    ),
    one_hot=lambda x, count: F.one_hot(x, int(number(count))),
    pad=lambda x, value, *, paddings: F.pad(x, paddings, value=number(value)),
    pad3d=lambda x, paddings, *, mode, pad_value, data_format: F.pad(
        x, ints(paddings), mode, pad_value, data_format
    ),
    viterbi_decode=lambda x, moves, lengths, *, include_bos_eos_tag: text.viterbi_decode(
        x, moves, lengths, include_bos_eos_tag
    ),
    pixel_unshuffle=lambda x, *, downscale_factor, data_format: F.pixel_unshuffle(
        x, downscale_factor, data_format
    ),
    rms_norm=lambda x, weight, *, normalized_shape, epsilon: F.rms_norm(
        x, normalized_shape, weight, epsilon
    ),
    shuffle_channel=lambda x, *, group: F.channel_shuffle(x, group),
    temporal_shift=lambda x, *, seg_num, shift_ratio, data_format: F.temporal_shift(
        x, seg_num, shift_ratio, data_format=data_format
    ),
    pixel_shuffle=lambda x, *, upscale_factor, data_format: F.pixel_shuffle(
        x, upscale_factor, data_format
    ),
)
were_named(grid_sample="grid_sampler", one_hot="one_hot_v2")


@implements("linear_v2", serves="linear")
def _linear(x: Tensor, weight: Tensor, bias: Tensor, *, transpose_weight: bool = False) -> Tensor:
    return F.linear(x, weight.T if transpose_weight else weight, bias)


@implements("affine_channel")
def _affine_channel(x: Tensor, scale: Tensor, bias: Tensor, *, data_layout: str) -> Tensor:
    shape = [-1, *[1] * (0 if data_layout == "NHWC" else x.ndim - 2)]
    return x * scale.reshape(shape) + bias.reshape(shape)


@implements("sequence_mask")
def _sequence_mask(lengths: Tensor, most: Tensor, *, out_dtype: str) -> Tensor:
    (width,) = ints(most)
    return F.sequence_mask(lengths, None if width < 0 else width, out_dtype)


_WINDOW = "strides paddings padding_algorithm"
_SPREAD = (
    "x weight strides paddings output_padding {} padding_algorithm groups dilations data_format"
)
_POOL = """strides paddings ceil_mode exclusive data_format pooling_type global_pooling adaptive
    padding_algorithm"""
take(
    conv2d=f"x weight {_WINDOW} dilations groups data_format",
    conv2d_transpose=_SPREAD.format("size"),
    conv3d=f"x weight {_WINDOW} groups dilations data_format",
    conv3d_transpose=_SPREAD.format("output_size"),
    depthwise_conv2d=f"x weight {_WINDOW} groups dilations data_format",
    depthwise_conv2d_transpose=_SPREAD.format("size"),
    dropout="x seed_tensor p is_test mode seed fix_seed",
    pad="x paddings value",
    pool2d=f"x window {_POOL}",
    pool3d=f"x kernel_size {_POOL}",
    rnn="""x states weights lengths dropout_state dropout_prob is_bidirec input_size hidden_size
        num_layers mode seed is_test""",
    unpool="x index ksize strides padding size data_format",
)
give(batch_norm=6, sync_batch_norm_=6)
store_nothing("sync_batch_norm_")
