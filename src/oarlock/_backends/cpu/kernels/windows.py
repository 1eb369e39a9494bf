"""Channels-last kernels in which each output position combines a few input positions.

Tables say which, so one emitter serves pooling, interpolation and depthwise convolution, with
their gradients, for any stride, padding and rank. The last axis has one table, and all the axes
before it share another; a tap of the window is a pair of entries, whose offsets add up.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ...._core.dims import computed, postponed, surely
from ...._core.dtypes import MOST_PLAIN_TERMS, DType, int64, widened
from ...._core.shapes import Spec, dense_strides
from ...._primitives import windows
from ...._primitives.windows import Taps
from ..buffers import Buffer
from ..codegen.ir import Builder, Type, Value
from ..codegen.memory import COMPUTED, Pointer, sweep
from ..kernel import At, Routine, Varying
from ..lowering import lowers
from ..plan import Plan
from .epilogue import Finish, take_epilogue
from .loops import copy, with_runs

# multiply  the sum of x * other
# scale     the sum of x * the entries' weights
# max       the largest x, with its place stored in `other`
# route     the sum of x where `other` names this output's place
Mode = Literal["multiply", "scale", "max", "route"]
_MOST_PRODUCTS = 4096  # In float32. The weight gradients of 64 by 64 maps stay fast.


class Table(NamedTuple):
    """Entry `i` belongs to output `targets[i]`, and has an offset into each of two operands."""

    outputs: int
    targets: np.ndarray
    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray

    def times(self, inner: Table) -> Table:
        """The table for this axis and the next as one."""
        return Table(
            self.outputs * inner.outputs,
            np.add.outer(self.targets * inner.outputs, inner.targets).ravel(),
            np.add.outer(self.first, inner.first).ravel(),
            np.add.outer(self.second, inner.second).ravel(),
            np.multiply.outer(self.weights, inner.weights).ravel(),
        )


_SINGLE = Table(1, *[np.zeros(1, np.int64)] * 3, np.ones(1))  # type: ignore[call-arg]


def _emit_windows(
    b: Builder,
    mode: Mode,
    is_long: bool,
    lanes: int,
    *,
    x: Pointer,
    other: Pointer,
    out: Pointer,
    row_table: list[Pointer],
    column_table: list[Pointer],
    row: Value,
    columns: Value,
    channels: Value,
    finish: Finish,
) -> None:
    row_starts, row_entries, row_weights = row_table
    starts, entries, weights = column_table
    first_row, end_row = row_starts[row], row_starts[row + 1]
    vector = Type("double" if is_long else COMPUTED[out.dtype], lanes)
    for column in b.range(0, columns, hint="columns"):
        first, end = starts[column], starts[column + 1]
        for span in sweep(b, channels, lanes):
            total = b.variable(b.constant(-math.inf if mode == "max" else 0, vector))
            if mode == "max":
                opening = row_entries[first_row * 2 + 1] + entries[first * 2 + 1]
                place = b.variable(opening.to("i32").spread(lanes))
            for i in b.range(first_row, end_row, hint="row_taps"):
                line, line_offset = x + row_entries[i * 2], row_entries[i * 2 + 1]
                for j in b.range(first, end, hint="column_taps"):
                    value = span.load(line + entries[j * 2])
                    offset, best = line_offset + entries[j * 2 + 1], total.value
                    if mode == "multiply":
                        factor = span.load(other + offset).to(vector.element)
                        total.value = value.to(vector.element).multiply_add(factor, best)
                    elif mode == "scale":
                        weight = (row_weights[i] * weights[j]).to(vector.element)
                        total.value = value.to(vector.element).multiply_add(weight, best)
                    elif mode == "route":
                        here = span.load(other + offset).equals((row * columns + column).to("i32"))
                        total.value = best + here.select(value, 0).to(vector.element)
                    else:
                        wins = ~(value <= best) & best.equals(best)  # The first NaN wins for good.
                        total.value = wins.select(value, best)
                        place.value = wins.select(offset.to("i32"), place.value)
            span.store(out + column * channels, total.value.to(COMPUTED[out.dtype]))
            if mode == "max":
                span.store(other + column * channels, place.value)
    finish(out, columns, channels, 0, channels)


class _Tables(NamedTuple):
    """For the leading axes and then for the last: the starts, the entries and the weights."""

    arrays: list[np.ndarray]
    products: int
    is_long: bool


def _prepared(mode: Mode, dtype: DType, is_one_row: bool, make: Any, *arguments: Any) -> _Tables:
    tables = make(*arguments)
    terms = math.prod(int(np.bincount(table.targets).max(initial=0)) for table in tables)
    *leading, last = [*tables, _SINGLE] if is_one_row else tables
    rows, arrays = functools.reduce(Table.times, leading), list[np.ndarray]()
    for table in (rows, last):
        order = np.argsort(table.targets, kind="stable")
        starts = np.searchsorted(table.targets[order], np.arange(table.outputs + 1))
        entries = np.stack([table.first[order], table.second[order]], axis=1)
        weights = table.weights[order] if mode == "scale" else np.zeros(1)
        arrays += starts.astype(np.int64), entries.astype(np.int64), weights.astype(dtype._numpy)
    is_long = mode != "max" and terms > (MOST_PLAIN_TERMS if mode == "scale" else _MOST_PRODUCTS)
    return _Tables(arrays, len(rows.targets) * len(last.targets), is_long)


def _array_of(tables: _Tables, position: int) -> np.ndarray:
    return tables.arrays[position]


def combine(
    plan: Plan,
    mode: Mode,
    x: Buffer,
    other: Buffer,
    out: Buffer,
    make: Callable[..., Sequence[Table]],
    *arguments: Any,
) -> None:
    """All buffers are `[batch, *positions, channels]` with channels as runs, and `out` is dense.

    `make(*arguments)` gives a table for each position axis, once their sizes are known.
    """
    batch, *positions, channels = out.shape
    is_one_row = surely(math.prod(positions[:-1]) == 1)  # Only rows are shared among threads.
    rows, columns = (
        (math.prod(positions), 1) if is_one_row else (math.prod(positions[:-1]), positions[-1])
    )
    dtypes = (int64, int64, widened(out.dtype)) * 2
    tables = postponed(_prepared, mode, dtypes[-1], is_one_row, make, *arguments)
    buffers = [plan.table(postponed(_array_of, tables, i), dtype=t) for i, t in enumerate(dtypes)]
    products, is_long = (computed(operator.getitem, tables, i) for i in (1, 2))
    lanes, row_step = plan.lanes(out.dtype), columns * channels
    vectors = 4 if channels % (4 * lanes) == 0 else 2 if channels % (2 * lanes) == 0 else 1
    finish, cost = take_epilogue(plan, out) if mode == "scale" else (Routine(), 0)
    plan.launch(
        _emit_windows,
        mode,
        bool(is_long),
        lanes * vectors,
        grid=(batch, rows),
        cycles=batch * products * (2 + 2 * channels / lanes) + out.size * (1 + cost) / 2,
        x=At(x, (x.strides[0], 0)),
        other=At(other, (other.strides[0], row_step if mode == "max" else 0)),
        out=At(out, (out.strides[0], row_step)),
        row_table=buffers[:3],
        column_table=buffers[3:],
        row=Varying(0, (0, 1)),
        columns=columns,
        channels=channels,
        finish=finish,
    )


def channels_last(plan: Plan, x: Buffer) -> Buffer:
    """`[batch, channels, *positions]` as `[batch, *positions, channels]`, with channels as runs."""
    return with_runs(plan, x.move(1, -1))


def channels_last_result(plan: Plan, spec: Spec, has_gaps: bool = False) -> Buffer:
    return plan.result(spec, (0, *range(2, len(spec.shape)), 1), has_gaps).move(1, -1)


def _tables(taps: Sequence[Taps], first: Sequence[int], second: Sequence[int]) -> list[Table]:
    return [
        Table(each.outputs, table.targets, table.sources * a, table.sources * b, table.weights)
        for each, a, b in zip(taps, first, second)
        for table in [each.table]
    ]


def _full_tables(taps: Sequence[Taps], first: Sequence[int], second: Sequence[int]) -> list[Table]:
    windows.require_full_windows(taps)
    return _tables(taps, first, second)


@lowers(windows.resample)
def _resample(plan: Plan, results: list[Spec], x: Buffer, *, taps: tuple[Taps, ...]) -> None:
    repeats = all(each.rule is windows.repeats for each in taps)
    x, out = channels_last(plan, x), channels_last_result(plan, results[0], repeats)
    if not repeats or plan.epilogue is not None:
        combine(plan, "scale", x, x, out, _tables, taps, x.strides[1:], [0] * len(taps))
        return
    for axis, each in reversed(list(enumerate(taps, 1))):
        x, out = x.split(axis, each.inputs), out.split(axis, each.inputs)
    copy(plan, x, out)


@lowers(windows.max_pool)
def _max_pool(plan: Plan, results: list[Spec], x: Buffer, *, taps: tuple[Taps, ...]) -> None:
    x = channels_last(plan, x)
    out, places = (channels_last_result(plan, spec) for spec in results)
    steps = x.strides[1:], dense_strides(x.shape[1:-1])
    combine(plan, "max", x, places, out, _full_tables, taps, *steps)


@lowers(windows.max_pool_grad)
def _max_pool_grad(
    plan: Plan, results: list[Spec], g: Buffer, places: Buffer, *, taps: tuple[Taps, ...]
) -> None:
    g, places = channels_last(plan, g), channels_last(plan, places)
    out, turned = channels_last_result(plan, results[0]), [each.transposed for each in taps]
    combine(plan, "route", g, places, out, _tables, turned, g.strides[1:], places.strides[1:])
