"""Our primitives as Paddle's operators. A setting that differs between samples is `Varying`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..._core.dtypes import DType, int32, int64
from ..._formats.programs import Tagged
from ..._ops.arguments import Function
from ..._primitives.convolution import Geometry
from .builder import PLACE, Builder, NoCounterpart, Value, dtype_attribute, int64s
from .sizes import Known, Varying, sizes_of, worked_out

END = 2**31 - 1  # As the end of a slice.

_SAME_NAME = """abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or
    bitwise_xor ceil cos cosh divide equal erf erfinv exp expm1 floor floor_divide greater_equal
    greater_than hardswish less_equal less_than lgamma log log1p maximum minimum multiply nonzero
    not_equal relu remainder rsqrt sigmoid sign silu sin sinh sqrt subtract tan tanh trunc"""


class Site:
    """Where one event is written, with the numbers that are known there."""

    def __init__(self, builder: Builder, operands: Sequence[Value], known: Sequence[Known]) -> None:
        self.b, self.op = builder, builder.op
        self._known = [*sizes_of(builder, operands), *known]

    def size(self, size: Varying | int) -> Value | int:
        return worked_out(self.b, size, self._known)

    def expanded(self, x: Value, shape: Sequence[Varying | int]) -> Value:
        own = [None] * (len(shape) - x.ndim) + [x.sizes(axis) for axis in range(x.ndim)]
        kept = [have == _samples(self.b, size) for have, size in zip(own, shape)]
        if all(kept):
            return x
        sizes = [-1 if same else self.size(size) for same, size in zip(kept, shape)]
        return self.op("expand", x, self.b.ints(sizes))

    def together(self, *values: Value) -> list[Value]:
        """`values`, broadcast to one shape."""
        rank = max(x.ndim for x in values)
        columns = [[x.sizes(a) for x in values if x.ndim >= -a] for a in range(-rank, 0)]
        shape = [merged([max(sizes) for sizes in zip(*column)]) for column in columns]
        return [self.expanded(x, shape) for x in values]


def merged(samples: Sequence[Any]) -> Any:
    return samples[0] if all(each == samples[0] for each in samples) else Varying(tuple(samples))


def _samples(builder: Builder, size: Varying | int) -> tuple[int, ...]:
    return size.samples if isinstance(size, Varying) else (size,) * builder.count


def number_in(x: Value) -> float:
    if x.constant is None or x.constant.size != 1:
        raise NoCounterpart("a setting of it is a tensor")
    return float(x.constant.item())


LOWERINGS: dict[str, Callable[..., Any]] = {}


def _lowers(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


def _plainly(name: str, site: Site, *operands: Value) -> Value:
    return site.op(name, *operands)


def _reduce(name: str, site: Site, x: Value, *, axes: Sequence[int]) -> Value:
    extra = {"sum": {"dtype": dtype_attribute(x.dtype)}, "prod": {"reduce_all": False}}.get(
        name, {}
    )
    if not axes:
        return x
    wide = site.b.cast(x, int32) if x.dtype._kind == "bool" and name != "sum" else x
    return site.b.cast(site.op(name, wide, site.b.ints(axes), **extra, keepdim=True), x.dtype)  # type: ignore[arg-type]


def _position(name: str, site: Site, x: Value, *, axis: int) -> Value:
    along, kind = site.b.setting(axis, "int64"), dtype_attribute(int64)
    return site.op(name, x, along, keepdims=True, flatten=False, dtype=kind)


def _sorted(which: int, site: Site, x: Value, *, axis: int, descending: bool = False) -> Value:
    return site.op("argsort", x, axis=axis, descending=descending, stable=True)[which]


LOWERINGS.update({name: functools.partial(_plainly, name) for name in _SAME_NAME.split()})
LOWERINGS.update({name: functools.partial(_reduce, name) for name in ("max", "min", "prod", "sum")})
LOWERINGS.update({name: functools.partial(_position, name) for name in ("argmax", "argmin")})
LOWERINGS.update(
    argsort=functools.partial(_sorted, 1),
    assign=lambda site, target, value: site.together(target, value)[1],
    bounded=lambda site, x, **_: x,
    cast=lambda site, x, *, dtype: site.b.cast(x, dtype),
    copy=lambda site, x: x,
    cumprod=lambda site, x, *, axis: site.op(
        "cumprod", x, dim=axis, exclusive=False, reverse=False
    ),
    cumsum=lambda site, x, *, axis: site.op(
        "cumsum", x, site.b.setting(axis, "int32"), flatten=False, exclusive=False, reverse=False
    ),
    embedding=lambda site, table, ids, *, sparse: site.op(
        "embedding", ids, table, padding_idx=Tagged("0.a_i64", -1), sparse=False
    ),
    expect_zero=lambda site, x, **_: x,
    gelu=lambda site, x, *, approximate: site.op("gelu", x, approximate=approximate),
    hardsigmoid=lambda site, x, slope, offset: site.op(
        "hardsigmoid", x, slope=number_in(slope), offset=number_in(offset)
    ),
    negative=lambda site, x: site.op("multiply", x, site.b.scalar(-1, x.dtype)),
    pow=functools.partial(_plainly, "elementwise_pow"),
    round=lambda site, x: site.op("round", x, decimals=0),
    softmax=lambda site, x, *, axis, logarithm: site.op(
        "log_" * logarithm + "softmax", x, axis=axis
    ),
    sort=functools.partial(_sorted, 0),
    transpose=lambda site, x, *, axes: site.op("transpose", x, perm=axes) if x.ndim > 1 else x,
    where=lambda site, *operands: site.op("where", *site.together(*operands)),
)


@_lowers("clip", "saturate")
def _clip(site: Site, x: Value, low: Value, high: Value) -> Value:
    if any(each.constant is None or each.ndim for each in (low, high)) or x.dtype._kind != "float":
        return site.op("minimum", site.op("maximum", x, low), high)
    limits = (site.b.setting(number_in(each), x.dtype._label) for each in (low, high))
    return site.op("clip", x, *limits)


@_lowers("polygamma")
def _polygamma(site: Site, x: Value, **settings: Any) -> Value:
    if any(settings.values()):
        raise NoCounterpart("polygamma has no counterpart")
    return site.op("digamma", x)


@_lowers("broadcast")
def _broadcast(site: Site, x: Value, *, shape: Sequence[Varying | int]) -> Value:
    return site.expanded(x, shape)


@_lowers("reshape")
def _reshape(site: Site, x: Value, *, shape: Sequence[Varying | int]) -> Value:
    """Where it can, a size is left to the operator: 0 keeps one, and -1 is what remains."""
    sizes = [_samples(site.b, size) for size in shape]
    if sizes == [x.sizes(axis) for axis in range(x.ndim)]:
        return x
    kept = [axis < x.ndim and size == x.sizes(axis) for axis, size in enumerate(sizes)]
    unknown = [a for a, size in enumerate(shape) if isinstance(size, Varying) and not kept[a]]
    wanted = [
        0 if same else -1 if [axis] == unknown[-1:] else site.size(size)
        for axis, (same, size) in enumerate(zip(kept, shape))
    ]
    return site.b.reshape(x, wanted)


def sliced(b: Builder, x: Value, parts: dict[int, Any]) -> Value:
    """`parts` has, by axis, an index or a slice, of integers or values."""
    axes, dropped, bounds = slice_operands(b, parts)
    if not axes:
        return x
    if all(part.step == 1 for part in parts.values() if isinstance(part, slice)):
        flags = int64s([-1] * len(axes))
        return b.op(
            "slice",
            x,
            *bounds[:2],
            axes=int64s(axes),
            infer_flags=flags,
            decrease_axis=int64s(dropped),
        )
    result = b.op("strided_slice", x, *bounds, axes=axes)
    return b.op("squeeze", result, b.ints(dropped)) if dropped else result


def slice_operands(b: Builder, parts: dict[int, Any]) -> tuple[list[int], list[int], list[Value]]:
    """The axes, those that an index drops, and the starts, ends and steps."""
    bounds = []
    for part in parts.values():
        if isinstance(part, slice):
            bounds.append((part.start, part.stop, part.step))
        elif isinstance(part, Value):
            is_last = b.arithmetic("equal", part, -1)
            ends = b.op("where", is_last, b.scalar(END), b.arithmetic("add", part, 1))
            bounds.append((part, ends, 1))
        else:
            bounds.append((part, part + 1 or END, 1))
    dropped = [axis for axis, part in parts.items() if not isinstance(part, slice)]
    return list(parts), dropped, [b.ints(column) for column in zip(*bounds)]


def _parts(site: Site, sizes: Sequence[tuple[int, ...]], region: Sequence[Any]) -> dict[int, Any]:
    parts: dict[int, Any] = {}
    for axis, (part, extent) in enumerate(zip(region, sizes)):
        samples: Any = _samples(site.b, part)
        if not isinstance(samples[0], range):
            parts[axis] = site.size(part)
        elif samples != tuple(map(range, extent)):
            step, stops = samples[0].step, tuple(each.stop for each in samples)
            start = site.size(merged([each.start for each in samples]))
            to_end = all(s >= n if step > 0 else s < 0 for s, n in zip(stops, extent))
            end = END * (1 if step > 0 else -1) if to_end else site.size(merged(stops))
            parts[axis] = slice(start, end, step)
    return parts


@_lowers("slice")
def _slice(site: Site, x: Value, *, region: Sequence[Any]) -> Value:
    return sliced(site.b, x, _parts(site, [x.sizes(axis) for axis in range(x.ndim)], region))


def assigned(b: Builder, x: Value, value: Value, parts: dict[int, Any]) -> Value:
    axes, dropped, bounds = slice_operands(b, parts)
    settings = {"axes": int64s(axes), "decrease_axes": int64s(dropped), "none_axes": []}
    return b.op("set_value_with_tensor", x, b.cast(value, x.dtype), *bounds, **settings)


@_lowers("embed")
def _embed(site: Site, *values: Value, shape: Sequence[Any], regions: Sequence[Any]) -> Value:
    zeros = site.expanded(site.b.scalar(0, values[0].dtype), shape)
    sizes, layers = [zeros.sizes(axis) for axis in range(zeros.ndim)], []
    for value, region in zip(values, regions):
        parts = _parts(site, sizes, region)
        layers.append(assigned(site.b, zeros, value, parts) if parts else value)
    return functools.reduce(functools.partial(site.op, "add"), layers)


@_lowers("concat")
def _concat(site: Site, *parts: Value, axis: int) -> Value:
    return site.op("concat", site.op("combine", *parts), site.b.setting(axis, "int32"))


@_lowers("iota")
def _iota(site: Site, *, size: Varying | int) -> Value:
    bounds = (site.b.ints([each]) for each in (0, site.size(size), 1))
    return site.op("arange", *bounds, dtype=dtype_attribute(int64), place=PLACE)


def _indices(site: Site, indices: Sequence[Value]) -> Value:
    return site.op("combine", *site.together(*(site.b.cast(each, int64) for each in indices)))


@_lowers("gather")
def _gather(site: Site, x: Value, *indices: Value) -> Value:
    return site.op("gather_nd", x, site.op("stack", _indices(site, indices), axis=-1))


@_lowers("windows")
def _windows(site: Site, x: Value, *, start: Any, shape: Sequence[Any], steps: Any) -> Value:
    positions = site.b.ints([site.size(start)])
    for axis, (size, step) in enumerate(zip(shape, steps)):
        offsets = site.op("multiply", _iota(site, size=size), site.b.ints([site.size(step)]))
        later = site.b.ints(range(1, len(shape) - axis + 1))
        positions = site.op("add", positions, site.op("unsqueeze", offsets, later))
    return site.op("gather_nd", x, positions)


@_lowers("scatter")
def _scatter(site: Site, x: Value, values: Value, *indices: Value, add: bool) -> Value:
    return site.op("index_put", x, _indices(site, indices), values, accumulate=add)


@_lowers("matmul")
def _matmul(site: Site, x: Value, y: Value, bias: Value | None = None, **transposes: Any) -> Value:
    product = site.op("matmul", x, y, **transposes)
    return product if bias is None else site.op("add", product, bias)


def with_two_axes(b: Builder, function: Callable[..., Value], *operands: Value) -> Value:
    """Paddle has no operators for one position axis, so a second, of size 1, goes before it."""
    if operands[0].ndim != 3:
        return function(*operands)
    widened = (b.op("unsqueeze", x, b.ints([2])) for x in operands)
    return b.op("squeeze", function(*widened), b.ints([2]))


def convolved(
    b: Builder, name: str, x: Value, weight: Value, geometry: Geometry, **more: Any
) -> Value:
    """`name` has `{}` for the number of position axes."""
    extra = int(x.ndim == 3)
    pads = [(0, 0)] * extra + list(geometry.padding)
    is_even = all(before == after for before, after in pads)
    attributes: dict[str, Any] = {
        "strides": [1] * extra + list(geometry.stride),
        "paddings": [each for pair in pads for each in pair[: 2 - is_even]],
        "padding_algorithm": "EXPLICIT",
        "dilations": [1] * extra + list(geometry.dilation),
        "groups": geometry.groups,
        "data_format": "NCDHW" if x.ndim == 5 else "NCHW",
    }
    name = name.format(max(x.ndim - 2, 2))
    sizes = [b.ints([])] * (name == "conv2d_transpose")
    attributes |= more | ({"output_size": []} if name == "conv3d_transpose" else {})
    if name == "conv2d" and 1 < geometry.groups == weight.shape[0] and weight.shape[1] == 1:
        name = "depthwise_conv2d"
    return with_two_axes(b, lambda *both: b.op(name, *both, *sizes, **attributes), x, weight)


def with_bias(b: Builder, x: Value, bias: Value | None) -> Value:
    return x if bias is None else b.op("add", x, b.reshape(bias, [1, -1, *[1] * (x.ndim - 2)]))


@_lowers("conv")
def _conv(
    site: Site, x: Value, weight: Value, bias: Value | None = None, *, geometry: Any
) -> Value:
    return with_bias(site.b, convolved(site.b, "conv{}d", x, weight, _fixed(geometry)), bias)


def _fixed(geometry: Any) -> Geometry:
    if isinstance(geometry, Varying):
        raise NoCounterpart("its padding depends on an open size")
    return geometry


@_lowers("conv_transpose")
def _conv_transpose(site: Site, x: Value, weight: Value, *, shape: Any, geometry: Any) -> Value:
    extras = [0] * (x.ndim == 3)
    for axis, (stride, pads, dilation) in enumerate(zip(*_fixed(geometry)[:3]), 2):
        reach = dilation * (weight.shape[axis] - 1) + 1 - sum(pads)
        pairs = zip(_samples(site.b, shape[axis]), x.sizes(axis))
        extras.append(_fixed(merged([size - (n - 1) * stride - reach for size, n in pairs])))  # type: ignore[arg-type]
    padding = extras if any(extras) else []
    return convolved(site.b, "conv{}d_transpose", x, weight, geometry, output_padding=padding)


def scalar_of(site: Site, samples: Sequence[Any], dtype: DType) -> Value:
    """A constant of one element that differs between the samples."""
    numbers = [int(each) if float(each).is_integer() else each for each in samples]
    return site.b.scalar(site.size(Varying(tuple(numbers))), dtype)
