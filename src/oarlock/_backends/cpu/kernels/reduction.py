"""Reductions. Each pass shrinks one axis by a fixed block, so sums are accurate like a tree's and
come out the same on any number of threads."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...._core.dims import bounds, surely
from ...._core.dtypes import widened
from ...._core.shapes import Shape, Spec, broadcast_shapes
from ...._primitives import reduction
from ..buffers import Buffer, merged
from ..codegen.ir import Builder, Type, Value
from ..codegen.memory import COMPUTED, Pointer, sweep
from ..kernel import At
from ..lowering import REALS, expect, lowers
from ..plan import Plan
from .arithmetic import maximum, minimum
from .loops import (
    UNIT_ELEMENTS,
    Expression,
    Tiling,
    along,
    as_sequence,
    common_order,
    elementwise,
    identity,
    row_reader,
)


class Monoid(NamedTuple):
    combine: Callable[[Value, Value], Value]
    neutral: float


SUM, MAX, MIN = Monoid(operator.add, 0.0), Monoid(maximum, -math.inf), Monoid(minimum, math.inf)
PRODUCT = Monoid(operator.mul, 1.0)
MONOIDS = {
    reduction.reduce_sum: SUM,
    reduction.reduce_prod: PRODUCT,
    reduction.reduce_max: MAX,
    reduction.reduce_min: MIN,
}
_TERMS = 128  # The most that one accumulator takes in a pass.
_ROWS_AT_ONCE = 4  # Hides the latency of accumulating in memory.


def emit_reduce_rows(
    b: Builder,
    expression: Expression,
    runs: tuple[bool, ...],
    monoid: Monoid,
    lanes: int,
    *,
    inputs: list[Pointer],
    outputs: list[Pointer],
    steps: list[Value],
    rows: Value,
    columns: Value,
) -> None:
    """Each row becomes one number."""
    neutral = b.constant(monoid.neutral, Type(COMPUTED[outputs[0].dtype], lanes))
    for row in b.range(0, rows, hint="rows"):
        read = row_reader(inputs, steps, runs, row)
        totals = [b.variable(neutral) for _ in outputs]
        for span in sweep(b, columns, lanes):
            for total, term in zip(totals, as_sequence(expression(*read(span)))):
                total.value = monoid.combine(total.value, span.within(term, neutral))
        for output, step, total in zip(outputs, steps[len(inputs) :], totals):
            output[row * step] = total.value.fold(monoid.combine)


def _emit_reduce_columns(
    b: Builder,
    expression: Expression,
    runs: tuple[bool, ...],
    monoid: Monoid,
    lanes: int,
    *,
    inputs: list[Pointer],
    outputs: list[Pointer],
    steps: list[Value],
    rows: Value,
    columns: Value,
) -> None:
    """All rows become one row."""
    for span in sweep(b, columns, lanes):
        for output in outputs:
            span.store(output, monoid.neutral)
    grouped = rows & -_ROWS_AT_ONCE
    for start, stop, count in ((0, grouped, _ROWS_AT_ONCE), (grouped, rows, 1)):
        for row in b.range(start, stop, count, "rows"):
            readers = [row_reader(inputs, steps, runs, row + i) for i in range(count)]
            for span in sweep(b, columns, lanes):
                terms = [as_sequence(expression(*read(span))) for read in readers]
                for output, column in zip(outputs, zip(*terms)):
                    group = functools.reduce(monoid.combine, column)
                    span.store(output, monoid.combine(span.load(output), group))


def reduce(
    plan: Plan,
    expression: Expression,
    inputs: Sequence[Buffer],
    outputs: Sequence[Buffer],
    monoid: Monoid = SUM,
) -> None:
    """Combine `expression(*inputs)` over the axes along which the outputs broadcast."""
    shape = broadcast_shapes(*(buffer.shape for buffer in (*inputs, *outputs)))
    leader = max(inputs, key=lambda buffer: buffer.unbroadcast.size).broadcast(shape)
    with plan.scope():
        goals = [output.broadcast(shape) for output in outputs]
        buffers = merged([*along(plan, inputs, shape, leader.order), *goals], leader.order, 2)
        sources, goals = buffers[: len(inputs)], buffers[len(inputs) :]
        shape = goals[0].shape
        reduced = [
            axis
            for axis, size in enumerate(shape)
            if not surely(size == 1) and not goals[0].strides[axis]
        ]
        if not reduced:
            elementwise(plan, expression, sources, goals)
            return
        by_rows = reduced[-1] == len(shape) - 1
        if by_rows:
            tiling = Tiling.of(shape, _TERMS * plan.lanes(goals[0].dtype), UNIT_ELEMENTS)
            partial_shape = (*shape[:-1], _settled(tiling.grid[-1]))
        else:
            longest = max(reduced, key=shape.__getitem__)
            sources, goals = ([x.move(longest, -2) for x in each] for each in (sources, goals))
            shape = goals[0].shape
            tiling = Tiling(shape, _TERMS, 512)
            partial_shape = (*tiling.grid[:-2], _settled(tiling.grid[-2]), shape[-1])
        goals = [goal.unbroadcast for goal in goals]
        is_done = all(surely(n == 1) or step for n, step in zip(partial_shape, goals[0].strides))
        is_last = is_done and all(not goal.dtype._narrow and goal.is_run(-1) for goal in goals)
        partials = (
            goals if is_last else [plan.temporary(partial_shape, widened(g.dtype)) for g in goals]
        )
        blocks = (tiling.row_block, 1) if by_rows else (1, tiling.column_block)
        plan.launch(
            emit_reduce_rows if by_rows else _emit_reduce_columns,
            expression,
            tuple(source.strides[-1] == 1 for source in sources),
            monoid,
            plan.lanes(goals[0].dtype),
            grid=tiling.grid,
            cycles=math.prod(shape) * 0.4,
            inputs=[tiling.at(source) for source in sources],
            outputs=[_partial_at(partial, blocks) for partial in partials],
            steps=[buffer.strides[-2] for buffer in (*sources, *partials)],
            **tiling.extents,
        )
        if not is_last:
            reduce(plan, identity, partials, goals, monoid)


def _settled(count: int) -> int:
    """An open length gets the passes that its bound needs, or without one, its example."""
    most = bounds(count)[1]
    return 1 if most <= 1 or (most == math.inf and count == 1) else count


def _partial_at(partial: Buffer, blocks: tuple[int, int]) -> At:
    return Tiling(partial.shape, *blocks).at(partial)


def _lower(monoid: Monoid, plan: Plan, results: list[Spec], x: Buffer, *, axes: Shape) -> None:
    expect(x, REALS)
    reduce(plan, identity, [x], [plan.result(results[0], common_order([x], x.shape))], monoid)


for _primitive, _monoid in MONOIDS.items():
    lowers(_primitive)(functools.partial(_lower, _monoid))
