"""The one matrix-product kernel, which serves matmul, convolution, attention and recurrent cells.

It computes `c[row, :] (+)= sum over k of a[row, k] * b[k, :]` for a block of rows and columns.

- `a` is read in place, a number at a time, so it may have any layout. Rows and `k` each count
  through *runs*: equal stretches with a fixed step, whose starts are in a table. That is how the
  windows of a convolution are a matrix without being copied into one. A transposed matrix, of
  which a tile would use only a part of each cache line, is packed a few *strips* at a time instead.
- `b` is read in *panels*, as wide as the tile. Either it has whole panels already, or the kernel
  packs each block of it into scratch memory, with zeros past the last column.
- The columns of `c` are adjacent. It is read only where the kernel adds to it.
- A tile that hangs over the last row repeats that row; what hangs over is never stored.
- Sums are float32 or float64. `b` may have 16 bits if the kernel packs it, and so may `c`, whose
  sums then wait in scratch memory between blocks. `a` and `b` may both be pairs (see `precision`).
- Rows go in *bands*. Each panel meets a whole band while it is in the L1 cache, and meanwhile the
  next panel is fetched. A band that is complete goes to the epilogue.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...._core.dtypes import widened
from ..codegen.ir import Builder, Type, Value, Variable
from ..codegen.memory import CACHE_LINE, COMPUTED, Pointer, first_lanes, sweep
from ..codegen.targets import Target
from . import amx
from .epilogue import Finish

STRIPS, STRIP_PITCH = 8, 8  # A strip has the rows of one tile, side by side for each `k`.
OFFSET = 128  # Of int8 levels. Their `bias` is an int32 that takes it out again.
_LOOK_AHEAD = 16  # Steps of `k`. With a transposed `a`, measured up to 30% faster than none.


class Tile(NamedTuple):
    """The part of `c` that is held in registers."""

    rows: int
    vectors: int
    lanes: int
    levels: int = 0  # In each lane, if its operands are integers.
    on_amx: bool = False

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes


AMX_TILE = Tile(amx.ROWS, 2, amx.SIDE, on_amx=True)


@functools.lru_cache(maxsize=1024)
def tile_for(
    target: Target, itemsize: int, columns: int, rows: int = 1 << 20, levels: int = 0
) -> Tile:
    """The widest tile that wastes little on `columns` and `rows`.

    Three quarters of the registers accumulate. More than 8 rows would run out of address registers.
    """
    lanes, accumulators = target.lanes(itemsize), target.registers * 3 // 4
    widths = range(max(accumulators // 6, 3 - bool(levels)), 0, -1)  # Levels need a spare register.
    tiles = [Tile(min(accumulators // n, 8), n, lanes, levels) for n in widths]

    def cost(tile: Tile) -> float:
        loads_per_product = 1 / tile.rows + 1 / tile.vectors
        padded = -(-columns // tile.columns) * tile.columns * -(-rows // tile.rows) * tile.rows
        return padded * (1 + loads_per_product / 3)

    return min(tiles, key=cost)


class _Runs(NamedTuple):
    """Position `i` lies at `starts[i // length] + i % length * step`."""

    starts: Pointer
    length: Value
    step: Value

    def offsets(self, first: Value, count: Value, hint: str) -> Iterator[tuple[Value, Value]]:
        """A loop that gives `i` and the offset of position `first + i`."""
        builder = first.builder
        run, place = builder.variable(first // self.length), builder.variable(first % self.length)
        for i in builder.range(0, count, hint=hint):
            yield i, self.starts[run.value] + place.value * self.step
            ends = (place.value + 1).equals(self.length)
            run.value += ends.to("i64")
            place.value = ends.select(0, place.value + 1)


class _Block(NamedTuple):
    """What the tiles of one block of `k` share."""

    a: Pointer
    depth: _Runs
    first_run: Value
    first_offset: Value
    length: Value
    b_step: Value


def emit_gemm(
    builder: Builder,
    tile: Tile,
    packs_a: bool,
    *,
    a: Pointer,
    b: Pointer,
    c: Pointer,
    bias: Pointer,
    tables: list[Pointer],
    scratch: list[Pointer],
    first_row: Value,
    rows: Value,
    first_column: Value,
    columns: Value,
    first_k: Value,
    depth: Value,
    depth_block: Value,
    row_run: list[Value],
    depth_run: list[Value],
    b_steps: list[Value],
    packs_b: Value,
    has_bias: Value,
    accumulates: Value,
    band: Value,
    fetched: Value,
    finish: Finish,
) -> None:
    """`fetched` is how many bytes of the next panel the first band asks for at each `k`."""
    a_rows, c_rows, packed, waiting, strips = scratch
    for table, firsts, step in zip((a_rows, c_rows), tables, row_run[1:]):
        _list_rows(builder, tile, table, _Runs(firsts, row_run[0], step), first_row, rows)
    runs, packs = _Runs(tables[2], *depth_run), packs_b.differs(0)
    if tile.on_amx:
        amx.configure(builder)

    for k in builder.range(0, depth, depth_block, "depth"):
        count, source = (depth - k).at_most(depth_block), b + k * b_steps[0]
        with builder.when(packs):
            _pack(builder, tile, source, b_steps[0], packed, count, columns)
        panels = Pointer(packs.select(packed.address, source.address), packed.dtype)
        panel_step = packs.select(count * tile.columns, b_steps[1])
        start = first_k + k
        b_step = packs.select(tile.columns, b_steps[0])
        block = _Block(a, runs, start // runs.length, start % runs.length, count, b_step)
        adds_bias, is_last = has_bias.differs(0) & k.equals(0), k + count >= depth
        adds_c = accumulates.differs(0) if c.dtype._narrow else accumulates.differs(0) | (k > 0)
        padded_width = (columns + (tile.columns - 1)) // tile.columns * tile.columns

        if packs_a:
            zero, pitch = builder.constant(0), builder.constant(STRIP_PITCH)
            block = _Block(strips, _Runs(runs.starts, count, pitch), zero, zero, count, b_step)

        for top in builder.range(0, rows, band, "bands"):
            bottom, pace = (top + band).at_most(rows), top.equals(0).select(fetched, 0)
            if packs_a:
                _pack_strips(tile, a + a_rows[top], runs, start, strips, count, rows - top)
            if tile.on_amx:  # A band is one tile high.
                _pack_rows(tile, block, a_rows + top, strips)
            for column in builder.range(0, columns, tile.columns, "panels"):
                width = (columns - column).at_most(tile.columns)
                number = column // tile.columns
                panel = panels + number * panel_step
                shifts = _shifts(builder, tile, bias + column, adds_bias, width)
                goes_deeper = (column + width >= columns) & ~is_last
                following = goes_deeper.select(
                    (panels + count * b_step).word, (panel + panel_step).word
                )
                ahead = builder.variable(following)
                for row in builder.range(top, bottom, tile.rows, "rows"):
                    _prefetch_tile(tile, c + column, c_rows + row)
                    if tile.on_amx:
                        sums = _loaded(tile, amx.products(strips, panel, b_step, count), shifts)
                    else:
                        strip = (row - top) // tile.rows * count * STRIP_PITCH
                        starts = [
                            strip + i if packs_a else a_rows[row + i] for i in range(tile.rows)
                        ]
                        # Each panel fetches another row of the next band, unless those lie across.
                        later = starts[0] + block.depth.step * _LOOK_AHEAD
                        if not packs_a:
                            row_ahead = (row + band + number % tile.rows).at_most(rows)
                            later = runs.step.equals(1).select(a_rows[row_ahead], later)
                        sums = _sums(tile, block, starts, panel, shifts, later, ahead.value, pace)
                        ahead.value += count * pace
                    with contextlib.ExitStack() as stack:
                        if c.dtype._narrow:
                            place = waiting + (row * padded_width + column * tile.rows)
                            _carry(builder, tile, sums, place, k > 0, ~is_last)
                            stack.enter_context(builder.when(is_last))
                        corner, height = c + column, rows - row
                        _store(builder, tile, sums, corner, c_rows + row, height, width, adds_c)
            done = builder.variable(top)
            with builder.loop("finish") as proceed:  # A run of rows at a time.
                row = done.value
                proceed(is_last & (row < bottom))
                height = (row_run[0] - (first_row + row) % row_run[0]).at_most(bottom - row)
                finish(c + c_rows[row], height, row_run[2], first_column, columns)
                done.value = row + height
    if tile.on_amx:
        amx.release(builder)


def _prefetch_tile(tile: Tile, corner: Pointer, row_offsets: Pointer) -> None:
    for i in range(tile.rows):
        for j in range(0, tile.columns, CACHE_LINE // corner.dtype.itemsize):
            (corner + (row_offsets[i] + j)).prefetch(to_write=True)


def _list_rows(
    builder: Builder, tile: Tile, table: Pointer, runs: _Runs, first: Value, rows: Value
) -> None:
    """Write the offset of each row into `table`, then that of the last until a tile is full."""
    lanes, done = builder.target.lanes(8), builder.variable(0)
    run, place = builder.variable(first // runs.length), builder.variable(first % runs.length)
    with builder.loop("offsets") as again:
        count = (runs.length - place.value).at_most(rows - done.value)
        start = (builder.vector(range(lanes)) + place.value) * runs.step + runs.starts[run.value]
        for i in builder.range(0, count, lanes, "run"):  # The table has room for a vector more.
            (table + (done.value + i)).store(start + i * runs.step, lanes)
        done.value, run.value, place.value = done.value + count, run.value + 1, 0
        again(done.value < rows)
    for row in builder.range(rows, rows + tile.rows, hint="overhang"):
        table[row] = table[rows - 1]


def _pack(
    builder: Builder,
    tile: Tile,
    source: Pointer,
    step: Value,
    packed: Pointer,
    count: Value,
    columns: Value,
) -> None:
    whole = columns // tile.columns * tile.columns
    offsets = range(0, tile.columns, tile.lanes)
    for k in builder.range(0, count, hint="pack"):
        row, target = source + k * step, packed + k * tile.columns
        for column in builder.range(0, whole, tile.columns):
            for j in offsets:
                (row + (column + j + step * 4)).prefetch()
                (target + (column * count + j)).store(
                    (row + (column + j)).load(tile.lanes), tile.lanes
                )
        with builder.when(whole < columns):
            for j in offsets:
                vector = (row + (whole + j)).load(
                    tile.lanes, first_lanes(columns - whole - j, tile.lanes)
                )
                (target + (whole * count + j)).store(vector, tile.lanes)


def _pack_strips(
    tile: Tile,
    source: Pointer,
    depth: _Runs,
    first_k: Value,
    strips: Pointer,
    count: Value,
    rows: Value,
) -> None:
    """Rows past the last become zeros."""
    builder, starts = source.builder, range(0, STRIPS * tile.rows, tile.rows)
    is_inside = rows >= starts[-1] + STRIP_PITCH
    for condition, is_masked in ((is_inside, False), (~is_inside, True)):
        with builder.when(condition):
            masks = [first_lanes(rows - i, STRIP_PITCH) if is_masked else None for i in starts]
            for k, offset in depth.offsets(first_k, count, "strips"):
                row = source + offset
                for i in range(0, starts.stop + 1, CACHE_LINE // source.dtype.itemsize):
                    (row + (depth.step * 8 + i)).prefetch()
                for strip, (i, mask) in enumerate(zip(starts, masks)):
                    place = strips + (count * strip + k) * STRIP_PITCH
                    place.store((row + i).load(STRIP_PITCH, mask), STRIP_PITCH)


def _pack_rows(tile: Tile, block: _Block, row_offsets: Pointer, packed: Pointer) -> None:
    """For AMX. The elements of each run of `k` are adjacent."""
    builder, runs, pitch = packed.builder, block.depth, amx.pitch_for(block.length)
    for row in builder.range(0, tile.rows, hint="pack"):
        source, target = block.a + row_offsets[row], packed + row * pitch
        (target + (pitch - tile.lanes)).store(0, tile.lanes)
        run, skipped = builder.variable(block.first_run), builder.variable(block.first_offset)
        done = builder.variable(0)
        with builder.loop("runs") as proceed:
            count = (runs.length - skipped.value).at_most(block.length - done.value)
            start, goal = source + (runs.starts[run.value] + skipped.value), target + done.value
            for span in sweep(builder, count, tile.lanes):
                span.store(goal, span.load(start))
            done.value, run.value, skipped.value = done.value + count, run.value + 1, 0
            proceed(done.value < block.length)


def _loaded(tile: Tile, sums: Pointer, shifts: list[Value]) -> list[list[Variable]]:
    rows = (sums + row * tile.columns for row in range(tile.rows))
    return [
        [
            sums.builder.variable((row + j * tile.lanes).load(tile.lanes) + shift)
            for j, shift in enumerate(shifts)
        ]
        for row in rows
    ]


def _shifts(
    builder: Builder, tile: Tile, bias: Pointer, adds_bias: Value, width: Value
) -> list[Value]:
    """What the sums of a panel start from."""
    zero = builder.constant(0, Type(COMPUTED[bias.dtype], tile.lanes))
    starts = [builder.variable(zero) for _ in range(tile.vectors)]
    with builder.when(adds_bias):
        for j, start in zip(range(0, tile.columns, tile.lanes), starts):
            start.value = (bias + j).load(tile.lanes, first_lanes(width - j, tile.lanes))
    return [start.value for start in starts]


def pair_dot(x: Value, y: Value, total: Value) -> Value:
    """`total` plus both products of each lane's pairs."""
    builder, halves = x.builder, Type("bfloat", 2 * x.type.lanes)
    operands = (builder.emit(halves, f"bitcast {pairs} to {halves}") for pairs in (x, y))
    return builder.call(total.type, builder.target.pair_dot, total, *operands)


def level_dot(x: Value, y: Value, total: Value) -> Value:
    """The same for pairs of int16. The sums of one block of `k` are exact in float32."""
    builder, halves = x.builder, Type("i16", 2 * x.type.lanes)
    operands = (builder.emit(halves, f"bitcast {pairs} to {halves}") for pairs in (x, y))
    return total + builder.call(total.type, builder.target.level_dot, *operands)


def quad_dot(x: Value, y: Value, total: Value) -> Value:
    """The same for four int8, with `OFFSET` added to those of `x`, which must be unsigned."""
    unsigned = x ^ OFFSET * 0x01010101
    return x.builder.call(total.type, x.builder.target.quad_dot, total, unsigned, y)


def add_outer_product(
    tile: Tile, column: Sequence[Pointer], row: Pointer, sums: Sequence[Sequence[Variable]]
) -> None:
    """One step along `k`: `column` points at a number for each row of the tile."""
    dot = {0: pair_dot, 2: level_dot, 4: quad_dot}[tile.levels]
    combine = Value.multiply_add if row.dtype._kind == "float" else dot
    vectors = [(row + j * tile.lanes).load(tile.lanes) for j in range(tile.vectors)]
    for number, totals in zip(column, sums):
        factor = number.load().spread(tile.lanes)
        for vector, total in zip(vectors, totals):
            total.value = combine(factor, vector, total.value)


def _sums(
    tile: Tile,
    block: _Block,
    row_offsets: list[Value],
    panel: Pointer,
    shifts: list[Value],
    later: Value,
    following: Value,
    fetched: Value,
) -> list[list[Variable]]:
    """The microkernel: for each `k`, an outer product added to `shifts`, which int16 lacks.

    It fetches from the address `following` on, or if none is `fetched`, the row of `a` at `later`.
    """
    builder, runs, rows = panel.builder, block.depth, [block.a + offset for offset in row_offsets]
    starts = (
        [builder.constant(0, Type("i32", tile.lanes))] * len(shifts) if tile.levels == 2 else shifts
    )
    sums = [[builder.variable(each) for each in starts] for _ in range(tile.rows)]
    run, skipped = builder.variable(block.first_run), builder.variable(block.first_offset)
    left, cursor = builder.variable(block.length), builder.variable(panel.address)
    fetches, ahead = fetched.differs(0), builder.variable(following)
    pace = fetches.select(fetched, runs.step * block.a.dtype.itemsize)
    with builder.loop("runs") as proceed:
        count = (runs.length - skipped.value).at_most(left.value)
        offset = builder.variable(runs.starts[run.value] + skipped.value * runs.step)
        remaining = builder.variable(count)
        ahead.value = fetches.select(ahead.value, (block.a + (later + offset.value)).word)
        with builder.loop("products") as again:
            Pointer.at(ahead.value, panel.dtype).prefetch()
            ahead.value += pace
            b = Pointer(cursor.value, panel.dtype)
            add_outer_product(tile, [row + offset.value for row in rows], b, sums)
            offset.value += runs.step
            cursor.value = (b + block.b_step).address
            remaining.value -= 1
            again(remaining.value.differs(0))
        left.value -= count
        run.value += 1
        skipped.value = 0
        proceed(left.value > 0)
    if tile.levels:
        return [[builder.variable(total.value.to("float")) for total in row] for row in sums]
    return sums


def _carry(
    builder: Builder,
    tile: Tile,
    sums: list[list[Variable]],
    place: Pointer,
    resumes: Value,
    continues: Value,
) -> None:
    """Add the sums of earlier blocks, which wait at `place`, and leave them there for the next."""
    totals = [total for row in sums for total in row]
    with builder.when(resumes):
        for i, total in enumerate(totals):
            total.value += (place + i * tile.lanes).load(tile.lanes)
    with builder.when(continues):
        for i, total in enumerate(totals):
            (place + i * tile.lanes).store(total.value, tile.lanes)


def _store(
    builder: Builder,
    tile: Tile,
    sums: list[list[Variable]],
    c: Pointer,
    row_offsets: Pointer,
    height: Value,
    width: Value,
    adds: Value,
) -> None:
    lanes = tile.lanes
    cells = [(i, j * lanes, total) for i, row in enumerate(sums) for j, total in enumerate(row)]
    whole = (height >= tile.rows) & width.equals(tile.columns)
    with builder.when(whole):
        rows = [c + row_offsets[i] for i in range(tile.rows)]
        with builder.when(adds):
            for i, j, total in cells:
                (rows[i] + j).store(total.value + (rows[i] + j).load(lanes), lanes)
        with builder.when(~adds):
            for i, j, total in cells:
                (rows[i] + j).store(total.value, lanes)
    with builder.when(~whole):
        spilled = Pointer(
            builder.stack(Type(COMPUTED[c.dtype], lanes), len(cells)), widened(c.dtype)
        )
        for i, j, total in cells:
            (spilled + (i * tile.columns + j)).store(total.value, lanes)
        for row in builder.range(0, height.at_most(tile.rows), hint="edge"):
            target = c + row_offsets[row]
            for span in sweep(builder, width, lanes):
                value = builder.variable((spilled + (row * tile.columns + span.start)).load(lanes))
                with builder.when(adds):
                    value.value += span.load(target)
                span.store(target, value.value)
