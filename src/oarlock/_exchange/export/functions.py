"""Rules for functions of the API whose primitives would not hold for every size.

A rule takes a builder and the function's own arguments, with values for tensors and for numbers
that vary. Some rules take only the calls that a condition accepts.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ..._core.dtypes import float32, int32, uint8
from ..._core.shapes import Spec
from ..._core.tensor import Tensor
from ..._ops import indexing
from ..._ops import public as ops
from ..._ops.arguments import Function
from ..._primitives.convolution import Geometry
from ...nn import functional as F
from ...nn._rnn import RNNBase
from ...nn.functional._geometry import as_pads, is_named, per_axis
from ..operators.networks import CELL_MODES
from .builder import OPEN, Builder, NoCounterpart, Value, double, int64s
from .primitives import END, assigned, convolved, sliced, with_bias, with_two_axes

RULES: dict[Any, tuple[Callable[..., Any], Callable[..., Any]]] = {}  # And their conditions.


def arguments_of(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


def has_rule(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    try:
        return function in RULES and bool(
            RULES[function][1](**arguments_of(function, args, kwargs))
        )
    except (TypeError, AttributeError):  # Another spelling. Its primitives are heard then.
        return False


def _rule(*functions: Any, when: Any = lambda **_: True) -> Callable[[Function], Function]:
    def register(rule: Function) -> Function:
        RULES.update(dict.fromkeys(map(inspect.unwrap, functions), (rule, when)))
        return rule

    return register


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _numbers(b: Builder, value: Any) -> list[Any]:
    """Integers, and values of one element, from any nest of them and of vectors."""
    found = []
    for each in _listed(value):
        is_vector = isinstance(each, Value) and each.ndim and each.shape != (1,)
        found += [b.item(each, i) for i in range(each.shape[0])] if is_vector else [each]
    return found


def _is_index(part: Any) -> bool:
    if isinstance(part, Tensor):
        return part.ndim == 0 and part.dtype._kind == "int"
    return isinstance(part, int) and not isinstance(part, bool)


def _is_basic(index: Any) -> bool:
    parts = index if type(index) is tuple else [index]
    return all(
        part is None or part is ... or _is_index(part) or isinstance(part, slice) for part in parts
    )


def _parsed(x: Value, index: Any) -> tuple[dict[int, Any], list[int]]:
    """The index or slice of each axis, and where the result has new axes."""
    parts = list(index) if type(index) is tuple else [index]
    count = x.ndim - sum(part is not None and part is not ... for part in parts)
    by_axis, new, axis, made = {}, [], 0, 0
    for part in parts:
        if part is None:
            new.append(made)
        elif isinstance(part, slice) and (part.start, part.stop, part.step) != (None,) * 3:
            step = 1 if part.step is None else part.step
            if isinstance(step, Value):
                raise NoCounterpart("the step of its slice varies")
            start, stop = (0, END) if step > 0 else (END, -END)
            start = start if part.start is None else part.start
            by_axis[axis] = slice(start, stop if part.stop is None else part.stop, step)
        elif part is not ... and not isinstance(part, slice):
            by_axis[axis] = part
            made -= 1
        axis += count if part is ... else part is not None
        made += count if part is ... else 1
    return by_axis, new


@_rule(indexing._get, when=lambda **given: _is_basic([*given.values()][1]))
def _get_item(b: Builder, **given: Any) -> Value:
    x, index = given.values()
    parts, new = _parsed(x, index)
    result = sliced(b, x, parts)
    return b.op("unsqueeze", result, b.ints(new)) if new else result


def _is_plain_assignment(**given: Any) -> bool:
    _, index, value, adds = given.values()
    parts = index if type(index) is tuple else [index]
    is_simple = isinstance(value, (Tensor, int, float)) and all(part is not None for part in parts)
    return is_simple and not adds and _is_basic(index)


@_rule(indexing.set_item, when=_is_plain_assignment)
def _set_item(b: Builder, **given: Any) -> Value:
    x, index, value, *_ = given.values()
    return assigned(b, x, b.scalar(value, x.dtype), _parsed(x, index)[0] or {0: slice(0, END, 1)})


@_rule(ops.slice, ops.strided_slice)
def _slice(
    b: Builder, axes: Any, starts: Any, ends: Any, strides: Any = None, **rest: Any
) -> Value:
    x = rest.get("input") or rest["x"]
    bounds = (_numbers(b, each) for each in (starts, ends, strides or [1] * len(axes)))
    return sliced(b, x, {axis % x.ndim: slice(*ends) for axis, *ends in zip(axes, *bounds)})


@_rule(ops.shape)
def _shape(b: Builder, input: Value) -> Value:
    return b.op("shape64", input)


@_rule(ops.numel)
def _numel(b: Builder, x: Value, **_: Any) -> Value:
    return b.op("numel", x)


@_rule(ops.index_select, ops.gather, when=lambda index, out, **_: index.ndim == 1 and out is None)
def _index_select(b: Builder, x: Value, index: Value, axis: Any, **_: Any) -> Value:
    return b.op("gather", x, index, b.cast(b.ints([axis or 0]), int32))


@_rule(ops.reshape)
def _reshape(b: Builder, x: Value, shape: Any, **_: Any) -> Value:
    return b.reshape(x, _numbers(b, shape))


@_rule(ops.topk, when=lambda out=None, **_: out is None)
def _topk(b: Builder, x: Value, k: Any, axis: int | None, largest: bool, **_: Any) -> list[Value]:
    count, along = b.cast(b.ints([k]), int32), -1 if axis is None else axis
    return b.op("topk", x, count, axis=along, largest=bool(largest), sorted=True)


def _channels_first(b: Builder, function: Any, x: Value, data_format: str | None) -> Value:
    if not (data_format or "").upper().endswith("C") or x.ndim < 3:
        return function(x)
    result = function(b.op("transpose", x, perm=[0, x.ndim - 1, *range(1, x.ndim - 1)]))
    return b.op("transpose", result, perm=[0, *range(2, x.ndim), 1])


@_rule(F.conv1d, F.conv2d, F.conv3d, when=lambda padding, **_: is_named(padding, "SAME"))
def _same_conv(
    b: Builder, x: Value, weight: Value, bias: Any, stride: Any, groups: int, **rest: Any
) -> Value:
    axes = x.ndim - 2
    geometry = Geometry(
        per_axis("conv", "stride", stride, axes), ((0, 0),) * axes, (1,) * axes, groups
    )

    def convolve(x: Value) -> Value:
        result = convolved(b, "conv{}d", x, weight, geometry, padding_algorithm="SAME")
        return with_bias(b, result, bias)

    return _channels_first(b, convolve, x, rest["data_format"])


def _pool(kind: str, b: Builder, x: Value, data_format: str | None = None, **given: Any) -> Value:
    axes, extra = x.ndim - 2, [1] * (x.ndim == 3)
    is_adaptive, padding = "output_size" in given, given.get("padding", 0)

    def pool(x: Value) -> Value:
        strides: Sequence[int] = (1,) * axes
        if is_adaptive:
            sizes = _listed(given["output_size"])
            sizes = sizes * (axes // len(sizes))
            window = [b.size(x, i - axes) if n is None else n for i, n in enumerate(sizes)]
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
        if is_adaptive and kind == "max":  # For a maximum, `pool2d` ignores `adaptive`.
            if any(isinstance(size, Value) for size in window):
                raise NoCounterpart("the size of its result varies")
            return b.op(
                f"max_pool{x.ndim - 2}d_with_index",
                x,
                kernel_size=[*extra, *window],
                strides=[1] * (x.ndim - 2),
                paddings=[0] * (x.ndim - 2),
                global_pooling=False,
                adaptive=True,
                ceil_mode=False,
            )[0]
        if axes == 3:
            return b.op("pool3d", x, kernel_size=int64s(window), **attributes)  # type: ignore[arg-type]
        return b.op("pool2d", x, b.ints([*extra, *window]), **attributes)

    return _channels_first(b, lambda x: with_two_axes(b, pool, x), x, data_format)


def _is_plain_pool(return_mask: bool = False, divisor_override: Any = None, **_: Any) -> bool:
    return not return_mask and divisor_override is None


for _kind in ("avg", "max"):
    _pools = (f"{prefix}{_kind}_pool{axes}d" for prefix in ("", "adaptive_") for axes in (1, 2, 3))
    _rule(*(getattr(F, n) for n in _pools), when=_is_plain_pool)(functools.partial(_pool, _kind))


def _is_plain_resizing(antialias: bool, recompute_scale_factor: Any, **_: Any) -> bool:
    return not (antialias or recompute_scale_factor)


@_rule(F.interpolate, when=_is_plain_resizing)
def _interpolate(
    b: Builder, x: Value, size: Any, scale_factor: Any, mode: str, data_format: Any, **rest: Any
) -> Value:
    axes, mode = x.ndim - 2, mode.lower()
    given = _numbers(b, scale_factor if size is None else size)
    given *= axes // len(given)
    if (size is None and any(isinstance(n, Value) for n in given)) or (mode == "area" and not size):
        raise NoCounterpart("this kind of scale_factor has no counterpart")
    if mode == "area":
        return _pool("avg", b, x, data_format, output_size=given)

    def resize(x: Value) -> Value:
        numbers = [1] * (x.ndim - 2 - axes) + given
        is_fixed = size is not None and not any(isinstance(n, Value) for n in numbers)
        sizes = b.cast(b.ints(numbers), int32) if size is not None and not is_fixed else None
        fixed = [-1, -1, -1, *map(int, numbers if is_fixed else ())][-3:]
        return b.op(
            *(f"{mode}_interp", x, sizes, None, None),
            data_format="NCHW",
            **dict(zip(("out_d", "out_h", "out_w"), fixed)),  # type: ignore[arg-type]
            scale=list(map(double, numbers)) if size is None else [],
            interp_method=mode,
            align_corners=bool(rest["align_corners"]),
            align_mode=int(rest["align_mode"]),
        )

    widened = functools.partial(with_two_axes, b, resize) if mode == "nearest" else resize
    return _channels_first(b, widened, x, data_format)


def _pads_positions(x: Tensor, pad: Any, **_: Any) -> bool:
    return 3 <= x.ndim <= 5 and len(pad) == 2 * (x.ndim - 2)


@_rule(F.pad, when=_pads_positions)
def _pad(
    b: Builder, x: Value, pad: Any, mode: str, value: Any, data_format: Any, **_: Any
) -> Value:
    def padded(x: Value) -> Value:
        added, amounts = list(range(2, 7 - x.ndim)), _numbers(b, pad)
        x = b.op("unsqueeze", x, b.ints(added)) if added else x
        settings = {"mode": mode, "pad_value": double(value), "data_format": "NCDHW"}
        x = b.op("pad3d", x, b.ints([*amounts, 0, 0, 0, 0][:6]), **settings)
        return b.op("squeeze", x, b.ints(added)) if added else x

    return _channels_first(b, padded, x, data_format)


@_rule(F.grid_sample)
def _grid_sample(b: Builder, x: Value, grid: Value, name: Any, **settings: Any) -> Value:
    return b.op("grid_sample", x, grid, **settings)


def _uses_statistics(training: bool, use_global_stats: bool | None, **_: Any) -> bool:
    return not training if use_global_stats is None else use_global_stats


@_rule(F.batch_norm, when=_uses_statistics)
def _batch_norm(b: Builder, x: Value, data_format: str, **given: Any) -> Value:
    operands = [given[name] for name in ("running_mean", "running_var", "weight", "bias")]
    statistic = b.types[operands[0].id]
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


@_rule(F.layer_norm, when=lambda epsilon, **_: epsilon <= 1e-3)  # Paddle's limit.
def _layer_norm(b: Builder, x: Value, normalized_shape: Any, epsilon: float, **given: Any) -> Value:
    first = x.ndim - len(_listed(normalized_shape))
    affine = given["weight"], given["bias"]
    flat = [b.reshape(each, [-1]) if each and each.ndim != 1 else each for each in affine]
    statistics = [Spec(x.shape[:first], float32 if x.dtype._narrow else x.dtype)] * 2
    settings = {"epsilon": float(epsilon), "begin_norm_axis": first}
    return b.op("layer_norm", x, *flat, internals=statistics, **settings)


@_rule(F.dropout, when=lambda training, axis, p, **_: not training and axis is None and p)
def _dropout(b: Builder, x: Value, p: float, mode: str, **_: Any) -> Value:
    """It stays in the program for whoever trains that."""
    mode = "downgrade_in_infer" if mode == "downscale_in_infer" else mode
    settings = {"is_test": True, "mode": mode, "seed": 0, "fix_seed": False}
    return b.op("dropout", x, None, b.setting(p), internals=[Spec(x.shape, uint8)], **settings)


@_rule(RNNBase.forward, when=lambda self, **_: not self.proj_size)
def _recurrent(
    b: Builder, self: Any, inputs: Value, initial_states: Any, sequence_length: Value | None
) -> list[Value]:
    def turned(x: Value) -> Value:
        return x if self.time_major else b.op("transpose", x, perm=[1, 0, 2])

    x, cells = turned(inputs), [cell for layer in self for cell in layer.children()]
    shape = b.ints([len(cells), b.size(x, 1), self.hidden_size])
    zeros = [b.op("expand", b.scalar(0, x.dtype), shape) for _ in range(self.state_components)]
    states = b.op("combine", *(zeros if initial_states is None else _listed(initial_states)))
    weights = [
        b.outside(getattr(cell, f"{kind}_{side}")._data)
        for kind in ("weight", "bias")
        for cell in cells
        for side in ("ih", "hh")
    ]
    lengths = sequence_length and b.cast(sequence_length, int32)
    outputs, _, finals = b.op(
        *("rnn", x, states, b.op("combine", *weights), lengths, b.scalar(0, uint8)),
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
    return [turned(outputs), *b.op("unpack", finals)]
