"""Lowerings of the primitives that only rearrange elements."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

from ...._core.dims import is_open
from ...._core.shapes import Shape, Spec
from ...._core.spans import RANGES, length
from ...._primitives import movement
from ...._primitives.assignment import store
from ...._primitives.movement import Region
from ..buffers import Buffer
from ..codegen.ir import Builder, Value
from ..codegen.memory import Pointer, sweep
from ..kernel import At, Varying, block_size
from ..lowering import FLOATS, REALS, expect, lowers
from ..plan import Plan
from .loops import UNIT_ELEMENTS, clear, common_order, copy, elementwise


@lowers(movement.copy)
def _copy(plan: Plan, results: list[Spec], x: Buffer) -> None:
    copy(plan, x, plan.result(results[0]))


@lowers(store)
def _store(plan: Plan, results: list[Spec] | None, target: Buffer, value: Buffer) -> None:
    copy(plan, value, plan.result(results[0]) if results else target)


def _emit_iota(b: Builder, *, out: Pointer, first: Value, count: Value) -> None:
    for span in sweep(b, count, b.target.lanes(8)):
        span.store(out, b.vector(range(span.lanes)) + (first + span.start))


def count_up(plan: Plan, out: Buffer) -> None:
    """Fill a run of int64 with 0, 1, 2, ..."""
    plan.launch(
        _emit_iota,
        grid=[-(-out.size // UNIT_ELEMENTS)],
        cycles=out.size / 2,
        out=At(out, [UNIT_ELEMENTS]),
        first=Varying(0, [UNIT_ELEMENTS]),
        count=block_size(out.size, UNIT_ELEMENTS, 0, 1),
    )


@lowers(movement.iota)
def _iota(plan: Plan, results: list[Spec], *, size: int) -> None:
    count_up(plan, plan.result(results[0]))


def _order_of(parts: Sequence[Buffer]) -> Shape:
    widest = max(parts, key=lambda part: part.size)
    return common_order([widest], widest.shape)


@lowers(movement.concat)
def _concat(plan: Plan, results: list[Spec], *parts: Buffer, axis: int) -> None:
    out, start = plan.result(results[0], _order_of(parts)), 0
    for part in parts:
        if (target := out.narrow(axis, start, part.shape[axis])) != part:  # Or it was made there.
            copy(plan, part, target)
        start += part.shape[axis]


def _inside(buffer: Buffer, region: Any) -> Buffer:
    for axis, part in reversed(list(enumerate(region))):
        if type(part) in RANGES:
            buffer = buffer.narrow(axis, part.start, length(part), part.step)
        else:
            buffer = buffer.move(axis, 0).item(part)
    return buffer


def _tile_exactly(regions: Sequence[Region], shape: Shape) -> bool:
    """Whether the regions are the pieces of a split along one axis."""
    spans = [
        [part if isinstance(part, range) else range(part, part + 1) for part in region]
        + [range(size) for size in shape[len(region) :]]
        for region in regions
    ]
    cut = [axis for axis, size in enumerate(shape) if any(len(s[axis]) < size for s in spans)]
    if len(cut) != 1:
        return False
    positions = sorted(itertools.chain.from_iterable(span[cut[0]] for span in spans))
    return positions == list(range(shape[cut[0]]))


def _clear_around(plan: Plan, out: Buffer, region: Any) -> None:
    for axis, part in enumerate(region):
        end = part.start + length(part)
        for start, count in ((0, part.start), (end, out.shape[axis] - end)):
            if count:
                clear(plan, out.narrow(axis, start, count))
        out = out.narrow(axis, part.start, length(part))


def _plus_zero(x: Value) -> Value:
    """It turns -0 into 0, as adding into cleared memory does where sizes are open."""
    return x + 0.0


@lowers(movement.embed)
def _embed(
    plan: Plan, results: list[Spec], *parts: Buffer, shape: Shape, regions: tuple[Region, ...]
) -> None:
    same_rank = all(part.rank == len(shape) for part in parts)
    out = plan.result(results[0], _order_of(parts) if same_rank else None)
    fills = not is_open((regions, shape)) and sum(part.size for part in parts) == math.prod(shape)
    tiled = fills and _tile_exactly(regions, shape)
    if same_rank and all(getattr(each, "step", None) == 1 for each in regions[0]):
        _clear_around(plan, out, regions[0] if not tiled else ())
    elif not tiled and parts[0].size < out.size:
        clear(plan, out)
    for index, (part, region) in enumerate(zip(parts, regions)):
        target = _inside(out, region)
        if index == 0 or (tiled and part.dtype not in FLOATS):
            copy(plan, part, target)
        elif tiled:
            elementwise(plan, _plus_zero, [part], [target])
        else:
            expect(part, REALS)
            elementwise(plan, operator.add, [target, part], [target])
