"""Work along a graph's edges. Nodes are checked first, and clamped as they become offsets."""

from __future__ import annotations

import operator
from typing import Any

from ...._core.dtypes import MOST_PLAIN_TERMS, int32, int64
from ...._core.shapes import Spec
from ...._primitives import edges
from ..buffers import Buffer
from ..codegen.ir import Builder, Type, Value
from ..codegen.memory import CACHE_LINE, COMPUTED, Pointer, Span, sweep
from ..kernel import At, block_size
from ..lowering import expect, lowers
from ..plan import Plan, Unsupported
from .checks import check_range
from .loops import with_runs

_ROWS, _EDGES = 64, 2048  # In a unit.
_LOOK_AHEAD = 8  # Edges. Rows are read in an order that the processor cannot foresee.


def _clamped(node: Value, count: Value) -> Value:
    return node.to("i64").at_least(0).at_most(count - 1)


def _prefetch(start: Pointer, lanes: int) -> None:
    for offset in range(0, lanes, CACHE_LINE // start.dtype.itemsize):
        (start + offset).prefetch()


def _lanes(plan: Plan, x: Buffer) -> int:
    """Up to four vectors at once, so that their sums overlap."""
    vector = plan.lanes(x.dtype)
    return next((n for n in (1, vector, 2 * vector) if x.shape[1] <= n), 4 * vector)


def _emit_sort(
    b: Builder,
    is_weighted: bool,
    *,
    sources: Pointer,
    targets: Pointer,
    weights: Pointer,
    count: Value,
    height: Value,
    rows: Value,
    homes: Pointer,
    starts: Pointer,
    nodes: Pointer,
    scales: Pointer,
) -> None:
    """A counting sort by target. Those of row `r` end up from `starts[r]` to `starts[r + 1]`."""
    for row in b.range(0, rows + 2, hint="clear"):
        starts[row] = 0
    for edge in b.range(0, count, hint="count"):
        row = _clamped(targets[edge], rows)
        homes[edge] = row.to("i32")
        starts[row + 2] += 1
    for row in b.range(2, rows + 1, hint="totals"):
        starts[row] += starts[row - 1]
    for edge in b.range(0, count, hint="place"):
        cursor = starts + (homes[edge].to("i64") + 1)
        slot = cursor[0]
        cursor[0] = slot + 1
        nodes[slot] = _clamped(sources[edge], height).to("i32")
        if is_weighted:
            scales[slot] = weights[edge]


def _by_target(
    plan: Plan,
    x: Buffer,
    sources: Buffer,
    targets: Buffer,
    out: Spec,
    weights: Buffer | None = None,
) -> tuple[dict[str, Any], Buffer]:
    """Sort the edges. Gives the arguments of a kernel that pools their rows, and their weights."""
    expect(x)
    (height, width), count, size = x.shape, out.shape[0], sources.size
    if max(height, count) >= 2**31:
        raise Unsupported("too many nodes")
    check_range(plan, sources, 0, height)
    check_range(plan, targets, 0, count)
    x, starts = with_runs(plan, x), plan.temporary([count + 2], int64)
    homes, nodes = (plan.temporary([size], int32) for _ in range(2))
    scales = plan.temporary([1 if weights is None else size], x.dtype)
    plan.launch(
        _emit_sort,
        weights is not None,
        grid=[1],
        cycles=size * 10,
        sources=with_runs(plan, sources),
        targets=with_runs(plan, targets),
        weights=scales if weights is None else with_runs(plan, weights),
        count=size,
        height=height,
        rows=count,
        homes=homes,
        starts=starts,
        nodes=nodes,
        scales=scales,
    )
    arguments = {
        "grid": [-(-count // _ROWS)],
        "cycles": (size + count) * (5 + width / 4),
        "x": x,
        "stride": x.strides[0],
        "starts": At(starts, [_ROWS]),
        "nodes": nodes,
        "last": size - 1,
        "out": At(plan.result(out), [_ROWS * width]),
        "rows": block_size(count, _ROWS, 0, 1),
        "width": width,
    }
    return arguments, scales


def _read(span: Span, x: Pointer, stride: Value, nodes: Pointer, edge: Value, last: Value) -> Value:
    later = nodes[(edge + _LOOK_AHEAD).at_most(last)]
    _prefetch(x + later.to("i64") * stride + span.start, span.lanes)
    return span.load(x + nodes[edge].to("i64") * stride)


def _emit_sum(
    b: Builder,
    lanes: int,
    is_weighted: bool,
    *,
    x: Pointer,
    stride: Value,
    starts: Pointer,
    nodes: Pointer,
    last: Value,
    scales: Pointer,
    out: Pointer,
    rows: Value,
    width: Value,
) -> None:
    kind = COMPUTED[x.dtype]
    for row in b.range(0, rows, hint="rows"):
        first, end = starts[row], starts[row + 1]
        for span in sweep(b, width, lanes):
            total = b.variable(b.constant(0, Type("double", lanes)))
            for start in b.range(first, end, MOST_PLAIN_TERMS, "blocks"):
                part = b.variable(b.constant(0, Type(kind, lanes)))
                for edge in b.range(start, end.at_most(start + MOST_PLAIN_TERMS), hint="edges"):
                    terms = _read(span, x, stride, nodes, edge, last)
                    part.value = terms.multiply_add(scales[edge if is_weighted else 0], part.value)
                total.value += part.value.to("double")
            span.store(out + row * width, total.value.to(kind))


@lowers(edges.edge_sum)
def _sum(
    plan: Plan,
    results: list[Spec],
    x: Buffer,
    weights: Buffer,
    sources: Buffer,
    targets: Buffer,
    *,
    count: int,
) -> None:
    varying = weights if weights.strides[0] else None
    arguments, scales = _by_target(plan, x, sources, targets, results[0], varying)
    scales = weights if varying is None else scales
    plan.launch(_emit_sum, _lanes(plan, x), varying is not None, scales=scales, **arguments)


def _emit_best(
    b: Builder,
    lanes: int,
    largest: bool,
    *,
    x: Pointer,
    stride: Value,
    starts: Pointer,
    nodes: Pointer,
    last: Value,
    out: Pointer,
    rows: Value,
    width: Value,
) -> None:
    for row in b.range(0, rows, hint="rows"):
        first, end = starts[row], starts[row + 1]
        for span in sweep(b, width, lanes):
            best = b.variable(b.constant(0, Type(COMPUTED[x.dtype], lanes)))
            winner = b.variable(b.constant(-1, Type("i32", lanes)))
            for edge in b.range(first, end, hint="edges"):
                new, old = _read(span, x, stride, nodes, edge, last), best.value
                stays = ((new <= old if largest else new >= old) | old.differs(old)) & (
                    edge > first
                )
                best.value = stays.select(old, new)
                winner.value = stays.select(winner.value, nodes[edge])
            span.store(out + row * width, winner.value.to("i64"))


@lowers(edges.edge_best)
def _best(
    plan: Plan,
    results: list[Spec],
    x: Buffer,
    sources: Buffer,
    targets: Buffer,
    *,
    count: int,
    largest: bool,
) -> None:
    arguments, _ = _by_target(plan, x, sources, targets, results[0])
    plan.launch(_emit_best, _lanes(plan, x), largest, **arguments)


def _emit_dots(
    b: Builder,
    lanes: int,
    *,
    tables: list[Pointer],
    heights: list[Value],
    strides: list[Value],
    sources: Pointer,
    targets: Pointer,
    out: Pointer,
    count: Value,
    width: Value,
) -> None:
    def rows_of(edge: Value) -> list[Pointer]:
        sides = zip(tables, (sources, targets), heights, strides)
        return [table + _clamped(nodes[edge], n) * stride for table, nodes, n, stride in sides]

    for edge in b.range(0, count, hint="edges"):
        for row in rows_of((edge + _LOOK_AHEAD).at_most(count - 1)):
            _prefetch(row, lanes)
        first, second = rows_of(edge)
        total = b.variable(b.constant(0, Type(COMPUTED[out.dtype], lanes)))
        for span in sweep(b, width, lanes):
            total.value = span.load(first).multiply_add(span.load(second), total.value)
        out[edge] = total.value.fold(operator.add)


@lowers(edges.edge_dots)
def _dots(
    plan: Plan, results: list[Spec], x: Buffer, y: Buffer, sources: Buffer, targets: Buffer
) -> None:
    expect(x)
    check_range(plan, sources, 0, x.shape[0])
    check_range(plan, targets, 0, y.shape[0])
    tables = [with_runs(plan, x), with_runs(plan, y)]
    plan.launch(
        _emit_dots,
        _lanes(plan, x),
        grid=[-(-sources.size // _EDGES)],
        cycles=sources.size * (10 + x.shape[1] / 2),
        tables=tables,
        heights=[each.shape[0] for each in tables],
        strides=[each.strides[0] for each in tables],
        sources=At(with_runs(plan, sources), [_EDGES]),
        targets=At(with_runs(plan, targets), [_EDGES]),
        out=At(plan.result(results[0]), [_EDGES]),
        count=block_size(sources.size, _EDGES, 0, 1),
        width=x.shape[1],
    )
