"""Sampling at arbitrary points: one point at a time, with its channels in vectors."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...._core.dtypes import float32, float64
from ...._core.shapes import Shape, Spec, dense_strides
from ...._primitives import warp
from ..buffers import Buffer
from ..codegen.ir import Builder, Type, Value
from ..codegen.memory import Pointer, Span, sweep
from ..kernel import At, Emitter, block_size
from ..lowering import expect, lowers
from ..plan import Plan
from .loops import UNIT_ELEMENTS, clear, copied, elementwise, reshaped, with_runs

_VECTOR_CHANNELS = 8  # With fewer, masked stores to neighbouring elements stall one another.
_MOST_POINTS = 1 << 14  # Of one image, whose gradients may meet in one element in float32.


class _Side(NamedTuple):
    """One of the elements that a point draws on along one axis."""

    inside: Value
    offset: Value  # 0 unless it is inside.
    weight: Value
    slope: float  # Of the weight, by the coordinate.


def _sides(position: Value, size: Value, stride: Value, linear: bool) -> Iterator[_Side]:
    # Far outside is as good as just outside, and fits an integer. NaN counts as outside.
    position = (position > -2.0).select(position.at_most(2.0**62), -2.0)
    below = position.to("i64")
    below -= (below.to("float") > position).to("i64")
    fraction, one = position - below.to("float"), position.builder.constant(1, position.type)
    if linear:
        parts = [(below, one - fraction, -1.0), (below + 1, fraction, 1.0)]
    else:
        rises = (fraction > 0.5) | (fraction.equals(0.5) & (below & 1).equals(1))
        parts = [(below + rises.to("i64"), one, 0.0)]
    for index, weight, slope in parts:
        inside = (index >= 0) & (index < size)
        yield _Side(inside, inside.select(index * stride, 0), weight, slope)


def _corners(
    point: Value, coordinates: list[Pointer], sizes: list[Value], steps: list[Value], linear: bool
) -> Iterator[tuple[Value, Value, tuple[_Side, ...]]]:
    """For each element around a point: whether it exists, its offset, and its sides."""
    axes = [
        list(_sides(each[point], size, step, linear))
        for each, size, step in zip(coordinates, sizes, steps)
    ]
    for sides in itertools.product(*axes):
        inside = functools.reduce(operator.and_, (side.inside for side in sides))
        yield inside, functools.reduce(operator.add, (side.offset for side in sides)), sides


def _channels(b: Builder, count: Value, lanes: int, *steps: Value) -> Iterator[list[Span]]:
    """The same channels in arrays where they lie `steps` apart. Vectors need steps of 1."""
    for span in sweep(b, count, lanes):
        yield [span._replace(start=span.start * step) for step in steps]


def _weight(sides: tuple[_Side, ...]) -> Any:
    return math.prod(side.weight for side in sides)


def _emit_warp(
    b: Builder,
    linear: bool,
    lanes: int,
    *,
    x: Pointer,
    coordinates: list[Pointer],
    y: Pointer,
    sizes: list[Value],
    x_steps: list[Value],
    y_steps: list[Value],
    points: Value,
    channels: Value,
) -> None:
    for point in b.range(0, points, hint="points"):
        corners = _corners(point, coordinates, sizes, x_steps, linear)
        taps = [(inside, x + offset, _weight(sides)) for inside, offset, sides in corners]
        for in_x, in_y in _channels(b, channels, lanes, x_steps[-1], y_steps[-1]):
            total = b.constant(0, Type("float", lanes))
            for inside, source, weight in taps:
                total = inside.select(in_x.load(source), 0.0).multiply_add(weight, total)
            in_y.store(y + point * y_steps[0], total)


def _emit_warp_grad(
    b: Builder,
    linear: bool,
    lanes: int,
    *,
    x: Pointer,
    coordinates: list[Pointer],
    y: Pointer,
    grads: list[Pointer],
    sizes: list[Value],
    x_steps: list[Value],
    y_steps: list[Value],
    points: Value,
    channels: Value,
) -> None:
    """`y` is the result's gradient. A unit is a whole image, since any two points may collide."""
    zero = b.constant(0, Type("float", lanes))
    for point in b.range(0, points, hint="points"):
        slopes = [b.variable(zero) for _ in coordinates]
        for inside, offset, sides in _corners(point, coordinates, sizes, x_steps, linear):
            with b.when(inside):
                target, weight, dot = grads[0] + offset, _weight(sides), b.variable(zero)
                for in_x, in_y in _channels(b, channels, lanes, x_steps[-1], y_steps[-1]):
                    grad = in_y.load(y + point * y_steps[0])
                    total = in_x.load(target)
                    in_x.store(target, total + (grad * weight).to(total.type.element))
                    dot.value = grad.multiply_add(in_x.load(x + offset), dot.value)
                for axis, slope in enumerate(slopes if linear else ()):
                    others = sides[:axis] + sides[axis + 1 :]
                    slope.value += dot.value * (_weight(others) * sides[axis].slope)
        for out, slope in zip(grads[1:], slopes):
            out[point] = slope.value.fold(operator.add)


def _order(x: Buffer) -> Shape:
    """Channels last, unless they are too few to fill a vector and lie in planes already."""
    if x.shape[-1] >= _VECTOR_CHANNELS or x.is_run(-1):
        return tuple(range(x.rank))
    return (0, x.rank - 1, *range(1, x.rank - 1))


def _dense(plan: Plan, x: Buffer) -> Buffer:
    strides = dense_strides(x.shape, _order(x))
    fits = all(a == b or size == 1 for a, b, size in zip(x.strides, strides, x.shape))
    return x if fits else copied(plan, x, _order(x))


def _launch(
    plan: Plan,
    emit: Emitter,
    linear: bool,
    x: Buffer,
    coordinates: tuple[Buffer, ...],
    y: Buffer,
    grads: list[Buffer],
) -> None:
    """`x` and `y` are dense, and the first of any `grads` is laid out like `x`."""
    batch, *sizes, channels = x.shape
    points = coordinates[0].size // batch
    block = points if grads else max(UNIT_ELEMENTS // channels, 1)
    y = reshaped(plan, y, batch, points, channels)
    rows = [with_runs(plan, reshaped(plan, each, batch, points)) for each in coordinates]
    written = {"grads": [At(grad, (grad.strides[0], 0)) for grad in grads]} if grads else {}
    plan.launch(
        emit,
        linear,
        plan.lanes(float32) if channels >= _VECTOR_CHANNELS else 1,
        grid=(batch, -(-points // block)),
        cycles=batch * points * (40 + 2 * channels),
        x=At(x, (x.strides[0], 0)),
        coordinates=[At(row, (row.strides[0], block)) for row in rows],
        y=At(y, (y.strides[0], block * y.strides[1])),
        sizes=sizes,
        x_steps=list(x.strides[1:]),
        y_steps=list(y.strides[1:]),
        points=block_size(points, block, 1, 2),
        channels=channels,
        **written,
    )


@lowers(warp.warp, widened=True)
def _warp(plan: Plan, results: list[Spec], x: Buffer, *coordinates: Buffer, linear: bool) -> None:
    expect(x, [float32])
    last = len(results[0].shape) - 1
    out = plan.result(results[0], None if _order(x)[1] == 1 else (0, last, *range(1, last)))
    _launch(plan, _emit_warp, linear, _dense(plan, x), coordinates, out, [])


def _rounded(total: Value) -> Value:
    return total.to("float")


@lowers(warp.warp_grad, widened=True)
def _warp_grad(
    plan: Plan,
    results: list[Spec],
    g: Buffer,
    x: Buffer,
    *coordinates: Buffer,
    arity: int,
    linear: bool,
) -> None:
    expect(x, [float32])
    grads = [plan.result(results[0], _order(x)), *map(plan.result, results[1:])]
    out = grads[0]
    if math.prod(g.shape[1:-1]) > _MOST_POINTS:
        grads[0] = plan.temporary(out.shape, float64, _order(x))
    clear(plan, grads[0])
    _launch(plan, _emit_warp_grad, linear, _dense(plan, x), coordinates, _dense(plan, g), grads)
    if grads[0] is not out:
        elementwise(plan, _rounded, [grads[0]], [out])
