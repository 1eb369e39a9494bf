"""Rules for the layers of networks."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import text
from ..._core.dims import is_open, same_shape, surely
from ..._core.dtypes import float32, int32, int64, uint8
from ..._core.shapes import Spec
from ..._core.state import state
from ..._core.tensor import Tensor
from ..._operators.networks import CELL_MODES
from ..._ops.arguments import as_ints
from ...nn import functional as F
from ...nn._rnn import RNNBase
from ...nn.functional._geometry import as_pads, per_axis
from ...nn.functional._resize import scaled
from .builder import OPEN, Builder, Value, double, int64s
from .convolution import padded, with_two_axes
from .errors import NoCounterpart
from .primitives import expanded
from .rules import listed, rule


def _channels_first(b: Builder, function: Any, x: Value, data_format: str | None) -> Any:
    if not (data_format or "").upper().endswith("C") or x.ndim < 3:
        return function(x)
    result = function(b.op("transpose", x, perm=[0, x.ndim - 1, *range(1, x.ndim - 1)]))
    results = [b.op("transpose", y, perm=[0, *range(2, x.ndim), 1]) for y in listed(result)]
    return results if type(result) is list else results[0]


def _pool(kind: str, b: Builder, x: Value, data_format: str | None = None, **given: Any) -> Value:
    axes, extra = x.ndim - 2, [1] * (x.ndim == 3)
    padding, window = given.get("padding", 0), listed(given.get("kernel_size"))
    positions = x.shape[1:-1] if (data_format or "").endswith("C") else x.shape[2:]
    if is_open(window) and padding == 0 and same_shape(window * (axes // len(window)), positions):
        given = {"output_size": 1, "return_mask": given.get("return_mask")}
    is_adaptive = "output_size" in given

    def pool(x: Value) -> Any:
        strides: Sequence[int] = (1,) * axes
        if is_adaptive:
            sizes = listed(given["output_size"])
            sizes = sizes * (axes // len(sizes))
            window = [x.shape[i - axes] if n is None else n for i, n in enumerate(sizes)]
        else:
            window = list(per_axis("pool", "kernel_size", given["kernel_size"], axes))
            strides = per_axis("pool", "stride", given["stride"] or window, axes)
        pads = [(0, 0)] * len(extra)
        is_last = (data_format or "").endswith("C")
        pads += as_pads(
            "pool", 0 if isinstance(padding, str) else padding, (1,) * axes, (), (), is_last
        )
        is_even = all(before == after for before, after in pads)
        attributes: dict[str, Any] = {
            "strides": int64s([*extra, *strides]),
            "paddings": int64s([each for pair in pads for each in pair[: 2 - is_even]]),
            "ceil_mode": bool(given.get("ceil_mode")),
            "exclusive": bool(given.get("exclusive", True)),
            "data_format": "NCDHW" if axes == 3 else "NCHW",
            "pooling_type": kind,
            "global_pooling": False,
            "adaptive": is_adaptive,
            "padding_algorithm": padding.upper() if isinstance(padding, str) else "EXPLICIT",
        }
        # For a maximum, `pool2d` ignores `adaptive`.
        if kind == "max" and (is_adaptive or given.get("return_mask")):
            if not is_even or isinstance(padding, str) or is_open(window):
                raise NoCounterpart("Paddle has no such pooling with this padding or size")
            found = b.op(
                f"max_pool{x.ndim - 2}d_with_index",
                x,
                kernel_size=[*extra, *window],
                strides=[*extra, *strides],
                paddings=[before for before, _ in pads],
                global_pooling=False,
                adaptive=is_adaptive,
                ceil_mode=bool(given.get("ceil_mode")),
            )
            return found if given["return_mask"] else found[0]
        if axes == 3:
            return b.op("pool3d", x, kernel_size=int64s(window), **attributes)
        return b.op("pool2d", x, b.ints([*extra, *window]), **attributes)

    return _channels_first(b, lambda x: with_two_axes(b, pool, x), x, data_format)


@rule(*(getattr(F, f"{a}max_pool{n}d") for a in ("", "adaptive_") for n in (1, 2, 3)))
def _max_pool(b: Builder, x: Value, **given: Any) -> Value:
    return _pool("max", b, x, **given)


def _window_sums(b: Builder, x: Value, divisor: float, **given: Any) -> Value:
    count = math.prod(per_axis("pool", "kernel_size", given["kernel_size"], x.ndim - 2))
    given["exclusive"] = False
    means = _pool("avg", b, x, **given)
    return b.op("multiply", means, b.scalar(count / divisor, x.dtype))


@rule(
    *(getattr(F, f"{a}avg_pool{n}d") for a in ("", "adaptive_") for n in (1, 2, 3)),
    when=lambda divisor_override=None, ceil_mode=False, **_: (
        divisor_override is None or not ceil_mode
    ),
)
def _average_pool(b: Builder, x: Value, divisor_override: Any = None, **given: Any) -> Value:
    if divisor_override is None:
        return _pool("avg", b, x, **given)
    return _window_sums(b, x, divisor_override, **given)


@rule(F.lp_pool1d, F.lp_pool2d, when=lambda ceil_mode, **_: not ceil_mode)
def _power_pool(b: Builder, x: Value, norm_type: float, **given: Any) -> Value:
    if norm_type == math.inf:
        return _pool("max", b, x, **given)
    sums = _window_sums(b, b.op("elementwise_pow", x, b.scalar(norm_type, x.dtype)), 1, **given)
    return b.op("elementwise_pow", sums, b.scalar(1 / norm_type, x.dtype))


def _scaled(b: Builder, size: Any, scale: float) -> Any:
    """A number, or a value where it takes the rounding of float32."""
    if b.can_compute(result := scaled(size, float(scale))):
        return result
    return b.cast(b.op("multiply", b.scalar(size, float32), b.scalar(scale, float32)), int64)


def _is_plain_resizing(antialias: bool, **_: Any) -> bool:
    return not antialias


@rule(F.interpolate, when=_is_plain_resizing)
def _interpolate(
    b: Builder, x: Value, size: Any, scale_factor: Any, mode: str, data_format: Any, **rest: Any
) -> Value:
    axes, mode = x.ndim - 2, mode.lower()
    given = listed(scale_factor if size is None else size)
    if any(isinstance(each, Value) and each.constant is None for each in given):
        raise NoCounterpart("its scale_factor is a tensor")
    given = [n for each in given for n in np.ravel(getattr(each, "constant", each)).tolist()]
    given *= axes // len(given)

    def resize(x: Value) -> Value:
        numbers, is_sized = [1] * (x.ndim - 2 - axes) + given, size is not None
        if not is_sized and (mode == "area" or rest["recompute_scale_factor"]):
            numbers, is_sized = [_scaled(b, *pair) for pair in zip(x.shape[2:], numbers)], True
        if mode == "area":
            return _pool("avg", b, x, output_size=numbers)
        sizes = (
            b.cast(b.ints([n if type(n) is Value else math.trunc(n) for n in numbers]), int32)
            if is_sized and (is_open(numbers) or Value in map(type, numbers))
            else None
        )
        fixed = [-1, -1, -1, *map(int, numbers if is_sized and sizes is None else ())][-3:]
        scales = None
        if not is_sized and (narrow := np.array(numbers, np.float32)).tolist() == numbers:
            scales = b.constant(narrow)  # paddle2onnx cannot read the attribute.
        return b.op(
            *(f"{mode}_interp", x, sizes, None, scales),
            data_format="NCHW",
            **dict(zip(("out_d", "out_h", "out_w"), fixed)),
            scale=[] if is_sized or scales else list(map(double, numbers)),
            interp_method=mode,
            align_corners=bool(rest["align_corners"]),
            align_mode=int(rest["align_mode"]),
        )

    widened = functools.partial(with_two_axes, b, resize) if mode == "nearest" else resize
    return _channels_first(b, widened, x, data_format)


def _pads_positions(x: Tensor, pad: Any, value: Any, **_: Any) -> bool:
    grows = all(surely(amount >= 0) for amount in pad) and not isinstance(value, Tensor)
    return grows and 3 <= x.ndim <= 5 and len(pad) == 2 * (x.ndim - 2)


@rule(F.pad, when=_pads_positions)
def _pad(
    b: Builder, x: Value, pad: Any, mode: str, value: Any, data_format: Any, **_: Any
) -> Value:
    return _channels_first(b, lambda x: padded(b, x, list(pad), mode, value), x, data_format)


@rule(text.viterbi_decode)
def _viterbi_decode(b: Builder, include_bos_eos_tag: bool, name: Any, **given: Value) -> Any:
    potentials, transitions, lengths = given.values()
    scores, paths = b.op(
        *("viterbi_decode", potentials, transitions, b.cast(lengths, int64)),
        gives=(Spec(lengths.shape, potentials.dtype), Spec((*lengths.shape, OPEN), int64)),
        include_bos_eos_tag=bool(include_bos_eos_tag),
    )
    return scores, paths


@rule(F.grid_sample)
def _grid_sample(b: Builder, x: Value, grid: Value, name: Any, **settings: Any) -> Value:
    return b.op("grid_sample", x, grid, **settings)


def _uses_statistics(training: bool, use_global_stats: bool | None, **_: Any) -> bool:
    return not training if use_global_stats is None else use_global_stats


@rule(F.batch_norm, when=_uses_statistics)
def _batch_norm(b: Builder, x: Value, data_format: str, **given: Any) -> Value:
    operands = [given[name] for name in ("running_mean", "running_var", "weight", "bias")]
    statistic = operands[0].spec
    return b.op(
        "batch_norm",
        x,
        *operands,
        internals=[statistic, statistic, Spec((OPEN,), uint8)],
        is_test=True,
        momentum=float(given["momentum"]),
        epsilon=float(given["epsilon"]),
        data_format="NHWC" if x.ndim > 2 and data_format.endswith("C") else "NCHW",
        use_global_stats=True,
        trainable_statistics=False,
    )[0]


@rule(F.layer_norm, when=lambda epsilon, **_: epsilon <= 1e-3)  # Paddle's limit.
def _layer_norm(b: Builder, x: Value, normalized_shape: Any, epsilon: float, **given: Any) -> Value:
    first = x.ndim - len(listed(normalized_shape))
    affine = given["weight"], given["bias"]
    flat = [
        b.reshape(each, [math.prod(each.shape)]) if each and each.ndim != 1 else each
        for each in affine
    ]
    statistics = [Spec(x.shape[:first], float32 if x.dtype._narrow else x.dtype)] * 2
    settings = {"epsilon": float(epsilon), "begin_norm_axis": first}
    return b.op("layer_norm", x, *flat, internals=statistics, **settings)


@rule(F.dropout, when=lambda training, axis, p, **_: not training and axis is None and p)
def _dropout(b: Builder, x: Value, p: float, mode: str, **_: Any) -> Value:
    """It stays in the program for whoever trains that."""
    mode = "downgrade_in_infer" if mode == "downscale_in_infer" else mode
    settings = {"is_test": True, "mode": mode, "seed": 0, "fix_seed": False}
    return b.op(
        "dropout", x, None, b.setting(p, float32), internals=[Spec(x.shape, uint8)], **settings
    )


@rule(RNNBase.forward, when=lambda self, **_: not self.proj_size)
def _recurrent(
    b: Builder, self: Any, inputs: Value, initial_states: Any, sequence_length: Value | None
) -> Any:
    def turned(x: Value) -> Value:
        return x if self.time_major else b.op("transpose", x, perm=[1, 0, 2])

    x, cells = turned(inputs), [cell for layer in self for cell in layer.children()]
    shape = (len(cells), x.shape[1], self.hidden_size)
    zeros = [expanded(b, b.scalar(0, x.dtype), shape) for _ in range(self.state_components)]
    states = b.combined(zeros if initial_states is None else listed(initial_states))
    weights = [
        state.backend.value(getattr(cell, f"{kind}_{side}"))  # type: ignore[attr-defined]
        for kind in ("weight", "bias")
        for cell in cells
        for side in ("ih", "hh")
    ]
    lengths = sequence_length and b.cast(sequence_length, int32)
    outputs, _, finals = b.op(
        *("rnn", x, states, b.combined(weights), lengths, b.scalar(0, uint8)),
        internals=[Spec((), x.dtype)],
        dropout_prob=float(self.dropout),
        is_bidirec=self.num_directions == 2,
        input_size=self.input_size,
        hidden_size=self.hidden_size,
        num_layers=self.num_layers,
        mode=next(mode for mode, kind in CELL_MODES.items() if kind == cells[0]._kind),
        seed=0,
        is_test=True,
    )
    last = b.unpacked(finals)
    return turned(outputs), last[0] if len(last) == 1 else tuple(last)


def _has_affine_images(x: Tensor, weight: Any, bias: Any, data_format: str, **_: Any) -> bool:
    fits = all(each.ndim == 1 and each.dtype is x.dtype for each in (weight, bias))
    return fits and x.ndim == 4 and not x.dtype._narrow and data_format == "NCHW"


@rule(F.group_norm, when=_has_affine_images)
def _group_norm(b: Builder, x: Value, num_groups: int, epsilon: float, **given: Any) -> Value:
    return b.op(
        *("group_norm", x, given["weight"], given["bias"]),
        gives=x.spec,
        internals=[Spec((x.shape[0], num_groups), x.dtype)] * 2,
        epsilon=double(epsilon),
        groups=int(num_groups),
        data_format="NCHW",
    )


def _uses_own_statistics(running_mean: Any, running_var: Any, eps: float, **given: Any) -> bool:
    is_alone = running_mean is running_var is None and given["use_input_stats"]
    return is_alone and _has_affine_images(**given)


@rule(F.instance_norm, when=_uses_own_statistics)
def _instance_norm(b: Builder, x: Value, weight: Value, bias: Value, eps: float, **_: Any) -> Value:
    hidden = [Spec((OPEN,), x.dtype)] * 2
    return b.op(
        "instance_norm", x, weight, bias, gives=x.spec, internals=hidden, epsilon=float(eps)
    )


@rule(F.relu6, when=lambda x, **_: x.dtype._kind == "float")
def _relu6(b: Builder, x: Value, **_: Any) -> Value:
    return b.op("relu6", x, gives=x.spec)


@rule(F.pixel_shuffle, when=lambda data_format, **_: data_format == "NCHW")
def _pixel_shuffle(b: Builder, x: Value, upscale_factor: int, **_: Any) -> Value:
    return b.op("pixel_shuffle", x, upscale_factor=int(upscale_factor), data_format="NCHW")


def _blocks(name: str, b: Builder, x: Value, paddings: Any, **given: Any) -> Value:
    pads = as_ints(name, paddings)
    sizes = {key: per_axis(name, key, each, 2) for key, each in given.items()}
    return b.op(name, x, **sizes, paddings=pads * (4 // len(pads)))


@rule(F.unfold)
def _unfold(b: Builder, name: Any, **given: Any) -> Value:
    return _blocks("unfold", b, **given)


@rule(F.fold)
def _fold(b: Builder, name: Any, **given: Any) -> Value:
    return _blocks("fold", b, **given)


@rule(F.gather_tree)
def _gather_tree(b: Builder, ids: Value, parents: Value) -> Value:
    return b.op("gather_tree", ids, b.cast(parents, ids.dtype), gives=ids.spec)
