"""Products of a few rows with a matrix, which are bound by reading that matrix.

It is read once, where it lies, and narrow numbers are widened in registers.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator

from ...._core.dims import chosen, larger, surely
from ...._core.dtypes import widened
from ..buffers import Buffer
from ..codegen.ir import Builder, Type, Value, Variable
from ..codegen.memory import COMPUTED, Pointer, Span, sweep
from ..kernel import At, block_size
from ..plan import Plan
from .loops import elementwise, identity, with_runs
from .reduction import reduce

LOOK_AHEAD = 6144  # Bytes. With bfloat16, 512 measured 25% slower.
UNIT_BYTES = 1 << 13  # Small, so that threads get even shares of a small matrix.
_ABREAST = 4  # Sums under way at once, for each row.
_DEPTH, _WIDTH = 64, 4096  # Of a unit that adds up rows. Its sums stay in the L1 cache.


def batches(b: Builder, count: Value, *sizes: int) -> Iterator[list[Value]]:
    """Positions up to `count`, as many at a time as the first of `sizes` that still fits.

    Each size is half of the one before, or 1. The body is emitted once for each.
    """
    start: Value | int = 0
    for size in sizes:
        for first in b.range(start, count & -size, size, "batches"):
            yield [first + i for i in range(size)]
        start = count & -size


def _read(span: Span, line: Pointer, ahead: Value | int) -> Value:
    if span.mask is None:
        (line + (span.start + ahead)).prefetch()
    return span.load(line)


def _emit_dots(
    b: Builder,
    is_one_row: bool,
    *,
    x: Pointer,
    matrix: Pointer,
    bias: Pointer,
    out: Pointer,
    steps: list[Value],
    ahead: Value,
    rows: Value,
    columns: Value,
    depth: Value,
) -> None:
    """Each column of the matrix is a run.

    One row goes down one column at a time, which reads memory in order and measured 10% faster.
    More rows take several columns abreast, and repeat the last where too few are left.
    """
    x_step, matrix_step, bias_step, out_step = steps
    lanes = b.target.lanes(widened(x.dtype).itemsize)
    zero = b.constant(0, Type(COMPUTED[x.dtype], lanes))
    abreast, chains = (1, _ABREAST) if is_one_row else (_ABREAST, 1)
    whole = depth & -(chains * lanes) if is_one_row else b.constant(0)
    for first in b.range(0, columns, abreast, "columns"):
        own = [(first + i).at_most(columns - 1) for i in range(abreast)]
        for batch in [[b.constant(0)]] if is_one_row else batches(b, rows, 2, 1):
            places = list(itertools.product(own, batch))
            totals = [[b.variable(zero) for _ in places] for _ in range(chains)]
            lines = [matrix + each * matrix_step for each in own], [x + i * x_step for i in batch]
            for start in b.range(0, whole, chains * lanes, "chains") if is_one_row else ():
                for chain, sums in enumerate(totals):
                    _add_products(Span(start + chain * lanes, lanes), *lines, ahead, sums)
            for span in sweep(b, depth - whole, lanes):
                _add_products(span._replace(start=span.start + whole), *lines, ahead, totals[0])
            for (column, row), parts in zip(places, zip(*totals)):
                total = functools.reduce(operator.add, (each.value for each in parts))
                out[row * out_step + column] = total.fold(operator.add) + bias[column * bias_step]


def _add_products(
    span: Span, columns: list[Pointer], rows: list[Pointer], ahead: Value, sums: list[Variable]
) -> None:
    weights = [_read(span, column, ahead) for column in columns]
    factors = [span.load(row) for row in rows]
    for (weight, factor), total in zip(itertools.product(weights, factors), sums):
        total.value = weight.to(factor.type.element).multiply_add(factor, total.value)


def _emit_add_rows(
    b: Builder,
    *,
    x: Pointer,
    matrix: Pointer,
    out: Pointer,
    steps: list[Value],
    rows: Value,
    columns: Value,
    depth: Value,
) -> None:
    """Each row of the matrix is a run. Those read abreast lie far apart, so none of them jumps."""
    x_step, matrix_step, out_step = steps
    lanes, share = b.target.lanes(out.dtype.itemsize), depth // _ABREAST
    ahead = LOOK_AHEAD // _ABREAST // matrix.dtype.itemsize
    for row in b.range(0, rows, hint="rows"):
        for span in sweep(b, columns, lanes):
            span.store(out + row * out_step, 0.0)
    for start, stop, streams in ((0, share, _ABREAST), (share * _ABREAST, depth, 1)):
        for first in b.range(start, stop, hint="depth"):
            own = [first + share * i for i in range(streams)]
            for batch in batches(b, rows, 2, 1):
                factors = [[x[row * x_step + k].spread(lanes) for k in own] for row in batch]
                for span in sweep(b, columns, lanes):
                    weights = [_read(span, matrix + k * matrix_step, ahead) for k in own]
                    for row, scales in zip(batch, factors):
                        total = span.load(out + row * out_step)
                        for weight, scale in zip(weights, scales):
                            total = weight.to(scale.type.element).multiply_add(scale, total)
                        span.store(out + row * out_step, total)


def _cycles(matrix: Buffer, rows: int) -> float:
    return matrix.size * (matrix.dtype.itemsize + rows) / 8


def _at(buffer: Buffer, *strides: int) -> At:
    return At(buffer, (*buffer.strides[:-2], *strides))


def _by_columns(plan: Plan, x: Buffer, matrix: Buffer, out: Buffer, bias: Buffer | None) -> None:
    (*batch, rows, depth), columns = x.shape, out.shape[-1]
    bias = (bias or plan.constant(0, x.dtype)).broadcast((columns,))
    size, is_one_row = depth * matrix.dtype.itemsize, surely(rows == 1)
    block = larger(UNIT_BYTES // (size * _ABREAST), 1) * _ABREAST
    abreast = 1 if is_one_row else _ABREAST
    later = -(-LOOK_AHEAD // (size * abreast)) * abreast * matrix.strides[-1]
    plan.launch(
        _emit_dots,
        is_one_row,
        grid=(*batch, -(-columns // block)),
        cycles=_cycles(matrix, rows),
        x=_at(x, 0),
        matrix=_at(matrix, block * matrix.strides[-1]),
        bias=At(bias, (*[0] * len(batch), block * bias.strides[0])),
        out=_at(out, block),
        steps=[x.strides[-2], matrix.strides[-1], bias.strides[0], out.strides[-2]],
        ahead=chosen(size < LOOK_AHEAD, later, LOOK_AHEAD // abreast // matrix.dtype.itemsize),
        rows=rows,
        columns=block_size(columns, block, -1, len(batch) + 1),
        depth=depth,
    )


def _by_rows(plan: Plan, x: Buffer, matrix: Buffer, out: Buffer, bias: Buffer | None) -> None:
    (*batch, rows, depth), columns = x.shape, out.shape[-1]
    width, rank, parts = _WIDTH // rows // 64 * 64, len(batch) + 2, -(-depth // _DEPTH)
    is_direct = surely(parts == 1) and not (bias or out.dtype._narrow)
    sums = out.split(0, 1) if is_direct else plan.temporary((parts, *out.shape), widened(x.dtype))
    plan.launch(
        _emit_add_rows,
        grid=(*batch, parts, -(-columns // width)),
        cycles=_cycles(matrix, rows),
        x=_at(x, _DEPTH, 0),
        matrix=_at(matrix, _DEPTH * matrix.strides[-2], width),
        out=_at(sums.item(0), sums.strides[0], width),
        steps=[x.strides[-2], matrix.strides[-2], sums.strides[-2]],
        rows=rows,
        columns=block_size(columns, width, -1, rank),
        depth=block_size(depth, _DEPTH, -2, rank),
    )
    if bias:
        elementwise(plan, operator.add, [sums.item(0), bias], [sums.item(0)])
    if not is_direct:
        reduce(plan, identity, [sums], [out])


def stream(plan: Plan, x: Buffer, matrix: Buffer, out: Buffer, bias: Buffer | None = None) -> None:
    """`out = x @ matrix + bias`, all with one batch. The rows of `out` must be runs."""
    with plan.scope():
        if surely(matrix.strides[-2] == 1):
            _by_columns(plan, with_runs(plan, x), matrix, out, bias)
        else:
            _by_rows(plan, with_runs(plan, x), with_runs(plan, matrix), out, bias)
