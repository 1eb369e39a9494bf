"""Planning products for the kernel in `gemm`: layouts, packing, and the split into units."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...._core.dims import (
    computed,
    faithfully,
    is_open,
    larger,
    negated,
    postponed,
    smaller,
    surely,
)
from ...._core.dtypes import bfloat16, float32, int8, int16, int64, widened
from ...._core.shapes import Shape, Spec
from ...._core.state import open_to, state
from ...._primitives.levels import level_matmul
from ...._primitives.matmul import matmul
from ..buffers import Buffer, merged
from ..codegen.targets import Target, runnable_targets
from ..kernel import At, Varying, block_size
from ..lowering import FLOATS, REALS, expect, lowers
from ..plan import TASK_CYCLES, Plan, Unsupported
from ..program import Program
from . import amx
from .epilogue import take_epilogue
from .frozen import is_frozen, prepared
from .gemm import AMX_TILE, OFFSET, STRIP_PITCH, STRIPS, Tile, emit_gemm, tile_for
from .loops import as_matrix, clear, copied, copy, elementwise, identity, with_runs
from .precision import can_pair, paired, unrounded, wide
from .reduction import reduce
from .streaming import stream

_DEPTH_BYTES = 2048  # Of each row of `a` per block, so that a tile's rows stay in the L1 cache.
_AMX_DEPTH = 256  # Pairs per block, for the same reason.
_BAND_BYTES, _STREAMING_BAND_BYTES = 12_000, 200_000
_MAX_ROWS = 2048  # Per unit. It only bounds the tables of row offsets.
_MANY_COLUMNS = 1 << 10  # What an open number of them is taken for, so that it compiles nothing.
_PACKS_A_FROM = 128  # Columns. With fewer, packing a transposed `a` costs more than it saves.
# Cores run at unequal speeds, so this share of the last unit's time is spent waiting. Training
# steps measured the same from 0.2 to 0.35, and up to 14% slower at 0.05.
_WAITING = 0.25
# By whether a matrix's columns are runs: the most rows that stream it, from so many elements on.
# If they are not, three rows measured 22% slower than `gemm` on a million elements.
_STREAMED = {True: [(3, 0), (8, 1 << 16)], False: [(1, 0), (2, 1 << 18), (8, 1 << 22)]}
_LONGEST_DOT = 1 << 15  # Streaming adds up a column without blocks, so a longer one would drift.
_LEVELS = {int16: 2, int8: 4}
_REMOTE = 0.5  # Cycles for each element that comes from another core's cache.


class Panels(NamedTuple):
    """A right-hand operand as `[*batch, panel, k, column]`, with zeros past the last column."""

    buffer: Buffer
    tile: Tile


def pack(plan: Plan, b: Buffer, tile: Tile, batch: int = 0) -> Panels:
    """Lay out `b`, which is `[*batch, *k, columns]`, as the kernel reads it."""
    columns, dtype, width = b.shape[-1], widened(b.dtype), tile.columns
    full_batch, depth = b.shape[:batch], b.shape[batch:-1]
    b = b.view((*b.unbroadcast.shape[:batch], *b.shape[batch:]), b.strides)
    whole, rest = divmod(columns, width)
    panels = plan.temporary((*b.shape[:batch], whole + bool(rest), *depth, width), dtype)
    if whole:
        source = b.narrow(-1, 0, whole * width).split(-1, whole).move(-2, batch)
        copy(plan, source, panels.narrow(batch, 0, whole))
    if rest:
        last = panels.move(batch, 0).item(whole)
        clear(plan, last)
        copy(plan, b.narrow(-1, whole * width, rest), last.narrow(-1, 0, rest))
    tail = (panels.shape[batch], math.prod(depth), width)
    flat = panels.view((*b.shape[:batch], *tail), (*panels.strides[: batch + 1], width, 1))
    return Panels(flat.broadcast((*full_batch, *tail)), tile)


def in_panels(b: np.ndarray, batch: int, width: int) -> np.ndarray:
    """What `pack` does, on the host."""
    matrices = b.reshape(*b.shape[:batch], -1, b.shape[-1])
    padded = np.pad(matrices, [(0, 0)] * (batch + 1) + [(0, -b.shape[-1] % width)])
    return padded.reshape(*padded.shape[:-1], -1, width).swapaxes(-2, -3)


def _in_paired_panels(b: np.ndarray, batch: int, width: int, dtype: np.dtype) -> np.ndarray:
    pairs = b.astype(dtype).reshape(*b.shape[:batch], -1, 4 // dtype.itemsize, b.shape[-1])
    words = np.ascontiguousarray(pairs.swapaxes(-1, -2)).view(np.int32)
    return in_panels(words[..., 0], batch, width)


def _without_offset(b: np.ndarray, batch: int) -> np.ndarray:
    return -OFFSET * b.sum(tuple(range(batch, b.ndim - 1)), np.int32)


class _Split(NamedTuple):
    """The most that one unit covers."""

    rows: int
    columns: int
    depth: int


def _part_sizes(total: int, multiple: int, largest: int, most: int) -> Iterator[int]:
    fewest = -(-total // largest)
    counts = {fewest * n for n in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256) if n <= most}
    counts |= {-(-fewest // most) * most}
    return iter(sorted({-(-total // (n * multiple)) * multiple for n in counts}, reverse=True))


@functools.lru_cache(maxsize=1024)
def _split(
    size: _Split, batch: int, tile: Tile, widest: int, threads: int, packs: bool, splits_depth: bool
) -> _Split:
    """The unit that finishes soonest, by a rough count of cycles."""
    most = 8 * threads

    def cycles(unit: _Split) -> float:
        parts = [-(-total // part) for total, part in zip(size, unit)]
        products = unit.rows * unit.columns * unit.depth / tile.lanes
        traffic = unit.depth * (unit.columns * (1.0 if packs else 0.4) + unit.rows * 0.8)
        each = products + traffic + 300
        waves = -(-batch * math.prod(parts) // threads) + (_WAITING if threads > 1 else 0)
        partial_sums = batch * size.rows * size.columns * parts[2] / threads + TASK_CYCLES / 2
        # Threads that share rows find half of `a` in each other's caches, and leave half of `c`.
        apart = (
            size.rows * (size.depth + size.columns) * _REMOTE if batch * parts[0] % threads else 0
        )
        return each * waves + apart + (partial_sums if parts[2] > 1 else 0)

    depths = _part_sizes(size.depth, 1, size.depth, most) if splits_depth else [size.depth]
    rows = _part_sizes(size.rows, tile.rows, _MAX_ROWS, most)
    columns = _part_sizes(size.columns, tile.columns, widest, most)
    return min(itertools.starmap(_Split, itertools.product(rows, columns, depths)), key=cycles)


def _rounded(size: int) -> int:
    """Up to a power of two, so that a new size seldom needs a new search."""
    return 1 << (size - 1).bit_length()


@functools.lru_cache(maxsize=4096)
def _unit_counts(rows: int, columns: int, depth: int, batch: int, tile: Tile, *rest: Any) -> Shape:
    widest, threads, *options = rest
    is_long = batch * rows * columns * depth / tile.lanes >= 2 * TASK_CYCLES
    size = _Split(rows, columns, depth)
    unit = _split(size, batch, tile, widest, threads if is_long else 1, *options)
    return tuple(-(-total // part) for total, part in zip(size, unit))


def _depth_parts(target: Target, itemsize: int, threads: int, *sizes: int) -> int:
    """Into how many parts sums are split. That bears on results, so only the sizes have a say."""
    rows, columns, depth, batch = map(_rounded, sizes)
    tile = tile_for(target, itemsize, columns)
    widest = max(target.l2_bytes // 2 // min(depth * itemsize, _DEPTH_BYTES), tile.columns)
    return _unit_counts(rows, columns, depth, batch, tile, widest, threads, True, True)[2]


def _open_split(size: _Split, batch: int, tile: Tile, widest: int, *rest: Any) -> _Split:
    """`_split` where sizes may be open. It splits no sums, so it bears on no result."""
    rough = (computed(_rounded, n) if is_open(n) else n for n in (*size, batch, widest))
    *sizes, widest = rough
    counts = postponed(_unit_counts, *sizes, tile, widest, *rest, False)
    rows, columns = (
        -(-total // (computed(operator.getitem, counts, axis, low=1) * side)) * side
        for axis, (total, side) in enumerate(zip(size, (tile.rows, tile.columns)))
    )
    return _Split(rows, columns, size.depth)


def _band(tile_rows: int, rows: int, row_bytes: int, streams: bool) -> int:
    """Rows that stay in the L1 cache, or if `b` streams in from memory, all that fit in the L2."""
    if streams and rows * row_bytes <= _STREAMING_BAND_BYTES:
        return -(-rows // tile_rows) * tile_rows
    return min(max(_BAND_BYTES // (row_bytes * tile_rows), 1), STRIPS) * tile_rows


def _offsets(shape: Shape, strides: Shape) -> np.ndarray:
    axes = [np.arange(size, dtype=np.int64) * step for size, step in zip(shape, strides)]
    return functools.reduce(np.add.outer, axes).ravel() if axes else np.zeros(1, np.int64)


def _run_starts(plan: Plan, buffer: Buffer) -> Buffer:
    """The offset of each run along the last axis."""
    return plan.table(postponed(_offsets, buffer.shape[:-1], buffer.strides[:-1]))


def contract(
    plan: Plan,
    a: Buffer,
    b: Buffer | Panels,
    c: Buffer,
    *,
    batch: int = 0,
    bias: Buffer | None = None,
    accumulate: bool = False,
) -> None:
    """`c[*batch, *rows, column] = sum of a[*batch, *rows, *k] * b[*batch, *k, column]`.

    The last axis of `c` must be a run. `bias` is `[*batch, column]`, broadcast as needed.
    """
    assert c.is_run(-1)
    assert a.shape[: c.rank - 1] == c.shape[:-1]
    with plan.scope():
        is_kept, levels = isinstance(b, Buffer) and is_frozen(plan, b), _LEVELS.get(a.dtype, 0)
        dtype, columns = widened(c.dtype), c.shape[-1]
        width = _MANY_COLUMNS if is_open(columns) else columns
        tile = tile_for(plan.target, dtype.itemsize, width, levels=levels)
        if isinstance(b, Buffer) and can_pair(plan, a.shape[-1], a, b):
            if _suits_amx(plan, a, c):
                tile, a = AMX_TILE, with_runs(plan, a)
            kept = prepared(plan, b, _in_paired_panels, batch, tile.columns, a.dtype._numpy)
            if levels and not kept:
                raise Unsupported("its weight is not a constant")
            bias = prepared(plan, b, _without_offset, batch) if levels == 4 else bias
            a, b = paired(plan, a, -1), Panels(kept, tile) if kept else paired(plan, b, -2)
        elif levels:
            raise Unsupported("its levels cannot be paired")
        a, depth_axes = wide(plan, a), range(c.rank - 1, a.rank)
        # The slices of a passed operand are rows of the result, but go on the grid.
        outer = batch + len(plan.slices) * (plan.is_passed(a) and not any(a.strides[batch:][:2]))
        size = _Split(math.prod(c.shape[outer:-1]), columns, math.prod(a.shape[c.rank - 1 :]))
        tile = b.tile if isinstance(b, Panels) else tile
        if is_kept and surely(size.rows == 1) and not tile.on_amx:
            tile = tile._replace(rows=1)
        b, b_steps, packs = _right_operand(plan, b, batch, size, tile)
        # With their offset, partial sums of int8 are too large for float32 to hold.
        blocks = 1 if levels == 4 else -(-size.depth * dtype.itemsize // _DEPTH_BYTES)
        depth_block = smaller(size.depth, _AMX_DEPTH) if tile.on_amx else -(-size.depth // blocks)
        fitting = plan.target.l2_bytes // 2 // (depth_block * dtype.itemsize * tile.columns)
        count = math.prod(c.shape[:outer])
        cycles = count * size.depth * size.columns * (size.rows / tile.lanes + 0.3) + c.size / 2
        widest = larger(fitting, 1) * tile.columns
        may_split = bias is None and not (accumulate or plan.slices) and plan.threads > 1
        share, sums = size, 1
        if may_split and (state.sizes is None or state.sizes.is_faithful):
            options = plan.target, dtype.itemsize, plan.threads
            if (found := computed(_depth_parts, *options, *size, count, low=1)) > 1:
                share, sums = size._replace(depth=-(-size.depth // found)), found
        if plan.slices:
            unit = _open_split(size, 1, tile, widest, 1, packs)
        elif state.sizes is None:
            threads = plan.threads if cycles >= 2 * TASK_CYCLES else 1
            unit = _split(share, count * sums, tile, widest, threads, packs, False)
        else:
            unit = _open_split(share, count * sums, tile, widest, plan.threads, packs)
        parts = _Split(*(-(-total // part) for total, part in zip(size, unit)))
        out = plan.temporary((parts.depth, *c.shape), dtype) if parts.depth > 1 else None
        target = c if out is None else out.item(0)
        a_rows, c_rows = merged([a, target], range(outer, c.rank - 1), 1)
        (a_depth,) = merged([a], depth_axes, 1)
        start = c if bias is None else with_runs(plan, bias).broadcast((*c.shape[:batch], columns))

        def moving(buffer: Buffer, by_depth: int, by_columns: int, axes: int = batch) -> At:
            return At(
                buffer, (*buffer.strides[:axes], *[0] * (outer - axes), by_depth, 0, by_columns)
            )

        waits = target.dtype._narrow and unit.depth > depth_block
        is_transposed = a_rows.rank == a_rows.strides[0] == 1
        packs_a = is_transposed and a_depth.strides[-1] > 64 and unit.columns >= _PACKS_A_FROM
        packs_a = not tile.on_amx and packs_a
        row_bytes, streams = depth_block * dtype.itemsize, is_kept and not (packs or plan.slices)
        band = computed(_band, tile.rows, unit.rows, row_bytes, streams, low=1)
        band = STRIPS * tile.rows if packs_a else tile.rows if tile.on_amx else band
        strips = amx.ROWS * _AMX_DEPTH if tile.on_amx else STRIPS * STRIP_PITCH * depth_block
        fetched = -(-tile.columns * dtype.itemsize * tile.rows // band) if streams else 0
        rank, fixed = outer + 3, [0] * outer
        finish, cost = take_epilogue(plan, target)
        plan.launch(
            emit_gemm,
            tile,
            packs_a,
            grid=(*c.shape[:outer], parts.depth, parts.rows, parts.columns),
            cycles=cycles + c.size * cost / 2,
            a=moving(a, 0, 0, outer),
            b=moving(b, unit.depth * b_steps[0], unit.columns // tile.columns * b_steps[1]),
            c=moving(target, c.size if out else 0, unit.columns, outer),
            bias=moving(start, 0, unit.columns),
            tables=[_run_starts(plan, each) for each in (a_rows, c_rows, a_depth)],
            scratch=[
                plan.scratch(unit.rows + max(tile.rows, plan.lanes(int64)), int64),
                plan.scratch(unit.rows + max(tile.rows, plan.lanes(int64)), int64),
                plan.scratch(depth_block * unit.columns if packs else 1, a.dtype),
                plan.scratch(unit.rows * unit.columns if waits else 1, dtype),
                plan.scratch(strips if packs_a or tile.on_amx else 1, a.dtype),
            ],
            first_row=Varying(0, [*fixed, 0, unit.rows, 0]),
            rows=block_size(size.rows, unit.rows, -2, rank),
            first_column=Varying(0, [*fixed, 0, 0, unit.columns]),
            columns=block_size(size.columns, unit.columns, -1, rank),
            first_k=Varying(0, [*fixed, unit.depth, 0, 0]),
            depth=block_size(size.depth, unit.depth, -3, rank),
            depth_block=depth_block,
            row_run=[a_rows.shape[-1], a_rows.strides[-1], c_rows.strides[-1]],
            depth_run=[a_depth.shape[-1], a_depth.strides[-1]],
            b_steps=b_steps,
            packs_b=int(packs),
            has_bias=int(bias is not None),
            accumulates=int(accumulate),
            band=band,
            fetched=fetched,
            finish=finish,
        )
        if out is not None:
            reduce(plan, identity, [out], [c])


def _suits_amx(plan: Plan, a: Buffer, c: Buffer) -> bool:
    """Its registers must be mostly full. Windows that are no runs would be costly to copy."""
    if not plan.target.has_amx or a.dtype is not bfloat16:
        return False
    depth = a.shape[c.rank - 1 :]
    is_full = (math.prod(depth) >= 2 * amx.SIDE) & (math.prod(c.shape[:-1]) >= amx.SIDE // 2)
    fits = len(depth) == 1 or faithfully(a.strides[-1] == 1)
    return fits and not faithfully(negated(is_full)) and _trusts_amx(plan.target)


@functools.cache
def _trusts_amx(target: Target) -> bool:
    """This machine's has to pass a check first. Any other target is only planned for."""
    return target not in runnable_targets() or (amx.is_permitted() and amx_agrees(target))


def amx_agrees(target: Target) -> bool:
    """Whether it gives the plain kernel's sums of whole numbers, which are exact in any order."""
    rng, found = np.random.default_rng(0), []
    arrays = [rng.integers(-8, 9, n).astype(bfloat16._numpy) for n in ((37, 554), (554, 45))]
    for variant in (replace(target, pair_dot=""), replace(target, name="unchecked")):
        plan = Plan(variant, 1)
        with open_to(None):
            a, b = map(plan.operand, arrays)
            contract(plan, a, b, plan.result(Spec((37, 45), float32)))
            found.append(Program.of(plan, True).runner(target, lambda _: None)[0](arrays))
    if not (agrees := np.array_equal(*found)):
        warnings.warn("This CPU's AMX unit failed a check, and is not used.", stacklevel=1)
    return agrees


def _right_operand(
    plan: Plan, b: Buffer | Panels, batch: int, size: _Split, tile: Tile
) -> tuple[Buffer, list[int], bool]:
    """The buffer, its steps along `k` and between panels, and whether the kernel packs it."""
    if isinstance(b, Buffer):
        assert (math.prod(b.shape[batch:-1]), b.shape[-1]) == (size.depth, size.columns)
        is_plain = not b.dtype._narrow and b.unbroadcast.size == b.size
        if is_plain and (panels := prepared(plan, b, in_panels, batch, tile.columns)):
            return panels, [tile.columns, size.depth * tile.columns], False
        (rows,) = merged([b], range(batch, b.rank - 1), 1)
        if b.is_run(-1) and rows.rank == 1:
            step = rows.strides[0]
            as_good_as_packed = (abs(step) <= 2 * tile.columns) | (size.rows <= 2 * tile.rows)
            is_whole = not is_open(size.columns) and size.columns % tile.columns == 0
            in_place = is_whole and surely(as_good_as_packed)
            return b, [step, tile.columns], b.dtype._narrow or not in_place
        if is_open(size.columns):  # The kernel then sees to the last panel.
            dense = copied(
                plan, b.view((*b.unbroadcast.shape[:batch], *b.shape[batch:]), b.strides)
            )
            return dense.broadcast(b.shape), [size.columns, tile.columns], True
        b = pack(plan, b, tile, batch)
    assert b.buffer.shape[batch:] == (-(-size.columns // tile.columns), size.depth, tile.columns)
    return b.buffer, [tile.columns, size.depth * tile.columns], False


def _suits_reduction(rows: int, b: Buffer) -> bool:
    """Whether the product is one of integers, of a vector, or a few very long sums."""
    depth, columns = b.shape[-2:]
    is_thin = ((columns == 1) & (depth >= 32)) | ((rows <= 3) & (depth > _LONGEST_DOT))
    return b.dtype not in FLOATS or faithfully(is_thin)


def _suits_streaming(plan: Plan, rows: int, b: Buffer) -> bool:
    """Whether a tile would be mostly idle, or packing `b` would take longer than the product."""
    depth, columns = b.shape[-2:]
    (fewest, _), *more = _STREAMED[surely(b.strides[-2] == 1)]
    is_few = rows <= fewest
    for most, size in () if is_frozen(plan, b) else more:  # A frozen one is packed just once.
        is_few |= (rows <= most) & (depth * columns >= size)
    is_odd = (depth < 32) | (depth > _LONGEST_DOT) | (columns < 32)
    return not plan.slices and faithfully(is_few) and not faithfully(is_odd)


@lowers(matmul)
def _matmul(
    plan: Plan,
    results: list[Spec],
    x: Buffer,
    y: Buffer,
    bias: Buffer | None = None,
    *,
    transpose_x: bool,
    transpose_y: bool,
) -> None:
    expect(x, REALS)
    out = plan.result(results[0])
    a, b = x.transposed if transpose_x else x, y.transposed if transpose_y else y
    rows = math.prod(a.shape[:-1]) if b.rank == 2 else a.shape[-2]
    if _suits_reduction(rows, b):
        products = [a.split(-1, 1), b.transposed.split(-2, 1)]  # [..., row, column, k]
        sums = out if bias is None else unrounded(plan, out)
        reduce(plan, operator.mul, products, [sums.split(-1, out.shape[-1])])
        if bias is not None:
            elementwise(plan, operator.add, [sums, bias], [out])
    elif b.rank > 2:
        a, b = (each.broadcast((*out.shape[:-2], *each.shape[-2:])) for each in (a, b))
        if _suits_streaming(plan, rows, b):
            stream(plan, a, b, out, bias)
        else:
            contract(plan, a, b, out, batch=out.rank - 2, bias=bias)
    elif _suits_streaming(plan, rows, b):  # The batch is just more rows.
        stream(plan, as_matrix(plan, a), b, as_matrix(plan, out), bias)
    else:
        contract(plan, a, b, out, bias=bias)


@lowers(level_matmul)
def _level_matmul(
    plan: Plan, results: list[Spec], x: Buffer, y: Buffer, *, transpose_x: bool, transpose_y: bool
) -> None:
    expect(y, [float32])
    if y.rank != 2:
        raise Unsupported("its weight is not a matrix")
    a, b = x.transposed if transpose_x else x, y.transposed if transpose_y else y
    contract(plan, a, b, plan.result(results[0]))
