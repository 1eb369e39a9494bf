"""Rules for making, shaping, indexing, reducing and multiplying tensors, and for lists of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from .._core.dtypes import as_dtype, bool_, int32, int64
from ._graph import END, RULES, Graph, Refused, Value, element_type, rule

_FEW = 1024  # Elements of a uniform tensor that are stored, rather than made when it runs.


@rule("full")
def _full(g: Graph, *, shape: list[int], value: float, dtype: str) -> Value:
    kind = as_dtype(dtype)
    number = g.constant(min(int(value), END) if kind is int64 else value, kind)
    if math.prod(shape) > _FEW:
        return g.Expand(number, shape)
    return g.constant(np.full(shape, number.array), kind)


@rule("stack")
def _stack(g: Graph, parts: list[Value], *, axis: int) -> Value:
    return g.Concat(*(g.Unsqueeze(x, [axis]) for x in parts), axis=axis)


@rule("flatten")
def _flatten(g: Graph, x: Value, *, start_axis: int, stop_axis: int) -> Value:
    merged = g.ReduceProd(g.Shape(x, start=start_axis, end=stop_axis + 1))
    return x.reshape(
        g.Concat(g.Shape(x, end=start_axis), merged, g.Shape(x, start=stop_axis + 1), axis=0)
    )


@rule("expand")
def _expand(g: Graph, x: Value, shape: Value) -> Value:
    """The size that keeps an axis is -1 for Paddle, and 1 for ONNX."""
    return g.Expand(x, g.Abs(shape) if shape.array is None else np.abs(shape.array))


@rule("flip")
def _flip(g: Graph, x: Value, *, axis: list[int]) -> Value:
    return g.Slice(x, [-1] * len(axis), [-END] * len(axis), axis, [-1] * len(axis))


def _part(
    g: Graph, x: Value, axes: list[int], dropped: Sequence[int], starts: Value, *rest: Value
) -> Value:
    """`rest` are the ends, and maybe the steps."""
    x = g.Slice(x, starts, rest[0], axes, *rest[1:])
    return g.Squeeze(x, dropped) if dropped else x


def _ends(g: Graph, starts: Value, ends: Value, axes: list[int], dropped: list[int]) -> Value:
    """An index that is computed may be -1, after which the end is not 0."""
    if not dropped or starts.array is not None:
        return ends
    is_index = g.constant([axis in dropped for axis in axes], bool_)
    return g.Where(is_index & g.Equal(starts, -1), END, ends)


@rule("slice")
def _slice(
    g: Graph, x: Value, starts: Value, ends: Value, *, axes: list[int], decrease_axis: list[int]
) -> Value:
    return _part(g, x, axes, decrease_axis, starts, _ends(g, starts, ends, axes, decrease_axis))


def _replaced(
    g: Graph, x: Value, pick: Callable[[Value], Value], values: Value, reduction: str = "none"
) -> Value:
    """`x` with `values` in the elements that `pick` would read."""
    places = pick(g.range(g.Size(x)).reshape(g.Shape(x)))
    flat = (each.reshape([-1]) for each in (x, places, g.Expand(values, g.Shape(places))))
    return g.ScatterElements(*flat, reduction=reduction).reshape(g.Shape(x))


@rule("set_value_with_tensor")
def _set_value(
    g: Graph,
    x: Value,
    values: Value,
    starts: Value,
    ends: Value,
    steps: Value,
    *,
    axes: list[int],
    decrease_axes: list[int],
) -> Value:
    bounds = starts, _ends(g, starts, ends, axes, decrease_axes), steps
    return _replaced(g, x, lambda places: _part(g, places, axes, decrease_axes, *bounds), values)


@rule("index_put")
def _index_put(
    g: Graph, x: Value, indices: list[Value], values: Value, *, accumulate: bool
) -> Value:
    index = _stack(g, indices, axis=-1)
    reduction = "add" if accumulate else "none"
    return _replaced(g, x, lambda places: g.GatherND(places, index), values, reduction)


@rule("put_along_axis")
def _put_along_axis(
    g: Graph, x: Value, index: Value, values: Value, *, axis: int, reduce: str, include_self: bool
) -> Value:
    kind = {"add": "add", "mul": "mul", "multiply": "mul"}.get(reduce)
    if kind is None or not include_self:
        raise Refused(f"with reduce={reduce!r} and include_self={include_self}")
    return g.ScatterElements(x, index, values, axis=axis, reduction=kind)


@rule("pad")
def _pad(g: Graph, x: Value, value: Value, *, paddings: list[int]) -> Value:
    return g.Pad(x, paddings[::2] + paddings[1::2], value.reshape([]))


@rule("diagonal")
def _diagonal(g: Graph, x: Value, *, offset: int, axis1: int, axis2: int) -> Value:
    if (offset, axis1, axis2) != (0, x.ndim - 2, x.ndim - 1):
        raise Refused("of other axes than the last two")
    places = g.range(g.Min(x.size(-2), x.size(-1))) * (x.size(-1) + 1)
    return g.Gather(_flatten(g, x, start_axis=axis1, stop_axis=axis2), places, axis=-1)


def _reduction(kind: str) -> Callable[..., Value]:
    return lambda g, x, axes, *, keepdim: g.op(kind, x, axes=axes.numbers, keepdims=keepdim)


def _position(kind: str) -> Callable[..., Value]:
    return lambda g, x, axis, *, keepdims: g.op(kind, x, axis=axis.numbers[0], keepdims=keepdims)


@rule("any")
def _any(g: Graph, x: Value, *, axis: list[int], keepdim: bool) -> Value:
    return g.ReduceSum(x.to(int64), axis, keepdims=keepdim) > 0


@rule("topk")
def top(g: Graph, x: Value, k: Value, *, axis: int, largest: bool) -> tuple[Value, Value]:
    count = k.to(int64).reshape([1])
    values, positions = g.node("TopK", [x, count], 2, axis=axis, largest=largest)
    return Value(g, values, x.dtype), Value(g, positions, int64)


@rule("matmul")
def _matmul(g: Graph, x: Value, y: Value, *, transpose_x: bool, transpose_y: bool) -> Value:
    def turned(z: Value, is_turned: bool) -> Value:
        order = [*range(z.ndim - 2), z.ndim - 1, z.ndim - 2]
        return g.Transpose(z, perm=order) if is_turned and z.ndim > 1 else z

    return g.MatMul(turned(x, transpose_x), turned(y, transpose_y))


@rule("create_array")
def _create_array(g: Graph, *, dtype: str) -> Value:
    (name,) = g.node("SequenceEmpty", [], 1, dtype=element_type(as_dtype(dtype)))
    return Value(g, name, as_dtype(dtype))


RULES.update(
    all=lambda g, x, *, axis, keepdim: ~_any(g, ~x, axis=axis, keepdim=keepdim),
    arange=lambda g, *bounds: g.Range(*(each.reshape([]) for each in bounds)),
    argmax=_position("ArgMax"),
    argmin=_position("ArgMin"),
    argsort=lambda g, x, *, axis, descending: top(
        g, x, x.size(axis), axis=axis, largest=descending
    ),
    array_length=lambda g, items: g.SequenceLength(items, dtype=int64).reshape([1]),
    array_read=lambda g, items, position: g.SequenceAt(items, position.reshape([])),
    array_to_tensor=lambda g, items, *, axis, use_stack: g.ConcatFromSequence(
        items, axis=axis, new_axis=use_stack
    ),
    array_write_=lambda g, items, x, end: g.SequenceInsert(items, x),
    combine=lambda g, *parts: list(parts),
    concat=lambda g, parts, axis: g.Concat(*parts, axis=axis.numbers[0]),
    cumsum=lambda g, x, axis: g.CumSum(x, axis.reshape([]).to(int32)),
    full_int_array=lambda g, *, value: g.constant(value),
    full_with_tensor=lambda g, x, shape: g.Expand(x, shape),
    gather=lambda g, x, index, axis: g.Gather(x, index, axis=axis.numbers[0]),
    gather_nd=lambda g, x, index: g.GatherND(x, index),
    logsumexp=lambda g, x, *, axis, keepdim: g.ReduceLogSumExp(x, axes=axis, keepdims=keepdim),
    max=_reduction("ReduceMax"),
    mean=_reduction("ReduceMean"),
    min=_reduction("ReduceMin"),
    nonzero=lambda g, x: g.Transpose(g.NonZero(x), perm=[1, 0]),
    prod=_reduction("ReduceProd"),
    reshape=lambda g, x, shape: g.Reshape(x, shape, allowzero=1),
    shape64=lambda g, x: g.Shape(x),
    squeeze=lambda g, x, axes: g.Squeeze(x, axes),
    strided_slice=lambda g, x, *bounds, axes: _part(g, x, axes, (), *bounds),
    sum=lambda g, x, axes, *, keepdim: g.ReduceSum(x, axes, keepdims=keepdim),
    take_along_axis=lambda g, x, index, *, axis: g.GatherElements(x, index, axis=axis),
    transpose=lambda g, x, *, perm: g.Transpose(x, perm=perm),
    unpack=lambda g, parts: tuple(parts),
    unsqueeze=lambda g, x, axes: g.Unsqueeze(x, axes),
)
