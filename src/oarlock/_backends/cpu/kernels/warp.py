"""Sampling at arbitrary points: one point at a time, with its channels in vectors."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...._core.dtypes import float32
from ...._core.primitives import warp
from ...._core.shapes import Spec
from ..buffers import Buffer
from ..codegen.ir import Builder, Type, Value
from ..codegen.memory import Pointer, sweep
from ..kernel import At, Emitter, block_size
from ..lowering import expect, lowers
from ..plan import Plan
from .loops import UNIT_ELEMENTS, clear, reshaped, with_runs


class _Side(NamedTuple):
    """One of the elements that a point draws on along one axis."""

    inside: Value
    offset: Value  # 0 unless it is inside.
    weight: Value
    slope: float  # Of the weight, by the coordinate.


def _sides(position: Value, size: Value, stride: Value, linear: bool) -> Iterator[_Side]:
    # Far outside is as good as just outside, and fits an integer. NaN counts as outside.
    position = (position > -2.0).select(position.at_most(2.0**62), -2.0)
    below = position.intrinsic("floor")
    fraction, one = position - below, position.builder.constant(1, position.type)
    parts = [(one - fraction, -1.0), (fraction, 1.0)] if linear else [(one, 0.0)]
    for step, (weight, slope) in enumerate(parts):
        index = below.to("i64") + step
        inside = (index >= 0) & (index < size)
        yield _Side(inside, inside.select(index * stride, 0), weight, slope)


def _corners(
    point: Value, coordinates: list[Pointer], sizes: list[Value], channels: Value, linear: bool
) -> Iterator[tuple[Value, Value, tuple[_Side, ...]]]:
    """For each element around a point: whether it exists, its offset, and its sides."""
    axes = [
        list(_sides(each[point], size, math.prod(sizes[axis + 1 :], start=channels), linear))
        for axis, (each, size) in enumerate(zip(coordinates, sizes))
    ]
    for sides in itertools.product(*axes):
        inside = functools.reduce(operator.and_, (side.inside for side in sides))
        yield inside, functools.reduce(operator.add, (side.offset for side in sides)), sides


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
    points: Value,
    channels: Value,
) -> None:
    for point in b.range(0, points, hint="points"):
        corners = _corners(point, coordinates, sizes, channels, linear)
        taps = [(inside, x + offset, _weight(sides)) for inside, offset, sides in corners]
        for span in sweep(b, channels, lanes):
            total = b.constant(0, Type("float", lanes))
            for inside, source, weight in taps:
                total = inside.select(span.load(source), 0.0).multiply_add(weight, total)
            span.store(y + point * channels, total)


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
    points: Value,
    channels: Value,
) -> None:
    """`y` is the result's gradient. A unit is a whole image, since any two points may collide."""
    zero = b.constant(0, Type("float", lanes))
    for point in b.range(0, points, hint="points"):
        slopes = [b.variable(zero) for _ in coordinates]
        for inside, offset, sides in _corners(point, coordinates, sizes, channels, linear):
            with b.when(inside):
                target, weight, dot = grads[0] + offset, _weight(sides), b.variable(zero)
                for span in sweep(b, channels, lanes):
                    grad = span.load(y + point * channels)
                    span.store(target, grad.multiply_add(weight, span.load(target)))
                    dot.value = grad.multiply_add(span.load(x + offset), dot.value)
                for axis, slope in enumerate(slopes if linear else ()):
                    others = sides[:axis] + sides[axis + 1 :]
                    slope.value += dot.value * (_weight(others) * sides[axis].slope)
        for out, slope in zip(grads[1:], slopes):
            out[point] = slope.value.fold(operator.add)


def _launch(
    plan: Plan,
    emit: Emitter,
    linear: bool,
    x: Buffer,
    coordinates: tuple[Buffer, ...],
    y: Buffer,
    grads: list[Buffer],
) -> None:
    expect(x, [float32])
    batch, *sizes, channels = x.shape
    points = coordinates[0].size // batch
    block = points if grads else max(UNIT_ELEMENTS // channels, 1)

    def at(buffer: Buffer, per_point: int) -> At:
        rows = with_runs(plan, reshaped(plan, buffer, batch, buffer.size // batch))
        return At(rows, (rows.strides[0], block * per_point))

    written = {"grads": [at(grad, 0) for grad in grads]} if grads else {}
    plan.launch(
        emit,
        linear,
        1 if channels < 8 else plan.lanes(float32),
        grid=(batch, -(-points // block)),
        cycles=batch * points * (40 + 2 * channels),
        x=at(x, 0),
        coordinates=[at(each, 1) for each in coordinates],
        y=at(y, channels),
        sizes=sizes,
        points=block_size(points, block, 1, 2),
        channels=channels,
        **written,
    )


@lowers(warp.warp, widened=True)
def _warp(plan: Plan, results: list[Spec], x: Buffer, *coordinates: Buffer, linear: bool) -> None:
    _launch(plan, _emit_warp, linear, x, coordinates, plan.result(results[0]), [])


@lowers(warp.warp_grad, widened=True)
def _warp_grad(
    plan: Plan, results: list[Spec], *operands: Buffer, arity: int, linear: bool
) -> None:
    grads = list(map(plan.result, results))
    clear(plan, grads[0])
    _launch(plan, _emit_warp_grad, linear, operands[1], operands[2:], operands[0], grads)
