"""Lowerings of the primitives that view, pick, join and replace elements."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from ..._core.dims import Dim, is_open, same_shape, surely
from ..._core.dtypes import DType, float32, float64, int32, int64
from ..._core.pending import Looks
from ..._core.shapes import Shape, Spec
from ..._core.spans import RANGES, Span, is_all, length
from ..._primitives.strided import are_pairs
from .builder import Builder, Value, int64s
from .errors import NoCounterpart
from .primitives import LOWERINGS, expanded, iota, lowers, together

END = 2**31 - 1  # As the end of a slice.
_PADDED = (float32, float64, int32, int64)


def _without(shape: Shape, axes: Sequence[int]) -> list[Any]:
    return [size for axis, size in enumerate(shape) if axis not in axes]


def _extra_ones(longer: Shape, shorter: Shape) -> list[int] | None:
    """The axes of size 1 without which `longer` is `shorter`."""
    extra, rest = [], list(shorter)
    for axis, size in enumerate(longer):
        if rest and surely(size == rest[0]):
            del rest[0]
        elif type(size) is int and size == 1:
            extra.append(axis)
        else:
            return None
    return None if rest else extra


@lowers("reshape")
def _reshape(b: Builder, x: Value, *, shape: Shape) -> Value:
    """Where it can, it is an operator that needs no sizes."""
    if same_shape(shape, x.shape):
        return x
    spec, merged = Spec(shape, x.dtype), x.ndim - len(shape) + 1
    if axes := _extra_ones(shape, x.shape):
        return b.op("unsqueeze", x, b.ints(axes), gives=spec)
    if axes := _extra_ones(x.shape, shape):
        return b.op("squeeze", x, b.ints(axes), gives=spec)
    for start in range(len(shape)) if merged > 1 else ():
        stop = start + merged
        if same_shape(shape, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])):
            return b.op("flatten", x, gives=spec, start_axis=start, stop_axis=stop - 1)
    return b.reshape(x, shape)


@lowers("transpose")
def _transpose(b: Builder, x: Value, *, axes: Shape) -> Value:
    return x if list(axes) == sorted(axes) else b.op("transpose", x, perm=axes)


def _ends(part: Any, size: Any) -> tuple[Any, Any, int]:
    """The start, the stop and the step of a slice that takes `part`."""
    first, last = (0, END) if part.step > 0 else (END, -END)
    if type(part) is Span and part.written is not None:
        start, stop = part.written
        return first if start is None else start, last if stop is None else stop, part.step
    if part.step > 0:
        return part.start, END if surely(part.stop >= size) else part.stop, part.step
    if surely(length(part) == 0):
        return 0, 0, 1
    start = part.start if surely(part.start >= 0) else part.start - size
    stop = (
        part.stop if surely(part.stop >= 0) else -END if surely(part.stop < 0) else part.stop - size
    )
    return start, stop, part.step


def _bounds(x: Value, region: Sequence[Any]) -> tuple[list[int], list[int], list[Any]]:
    """The axes that `region` cuts, those that it drops, and the starts, stops and steps."""
    bounds, dropped = {}, []
    for axis, (part, size) in enumerate(zip(region, x.shape)):
        if type(part) not in RANGES:
            index = part - size if type(part) is Dim and type(part - size) is int else part
            bounds[axis] = index, END if type(index) is int and index == -1 else index + 1, 1
            dropped.append(axis)
        elif not is_all(part, size):
            bounds[axis] = _ends(part, size)
    return list(bounds), dropped, list(zip(*bounds.values()))


@lowers("slice")
def sliced(b: Builder, x: Value, *, region: Sequence[Any]) -> Value:
    turned = [
        axis
        for axis, (part, size) in enumerate(zip(region, x.shape))
        if type(part) in RANGES and part.step == -1 and surely(length(part) == size)
    ]
    if turned:
        rest = [Span(0, x.shape[a], 1) if a in turned else part for a, part in enumerate(region)]
        return sliced(b, b.op("flip", x, axis=turned), region=rest)
    axes, dropped, columns = _bounds(x, region)
    if not axes:
        return x
    sizes = [length(part) if type(part) in RANGES else 1 for part in region]
    shape = (*sizes, *x.shape[len(region) :])
    spec, (starts, stops, steps) = Spec(tuple(_without(shape, dropped)), x.dtype), columns
    if {*steps} == {1}:
        flags, settings = int64s([-1] * len(axes)), {"decrease_axis": int64s(dropped)}
        ends = b.ints(starts), b.ints(stops)
        return b.op("slice", x, *ends, gives=spec, axes=int64s(axes), infer_flags=flags, **settings)
    result = b.op("strided_slice", x, *map(b.ints, columns), gives=Spec(shape, x.dtype), axes=axes)
    return b.op("squeeze", result, b.ints(dropped), gives=spec) if dropped else result


def _assigned(b: Builder, x: Value, value: Value, region: Sequence[Any]) -> Value:
    axes, dropped, columns = _bounds(x, region)
    if not axes:
        return value
    value = b.scope.made.get(("number in", value.id), value)
    for axis in range(value.ndim):  # Paddle takes no empty value, but it broadcasts a size of 1.
        own = [each for each in range(x.ndim) if each not in dropped][axis]
        if own in axes and not surely((size := value.shape[axis]) > 0):
            shape = [*value.shape[:axis], (size == 0) + 0, *value.shape[axis + 1 :]]
            value = _concat(b, value, expanded(b, b.scalar(0, x.dtype), shape), axis=axis)
    settings: Any = {"axes": int64s(axes), "decrease_axes": int64s(dropped), "none_axes": []}
    return b.op("set_value_with_tensor", x, value, *map(b.ints, columns), gives=x.spec, **settings)


def _surrounded(b: Builder, x: Value, starts: Sequence[Any], shape: Shape) -> Value:
    """`x` at `starts`, among zeros."""
    starts = [*starts, *[0] * (x.ndim - len(starts))]
    pairs = [(start, size - start - own) for start, size, own in zip(starts, shape, x.shape)]
    if not is_open(pairs) and x.dtype in _PADDED and 0 < x.ndim <= 6:
        margins = [*sum(pairs, ())]
        return b.op("pad", x, b.setting(0, x.dtype), gives=Spec(shape, x.dtype), paddings=margins)
    for axis, pair in enumerate(pairs):
        before, after = (
            [expanded(b, b.scalar(0, x.dtype), (*shape[:axis], count, *x.shape[axis + 1 :]))]
            * (not surely(count == 0))
            for count in pair
        )
        x = _concat(b, *before, x, *after, axis=axis)
    return x


@lowers("embed")
def _embed(b: Builder, *values: Value, shape: Shape, regions: Sequence[Any]) -> Value:
    x, is_block = values[0], all(type(part) in RANGES and part.step == 1 for part in regions[0])
    if len(values) == 1 and is_block:
        return _surrounded(b, x, [part.start for part in regions[0]], shape)
    zeros = expanded(b, b.scalar(0, x.dtype), shape)
    layers = [_assigned(b, zeros, value, region) for value, region in zip(values, regions)]
    return functools.reduce(functools.partial(b.op, "add"), layers)


def _looked(b: Builder, x: Value, looks: Looks) -> Value:
    for primitive, settings in looks:
        first, spec = b.new_id(None), primitive.infer(x.spec, **dict(settings))
        x = b.refined(LOWERINGS[primitive.name](b, x, **dict(settings)), spec, first)
    return x


@lowers("put")
def _put(b: Builder, whole: Value, part: Value, *, looks: Looks) -> Value:
    for depth, (primitive, settings) in reversed(list(enumerate(looks))):
        outer, params, first = _looked(b, whole, looks[:depth]), dict(settings), b.new_id(None)
        if primitive.name == "slice":
            part = _assigned(b, outer, part, params["region"])
        elif primitive.name == "reshape":
            part = _reshape(b, part, shape=outer.shape)
        elif primitive.name == "transpose":
            part = _transpose(b, part, axes=tuple(map(params["axes"].index, range(outer.ndim))))
        elif primitive.name == "reinterpret":
            part = _reinterpret(b, part, dtype=outer.dtype)
        else:
            count = math.prod(outer.shape)
            places = _looked(b, b.reshape(iota(b, size=count), outer.shape), looks[depth:][:1])
            flat = _scatter(b, b.reshape(outer, [count]), part, places, add=False)
            part = b.reshape(flat, outer.shape)
        part = b.refined(part, outer.spec, first)
    return part


@lowers("reinterpret")
def _reinterpret(b: Builder, x: Value, *, dtype: DType) -> Value:
    if not are_pairs(x.dtype, dtype):
        raise NoCounterpart("it reads a tensor's bits as another dtype")
    *front, last = x.shape
    if dtype._kind == "complex":
        return b.op("as_complex", b.reshape(x, [*front, last // 2, 2]))
    return _reshape(b, b.op("as_real", x), shape=(*front, last * 2))


@lowers("diagonal")
def _diagonal(b: Builder, x: Value) -> Value:
    return b.op("diagonal", x, offset=0, axis1=x.ndim - 2, axis2=x.ndim - 1)


@lowers("concat")
def _concat(b: Builder, *parts: Value, axis: int) -> Value:
    if len(parts) == 1:
        return parts[0]
    return b.op("concat", b.combined(parts), b.setting(axis, int32))


def _indices(b: Builder, indices: Sequence[Value]) -> Value:
    return b.combined(together(b, *(b.cast(each, int64) for each in indices)))


@lowers("gather")
def _gather(b: Builder, x: Value, *indices: Value) -> Value:
    return b.op("gather_nd", x, b.op("stack", _indices(b, indices), axis=-1))


@lowers("windows")
def _windows(b: Builder, x: Value, *, start: Any, shape: Shape, steps: Shape) -> Value:
    positions = b.ints([start])
    for axis, (size, step) in enumerate(zip(shape, steps)):
        offsets = b.op("multiply", iota(b, size=size), b.ints([step]))
        later = b.ints(range(1, len(shape) - axis + 1))
        positions = b.op("add", positions, b.op("unsqueeze", offsets, later))
    return b.op("gather_nd", x, positions)


@lowers("scatter")
def _scatter(b: Builder, x: Value, values: Value, *indices: Value, add: bool) -> Value:
    return b.op("index_put", x, _indices(b, indices), values, gives=x.spec, accumulate=add)


@lowers("scatter_fold")
def _scatter_fold(
    b: Builder, x: Value, values: Value, *picks: Value, how: str, axis: int, include_self: bool
) -> Value:
    values, *indices = together(b, values, *picks)
    settings: Any = {"axis": axis, "reduce": how, "include_self": include_self}
    return b.op("put_along_axis", x, b.cast(indices[axis], int64), values, gives=x.spec, **settings)
