"""Finding the extreme of each row, its first few in order, or all of it in order.

All work on *keys*: integers in the order that is wanted, with NaN as the largest value.
Of equal keys, the earlier comes first.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ...._core.dims import faithfully, larger, smaller
from ...._core.dtypes import DType, int32, int64
from ...._core.shapes import Shape, Spec
from ...._primitives.ordering import first_positions, sorted_values
from ...._primitives.reduction import argmax, argmin, argsort
from ..buffers import Buffer
from ..codegen.ir import I32, Builder, Type, Value
from ..codegen.memory import COMPUTED, Pointer, sweep
from ..codegen.vector_math import format_of
from ..kernel import At, block_size
from ..lowering import REALS, expect, lowers
from ..plan import Plan, Unsupported
from .arithmetic import minimum
from .loops import UNIT_ELEMENTS, reshaped, with_runs

_MOST_RANKED = 128  # Keys. Up to here, comparing all pairs is quicker than a pass for each byte.
_FEWEST_CANDIDATES = 32
_MOST_SORTED = 2048  # Values. NumPy sorts more of them quicker, since it need not be stable.


def _key_dtype(dtype: DType) -> DType:
    return int64 if dtype.itemsize == 8 else int32


def _ascending(x: Value) -> Value:
    if not x.type.is_float:
        return x.to("i64" if x.type.bits == 64 else "i32")
    bits = abs(x).bits_as(format_of(x).integer)
    return x.differs(x).select(math.inf, (x < 0).select(-bits, bits))


def _descending(x: Value) -> Value:
    return ~_ascending(x)


def _lowest_first(x: Value) -> Value:
    """For `argmin`, to which NaN is the smallest value."""
    return _descending(-x) if x.type.is_float else _ascending(x)


def _emit_extreme(
    b: Builder,
    key_of: Callable[[Value], Value],
    *,
    x: Pointer,
    out: Pointer,
    step: Value,
    rows: Value,
    length: Value,
) -> None:
    dtype = _key_dtype(x.dtype)
    type = Type(COMPUTED[dtype], b.target.lanes(dtype.itemsize))
    for row in b.range(0, rows, hint="rows"):
        best, start = (b.variable(b.constant(number, type)) for number in (math.inf, 0))
        for span in sweep(b, length, type.lanes):
            key = span.within(key_of(span.load(x + row * step)), math.inf)
            start.value = (key < best.value).select(span.start.to(type.element), start.value)
            best.value = best.value.intrinsic("smin", key)
        positions = start.value + b.lane_numbers(type.lanes).to(type.element)
        wins = best.value.equals(best.value.fold(minimum))
        out[row] = wins.select(positions, math.inf).fold(minimum).to("i64")


class _Entries(NamedTuple):
    keys: Pointer
    positions: Pointer

    def put(self, place: Value, source: _Entries, origin: Value) -> None:
        self.keys[place], self.positions[place] = source.keys[origin], source.positions[origin]


def _sort_by_rank(b: Builder, count: Value, source: _Entries, target: _Entries) -> None:
    """Count the keys that come before each. Lanes past `count` are read, and count for nothing."""
    lanes = b.target.lanes(source.keys.dtype.itemsize)
    type = Type(COMPUTED[source.keys.dtype], lanes)
    ranks = Pointer(b.stack(type), source.keys.dtype)
    for first in b.range(0, count, lanes, "ranked"):
        keys, rank = (source.keys + first).load(lanes), b.variable(b.constant(0, type))
        own = b.lane_numbers(lanes).to(type.element) + first.to(type.element)
        for i in b.range(0, count, hint="others"):
            other = source.keys[i]
            precedes = (other < keys) | (other.equals(keys) & (i.to(type.element) < own))
            rank.value += precedes.to(type.element)
        ranks.store(rank.value, lanes)
        for lane in b.range(0, (count - first).at_most(lanes), hint="lanes"):
            target.put(ranks[lane].to("i64"), source, first + lane)


def _sort_by_bytes(b: Builder, count: Value, source: _Entries, target: _Entries) -> Value:
    """A radix sort, back and forth between the two. Returns whether it ends in `target`."""
    bits, lanes = 8 * source.keys.dtype.itemsize, b.target.lanes(4)
    starts = Pointer(b.stack(I32, 256), int32)
    varying, is_turned = b.variable(0), b.variable(b.constant(False, Type("i1")))
    for i in b.range(0, count, hint="keys"):
        varying.value |= (source.keys[i] ^ source.keys[0]).to("i64")
    for shift in b.range(0, bits, 8, "bytes"):
        with b.when(((varying.value >> shift) & 255).differs(0)):
            old, new = _exchanged(is_turned.value, source, target)

            def start_for(i: Value, keys: Pointer = old.keys, shift: Value = shift) -> Pointer:
                return starts + (((keys[i].to("i64") ^ 1 << bits - 1) >> shift) & 255)

            for byte in b.range(0, 256, lanes, "clear"):
                (starts + byte).store(0, lanes)
            for i in b.range(0, count, hint="count"):
                start_for(i)[0] += 1
            total = b.variable(b.constant(0, I32))
            for byte in b.range(0, 256, hint="add"):
                starts[byte], total.value = total.value, total.value + starts[byte]
            for i in b.range(0, count, hint="deal"):
                start = start_for(i)
                place = start[0]
                start[0] = place + 1
                new.put(place.to("i64"), old, i)
            is_turned.value = ~is_turned.value
    return is_turned.value


def _exchanged(condition: Value, one: _Entries, other: _Entries) -> list[_Entries]:
    def pick(yes: Pointer, no: Pointer) -> Pointer:
        return Pointer(condition.select(yes.address, no.address), yes.dtype)

    return [_Entries(*map(pick, other, one)), _Entries(*map(pick, one, other))]


def _sort(b: Builder, count: Value, kept: Value, entries: _Entries, spare: _Entries) -> None:
    """Leave the first `kept` of `count` entries in order."""
    is_in_spare = b.variable(count <= _MOST_RANKED)
    with b.when(count <= _MOST_RANKED):
        _sort_by_rank(b, count, entries, spare)
    with b.when(count > _MOST_RANKED):
        is_in_spare.value = _sort_by_bytes(b, count, entries, spare)
    for i in b.range(0, is_in_spare.value.select(kept, 0), hint="back"):
        entries.put(i, spare, i)


def _emit_order(
    b: Builder,
    key_of: Callable[[Value], Value],
    gives_values: bool,
    *,
    x: Pointer,
    out: Pointer,
    memory: list[Pointer],
    step: Value,
    rows: Value,
    length: Value,
    kept: Value,
    room: Value,
) -> None:
    """Gather candidates until there is no `room`, keep the best, and look for better ones.

    The memory holds a vector more than `room`.
    """
    entries, spare = _Entries(*memory[:2]), _Entries(*memory[2:])
    lanes = b.target.lanes(entries.keys.dtype.itemsize)
    for row in b.range(0, rows, hint="rows"):
        values, count = x + row * step, b.variable(room)
        for span in sweep(b, room, lanes):
            span.store(entries.keys, key_of(span.load(values)))
            span.store(entries.positions, b.lane_numbers(lanes) + span.start.to("i32"))
        cursor = b.variable(room)
        with b.loop("rounds") as again:
            _sort(b, count.value, kept, entries, spare)
            again(cursor.value < length)
            bound, count.value = entries.keys[kept - 1], kept
            with b.loop("vectors") as proceed:
                proceed((cursor.value < length) & (count.value < room))
                end = (cursor.value + lanes).at_most(length)
                with b.when((key_of((values + (end - lanes)).load(lanes)) < bound).any()):
                    for i in b.range(cursor.value, end, hint="candidates"):
                        entries.keys[count.value] = key = key_of(values[i])
                        entries.positions[count.value] = i.to("i32")
                        count.value += (key < bound).to("i64")
                cursor.value = end
        for i in b.range(0, kept, hint="results"):
            position = entries.positions[i].to("i64")
            out[row * kept + i] = values[position] if gives_values else position


def _rows(plan: Plan, spec: Spec, x: Buffer, axis: int) -> tuple[Buffer, Buffer]:
    """`x` as a matrix whose rows are runs along `axis`, and a dense result with the same rows."""
    expect(x, REALS)
    if x.shape[axis] >= 2**30:
        raise Unsupported("its positions need more than 32 bits")
    others: Shape = tuple(each for each in x.order if each != axis)
    count = math.prod(x.shape[each] for each in others)
    rows = reshaped(plan, x.permute(*others, axis), count, x.shape[axis])
    return with_runs(plan, rows), plan.result(spec, (*others, axis))


def _extreme(key_of: Any, plan: Plan, results: list[Spec], x: Buffer, *, axis: int) -> None:
    x, out = _rows(plan, results[0], x, axis)
    (rows, length), step = x.shape, x.strides[0]
    block = larger(UNIT_ELEMENTS // length, 1)
    plan.launch(
        _emit_extreme,
        key_of,
        grid=[-(-rows // block)],
        cycles=x.size / 2 + rows * 20,
        x=At(x, [block * step]),
        out=At(out, [block]),
        step=step,
        rows=block_size(rows, block, 0, 1),
        length=length,
    )


lowers(argmax)(functools.partial(_extreme, _descending))
lowers(argmin)(functools.partial(_extreme, _lowest_first))


@lowers(argsort, first_positions)
def _order(
    plan: Plan,
    results: list[Spec],
    x: Buffer,
    *,
    axis: int,
    descending: bool,
    gives_values: bool = False,
    **_: int,
) -> None:
    x, out = _rows(plan, results[0], x, axis)
    (rows, length), step, kept = x.shape, x.strides[0], out.shape[axis]
    room, block = smaller(larger(2 * kept, _FEWEST_CANDIDATES), length), -(-rows // plan.threads)
    units, pitch = -(-rows // block), room + _FEWEST_CANDIDATES
    memory = [plan.temporary([units, pitch], each) for each in (_key_dtype(x.dtype), int32) * 2]
    plan.launch(
        _emit_order,
        _descending if descending else _ascending,
        gives_values,
        grid=[units],
        cycles=rows * (length + 40 * room),
        x=At(x, [block * step]),
        out=At(out, [block * kept]),
        memory=[At(each, [pitch]) for each in memory],
        step=step,
        rows=block_size(rows, block, 0, 1),
        length=length,
        kept=kept,
        room=room,
    )


@lowers(sorted_values)
def _sorted_values(plan: Plan, results: list[Spec], x: Buffer, **settings: Any) -> None:
    if faithfully(x.size > _MOST_SORTED):
        raise Unsupported("that is quicker for so many values")
    _order(plan, results, x, gives_values=True, **settings)
