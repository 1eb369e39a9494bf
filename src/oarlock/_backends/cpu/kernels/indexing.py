"""Reading and writing rows by index tensors.

First steps check every index, before anything is written, and turn the indices into offsets.
Those are clamped as well, since another thread could change an index in between.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ...._core.dims import larger
from ...._core.dtypes import float64, int32, int64
from ...._core.shapes import Spec, broadcast_shapes, reach
from ...._primitives import folding, indexing
from ..buffers import Buffer
from ..codegen.ir import Builder, Value
from ..codegen.memory import Pointer, sweep
from ..kernel import At, Varying, block_size
from ..lowering import REALS, expect, lowers
from ..plan import Plan
from .arithmetic import maximum, minimum
from .checks import check_range
from .loops import UNIT_ELEMENTS, copied, copy, elementwise, raw, reshaped, with_runs
from .movement import count_up

Combine = Callable[[Value, Value], Value]

_FOLDS: dict[str, Combine] = {"mul": operator.mul, "amax": maximum, "amin": minimum}
_LOOK_AHEAD = 12  # Rows of a large table miss the cache, and only we know which come next.
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # As a factor, it spreads regular ids over a hash table.
_CHAINED = 16  # Updates to a chain, on average, where only rows with very many need wide sums.


def _advanced(offset: Value, index: Value, size: Value, stride: Value) -> Value:
    index = index.to("i64")
    return offset + (index < 0).select(index + size, index).at_least(0).at_most(size - 1) * stride


def _offsets(plan: Plan, table: Buffer, indices: Sequence[Buffer], wraps: bool) -> Buffer:
    """Where in `table` each selected row starts."""
    offsets = plan.constant(0)
    for index, size, stride in zip(indices, table.shape, table.strides):
        check_range(plan, index, -size if wraps else 0, size)
        operands = [offsets, index, plan.constant(size), plan.constant(stride)]
        offsets = plan.temporary(broadcast_shapes(offsets.shape, index.shape), int64)
        elementwise(plan, _advanced, operands, [offsets], 2)
    return offsets


def _with_axis(plan: Plan, offsets: Buffer, size: int, stride: int) -> Buffer:
    """The offsets of `size` elements that lie `stride` apart, from each of `offsets` on."""
    positions, result = (plan.temporary(shape, int64) for shape in ([size], [*offsets.shape, size]))
    count_up(plan, positions)
    starts = offsets.view((*offsets.shape, 1), (*offsets.strides, 0))
    operands = [starts, positions, plan.constant(size), plan.constant(stride)]
    elementwise(plan, _advanced, operands, [result], 2)
    return result


def _has_rows(table: Buffer, indexed: int) -> bool:
    """Whether what the first `indexed` axes select is one run."""
    rows = table.reshape(*table.shape[:indexed], math.prod(table.shape[indexed:]))
    return rows is not None and rows.is_run(-1)


def _lanes(plan: Plan, table: Buffer, width: int) -> int:
    return 1 if width < 4 else plan.lanes(table.dtype)


def _look_ahead(row: Pointer, width: Value) -> None:
    row.prefetch()
    (row + (width - 1).at_most(64 // row.dtype.itemsize)).prefetch()


def _emit_gather(
    b: Builder,
    lanes: int,
    *,
    table: Pointer,
    offsets: Pointer,
    out: Pointer,
    count: Value,
    width: Value,
) -> None:
    for position in b.range(0, count, hint="rows"):
        _look_ahead(table + offsets[(position + _LOOK_AHEAD).at_most(count - 1)], width)
        source = table + offsets[position]
        for span in sweep(b, width, lanes):
            span.store(out + position * width, span.load(source))


def _gather_rows(
    plan: Plan, spec: Spec, table: Buffer, indices: Sequence[Buffer], wraps: bool
) -> None:
    table = raw(table if _has_rows(table, len(indices)) else copied(plan, table))
    offsets, width = _offsets(plan, table, indices, wraps), math.prod(table.shape[len(indices) :])
    block = larger(UNIT_ELEMENTS * 4 // width, 1)
    plan.launch(
        _emit_gather,
        _lanes(plan, table, width),
        grid=[-(-offsets.size // block)],
        cycles=offsets.size * (10 + width / 2),
        table=table,
        offsets=At(offsets, [block]),
        out=At(raw(plan.result(spec)), [block * width]),
        count=block_size(offsets.size, block, 0, 1),
        width=width,
    )


@lowers(indexing.gather)
def _gather(plan: Plan, results: list[Spec], x: Buffer, *indices: Buffer) -> None:
    _gather_rows(plan, results[0], x, indices, wraps=True)


@lowers(indexing.lookup)
def _lookup(plan: Plan, results: list[Spec], table: Buffer, ids: Buffer, *, sparse: bool) -> None:
    _gather_rows(plan, results[0], table, [ids], wraps=False)


def _hash(key: Value, mask: Value) -> Value:
    return (key * _GOLDEN_RATIO >> 32) & mask


def _emit_chains(
    b: Builder, *, offsets: Pointer, count: Value, chains: list[Pointer], mask: Value
) -> None:
    """Link the updates whose rows have the same hash, and count each chain."""
    lengths, heads, links = chains
    for slot in b.range(0, mask + 1, hint="clear"):
        lengths[slot], heads[slot] = 0, -1
    for position in b.range(0, count, hint="updates"):
        slot = _hash(offsets[position], mask)
        lengths[slot] += 1
        links[position], heads[slot] = heads[slot], position


def _emit_add_chains(
    b: Builder,
    lanes: int,
    *,
    table: Pointer,
    offsets: Pointer,
    updates: Pointer,
    step: Value,
    width: Value,
    lengths: Pointer,
    heads: Pointer,
    links: Pointer,
    slots: Value,
    longest: Value,
    total: Pointer,
) -> None:
    """Each pass along a long chain sums one row in float64, and leaves the others linked."""
    for slot in b.range(0, slots, hint="chains"):
        rest = b.variable((lengths[slot] > longest).select(heads[slot], -1))
        with b.loop("rows") as more_rows:
            more_rows(rest.value >= 0)
            offset, cursor = offsets[rest.value], b.variable(rest.value)
            rest.value = -1
            for span in sweep(b, width, lanes):
                span.store(total, span.load(table + offset).to("double"))
            with b.loop("updates") as more_updates:
                position = cursor.value
                more_updates(position >= 0)
                cursor.value, is_this_row = links[position], offsets[position].equals(offset)
                with b.when(is_this_row):
                    for span in sweep(b, width, lanes):
                        term = span.load(updates + position * step).to("double")
                        span.store(total, span.load(total) + term)
                with b.when(~is_this_row):
                    links[position], rest.value = rest.value, position
            for span in sweep(b, width, lanes):
                span.store(table + offset, span.load(total).to("float"))


def _add_repeated_rows(
    plan: Plan, table: Buffer, offsets: Buffer, updates: Buffer
) -> list[Buffer | int]:
    """Add the updates of the rows that get too many for the table's own precision.

    Returns what tells them from the rest: the chains' lengths, the hash's mask, and the limit.
    """
    count, width = updates.shape
    if count <= indexing.most_plain_terms(table.dtype):
        return []
    longest = int(indexing.most_plain_terms(table.dtype))
    slots = 1 << (count if longest < _CHAINED else count // _CHAINED).bit_length()
    lengths, heads, links = (plan.temporary([size], int64) for size in (slots, slots, count))
    plan.launch(
        _emit_chains,
        grid=[1],
        cycles=count * 4,
        offsets=offsets,
        count=count,
        chains=[lengths, heads, links],
        mask=slots - 1,
    )
    block = min(slots, 16)
    plan.launch(
        _emit_add_chains,
        _lanes(plan, table, width),
        grid=[slots // block],
        cycles=count * width / 4,
        table=table,
        offsets=offsets,
        updates=updates,
        step=updates.strides[0],
        width=width,
        lengths=At(lengths, [block]),
        heads=At(heads, [block]),
        links=links,
        slots=block,
        longest=longest,
        total=plan.scratch(width, float64),
    )
    return [lengths, slots - 1, longest]


def _emit_scatter(
    b: Builder,
    lanes: int,
    combine: Combine | None,
    *,
    table: Pointer,
    offsets: Pointer,
    updates: Pointer,
    count: Value,
    step: Value,
    width: Value,
    first: Value,
    owned: Value,
    chains: list[Any],
) -> None:
    """A unit owns the rows in a range of offsets and updates them in order, so none collide."""

    def is_mine(offset: Value) -> Value:
        return (offset >= first) & (offset < first + owned)

    for position in b.range(0, count, hint="rows"):
        ahead, offset = offsets[(position + _LOOK_AHEAD).at_most(count - 1)], offsets[position]
        _look_ahead(table + is_mine(ahead).select(ahead, first), width)
        is_due = is_mine(offset)
        if chains:
            lengths, mask, longest = chains
            is_due &= lengths[_hash(offset, mask)] <= longest
        with b.when(is_due):
            for span in sweep(b, width, lanes):
                value = span.load(updates + position * step)
                if combine:
                    value = combine(span.load(table + offset), value)
                span.store(table + offset, value)


def _update(
    plan: Plan, table: Buffer, indexed: int, offsets: Buffer, updates: Buffer, how: Combine | None
) -> None:
    """Combine the rows at `offsets` with the updates, or else replace them."""
    while not _has_rows(table, indexed):
        offsets = _with_axis(plan, offsets, table.shape[indexed], table.strides[indexed])
        indexed += 1
    width = math.prod(table.shape[indexed:])
    updates = updates.broadcast((*offsets.shape, *table.shape[indexed:]))
    updates = with_runs(plan, reshaped(plan, updates, offsets.size, width))
    chains = _add_repeated_rows(plan, table, offsets, updates) if how is operator.add else []
    low, high = reach(table.shape[:indexed], table.strides[:indexed])
    units = plan.threads if width >= 8 else 1  # Every unit reads every offset.
    owned = (high - low) // units + 1
    plan.launch(
        _emit_scatter,
        _lanes(plan, table, width),
        how,
        grid=[units],
        cycles=offsets.size * (20 + width),
        table=table if how else raw(table),
        offsets=offsets,
        updates=updates if how else raw(updates),
        count=offsets.size,
        step=updates.strides[0],
        width=width,
        first=Varying(low, [owned]),
        owned=owned,
        chains=chains,
    )


@lowers(indexing.scatter)
def _scatter(
    plan: Plan, results: list[Spec] | None, x: Buffer, updates: Buffer, *indices: Buffer, add: bool
) -> None:
    if add:
        expect(x, REALS)
    table = plan.result(results[0]) if results else x
    offsets = _offsets(plan, table, indices, True)
    if results:
        copy(plan, x, table)
    _update(plan, table, len(indices), offsets, updates, operator.add if add else None)


@lowers(folding.fold, widened=True)
def _fold(
    plan: Plan,
    results: list[Spec],
    x: Buffer,
    values: Buffer,
    *picks: Buffer,
    how: str,
    axis: int,
    include_self: bool,
) -> None:
    expect(x, REALS)
    table = plan.result(results[0])
    offsets = _offsets(plan, table, picks, True)
    copy(plan, x, table)
    if not include_self:
        first = plan.constant(1, x.dtype) if how == "mul" else values
        _update(plan, table, x.rank, offsets, first, None)
    _update(plan, table, x.rank, offsets, values, _FOLDS[how])


def _emit_first_equal(
    b: Builder, *, ids: Pointer, out: Pointer, table: Pointer, count: Value, mask: Value
) -> None:
    """`table` is a hash table of positions, with linear probing. It is never over half full."""
    for slot in b.range(0, mask + 1, hint="clear"):
        table[slot] = -1
    for position in b.range(0, count, hint="ids"):
        wanted = ids[position].to("i64")
        cursor = b.variable(_hash(wanted, mask))
        with b.loop("probes") as proceed:
            found = table[cursor.value]
            proceed((found >= 0) & ids[found.at_least(0)].to("i64").differs(wanted))
            cursor.value = (cursor.value + 1) & mask
        found = table[cursor.value]
        out[position] = table[cursor.value] = (found < 0).select(position, found)


@lowers(indexing.first_equal)
def _first_equal(plan: Plan, results: list[Spec], ids: Buffer) -> None:
    expect(ids, [int32, int64])
    slots = 2 << ids.size.bit_length()
    plan.launch(
        _emit_first_equal,
        grid=[1],
        cycles=ids.size * 20,
        ids=with_runs(plan, ids),
        out=plan.result(results[0]),
        table=plan.temporary([slots], int64),
        count=ids.size,
        mask=slots - 1,
    )
