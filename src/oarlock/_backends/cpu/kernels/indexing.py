"""Reading and writing whole rows by one index tensor.

A first step checks every index, before anything is written. The kernels clamp as well, since
another thread could change the indices in between.
"""

from __future__ import annotations

from ...._core.dtypes import float32, float64
from ...._core.primitives import indexing
from ...._core.shapes import Spec
from ..buffers import Buffer
from ..codegen.ir import I32, Builder, Value
from ..codegen.memory import Pointer, sweep
from ..kernel import At, Varying, block_size
from ..lowering import expect, lowers
from ..plan import Plan, Unsupported
from .loops import UNIT_ELEMENTS, copy, raw, reshaped, with_runs

_LOOK_AHEAD = 12  # Rows of a large table miss the cache, and only we know which come next.


def _emit_check_range(
    b: Builder, *, index: Pointer, count: Value, low: Value, size: Value, ignore: Value
) -> None:
    for position in b.range(0, count):
        value = index[position].to("i64")
        with b.when(((value < low) | (value >= size)) & value.differs(ignore)):
            b.finish(b.constant(1, I32))


def _flat(plan: Plan, index: Buffer) -> Buffer:
    return with_runs(plan, reshaped(plan, index, index.size))


def check_range(plan: Plan, index: Buffer, low: int, size: int, ignore: int = 0) -> None:
    """Stop the program unless each index is `ignore`, or at least `low` and below `size`."""
    flat, count = _flat(plan, index), index.size
    plan.launch(
        _emit_check_range,
        grid=(),
        cycles=count,
        index=flat,
        count=count,
        low=low,
        size=size,
        ignore=ignore,
    )


def _row(index: Pointer, position: Value, height: Value) -> Value:
    value = index[position].to("i64")
    return (value < 0).select(value + height, value).at_least(0).at_most(height - 1)


def _emit_gather(
    b: Builder,
    lanes: int,
    *,
    table: Pointer,
    index: Pointer,
    out: Pointer,
    count: Value,
    height: Value,
    step: Value,
    width: Value,
) -> None:
    for position in b.range(0, count, hint="rows"):
        _look_ahead(
            table + _row(index, (position + _LOOK_AHEAD).at_most(count - 1), height) * step, width
        )
        source = table + _row(index, position, height) * step
        for span in sweep(b, width, lanes):
            span.store(out + position * width, span.load(source))


def _look_ahead(row: Pointer, width: Value) -> None:
    row.prefetch()
    (row + (width - 1).at_most(64 // row.dtype.itemsize)).prefetch()


def _emit_scatter(
    b: Builder,
    lanes: int,
    add: bool,
    *,
    table: Pointer,
    index: Pointer,
    updates: Pointer,
    count: Value,
    height: Value,
    steps: list[Value],
    width: Value,
    first: Value,
    owned: Value,
) -> None:
    """A unit owns some rows of the table and takes their updates in order, so none collide."""
    for position in b.range(0, count, hint="rows"):
        ahead = _row(index, (position + _LOOK_AHEAD).at_most(count - 1), height)
        is_mine = (ahead >= first) & (ahead < first + owned)
        _look_ahead(table + is_mine.select(ahead, first) * steps[0], width)
        row = _row(index, position, height)
        with b.when((row >= first) & (row < first + owned)):
            target, source = table + row * steps[0], updates + position * steps[1]
            for span in sweep(b, width, lanes):
                span.store(
                    target, span.load(target) + span.load(source) if add else span.load(source)
                )


def _as_rows(table: Buffer, indices: tuple[Buffer, ...]) -> Buffer:
    rows = table.reshape(table.shape[0], table.size // table.shape[0])
    if len(indices) > 1 or rows is None or not rows.is_run(-1):
        raise Unsupported("kernels index only contiguous rows, by one tensor")
    return rows


def _gather_rows(
    plan: Plan, spec: Spec, table: Buffer, indices: tuple[Buffer, ...], low: int
) -> None:
    rows, index, out = raw(_as_rows(table, indices)), _flat(plan, indices[0]), plan.result(spec)
    height, width = rows.shape
    check_range(plan, index, low, height)
    block = max(UNIT_ELEMENTS * 4 // width, 1)
    plan.launch(
        _emit_gather,
        plan.lanes(rows.dtype),
        grid=[-(-index.size // block)],
        cycles=index.size * (20 + width / 2),
        table=rows,
        index=At(index, [block]),
        out=At(raw(out), [block * width]),
        count=block_size(index.size, block, 0, 1),
        height=height,
        step=rows.strides[0],
        width=width,
    )


@lowers(indexing.gather)
def _gather(plan: Plan, results: list[Spec], x: Buffer, *indices: Buffer) -> None:
    _gather_rows(plan, results[0], x, indices, -x.shape[0])


@lowers(indexing.lookup)
def _lookup(plan: Plan, results: list[Spec], table: Buffer, ids: Buffer, *, sparse: bool) -> None:
    _gather_rows(plan, results[0], table, (ids,), 0)


@lowers(indexing.scatter)
def _scatter(
    plan: Plan, results: list[Spec] | None, x: Buffer, updates: Buffer, *indices: Buffer, add: bool
) -> None:
    if add:
        expect(x, [float32, float64])
    target = plan.result(results[0]) if results else x
    rows, index = _as_rows(target, indices), _flat(plan, indices[0])
    height, width = rows.shape
    check_range(plan, index, -height, height)
    if results:
        copy(plan, x, target)
    updates = updates.broadcast((*indices[0].shape, *x.shape[1:]))
    updates = with_runs(plan, reshaped(plan, updates, index.size, width))
    owned = -(-height // plan.threads)
    plan.launch(
        _emit_scatter,
        plan.lanes(rows.dtype),
        add,
        grid=[-(-height // owned)],
        cycles=index.size * (20 + width),
        table=rows if add else raw(rows),
        index=index,
        updates=updates if add else raw(updates),
        count=index.size,
        height=height,
        steps=[rows.strides[0], updates.strides[0]],
        width=width,
        first=Varying(0, [owned]),
        owned=owned,
    )
