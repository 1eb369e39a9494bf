"""RoI align and its gradient, channels-last. A box's weights are worked out one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...._core.dtypes import float32, int32, int64
from ...._core.shapes import Shape, Spec
from ...._primitives import roi
from ..buffers import Buffer
from ..codegen.ir import I32, Builder, Type, Value
from ..codegen.memory import Pointer, sweep
from ..kernel import At, Varying, block_size
from ..lowering import expect, lowers
from ..plan import Plan, Unsupported
from .loops import clear, copied
from .windows import channels_last, channels_last_result

_MOST_SAMPLES = 2.0**40  # Of a bin along one axis. Only those inside the image are visited.
_PIXELS = 9  # That a bin typically reads.


def _emit_owners(
    b: Builder, *, boxes: Pointer, counts: Pointer, owners: Pointer, images: Value, total: Value
) -> None:
    """The image of each box. It stops the program where the reference would raise."""
    done = b.variable(0)

    def stop_if(condition: Value) -> None:
        with b.when(condition):
            b.finish(b.constant(1, I32))

    for image in b.range(0, images, hint="images"):
        count = counts[image].to("i64")
        stop_if((count < 0) | (count > total - done.value))
        for box in b.range(done.value, done.value + count, hint="boxes"):
            owners[box] = image
            stop_if(~((abs((boxes + 4 * box).load(4)) < math.inf).fold(Value.__and__)))
        done.value += count
    stop_if(done.value.differs(total))


def _ceiling(x: Value) -> Value:
    """Of a number, within `[0, _MOST_SAMPLES]`. NaN gives 0."""
    x = (x > 0.0).select(x.at_most(_MOST_SAMPLES), 0.0)
    whole = x.to("i64")
    return whole + (whole.to(x.type.element) < x).to("i64")


class _Axis(NamedTuple):
    """Each bin has a row of `weights`, of which it uses those between its two `limits`."""

    bins: Value
    size: Value
    weights: Pointer
    limits: Pointer

    def weigh(self, start: Value, stop: Value, ratio: Value, aligned: bool) -> None:
        b, last = start.builder, (self.size - 1).to("double")
        step = (stop - start if aligned else (stop - start).at_least(1.0)) / self.bins.to("float")
        count = (ratio > 0).select(ratio, _ceiling(step))
        start, step, samples = start.to("double"), step.to("double"), count.at_least(1).to("double")
        for number in b.range(0, self.bins, hint="bins"):
            row, base = self.weights + number * (self.size + 1), number.to("double")
            for span in sweep(b, self.size + 1, b.target.lanes(4)):
                span.store(row, 0.0)
            low, high = b.variable(self.size), b.variable(0)
            ends = [((edge - start) / step - base) * samples for edge in (-2.0, last + 3.0)]
            first = (ratio > 0).select(0, (_ceiling(ends[0]) - 1).at_least(0))
            end = (ratio > 0).select(count, _ceiling(ends[1]).at_most(count))
            for sample in b.range(first, end, hint="samples"):
                point = start + (base + (sample.to("double") + 0.5) / samples) * step
                with b.when((point >= -1.0) & (point <= last + 1.0)):
                    point = point.at_least(0.0).at_most(last)
                    below = point.to("i64")
                    fraction = point - below.to("double")
                    row[below] += ((1.0 - fraction) / samples).to("float")
                    row[below + 1] += (fraction / samples).to("float")
                    low.value = low.value.at_most(below)
                    high.value = high.value.at_least(below + 1 + (fraction > 0.0).to("i64"))
            self.limits[2 * number], self.limits[2 * number + 1] = low.value, high.value

    def taps(self, number: Value) -> Iterator[tuple[Value, Value]]:
        """A loop over the positions that a bin reads, with their weights."""
        b = number.builder
        for position in b.range(self.limits[2 * number], self.limits[2 * number + 1], hint="taps"):
            yield position, self.weights[number * (self.size + 1) + position]


def _emit_regions(
    b: Builder,
    spreads: bool,
    aligned: bool,
    *,
    x: Pointer,
    grids: Pointer,
    boxes: Pointer,
    owners: Pointer,
    scale: Pointer,
    weights: list[Pointer],
    limits: list[Pointer],
    bins: list[Value],
    sizes: list[Value],
    x_steps: list[Value],
    grid_steps: list[Value],
    ratio: Value,
    first: Value,
    count: Value,
    channels: Value,
) -> None:
    """From `x` to the `grids` of `count` boxes, or if it `spreads`, adding those to `x`."""
    lanes, (rows, columns) = b.target.lanes(4), map(_Axis, bins, sizes, weights, limits)
    for box in b.range(first, first + count, hint="boxes"):
        for axis, place in ((rows, 1), (columns, 0)):
            ends = (boxes[4 * box + place + i] * scale[0] - 0.5 * aligned for i in (0, 2))
            axis.weigh(next(ends), next(ends), ratio, aligned)
        image = x + owners[box] * x_steps[0]
        for cell in b.range(0, rows.bins * columns.bins, hint="cells"):
            i, j = cell // columns.bins, cell % columns.bins
            grid = grids + (box * grid_steps[0] + i * grid_steps[1] + j * grid_steps[2])
            for span in sweep(b, channels, lanes):
                value = b.variable(
                    span.load(grid) if spreads else b.constant(0, Type("float", lanes))
                )
                for row, row_weight in rows.taps(i):
                    for column, column_weight in columns.taps(j):
                        pixel = image + (row * x_steps[1] + column * x_steps[2])
                        weight = row_weight * column_weight
                        if spreads:
                            span.store(pixel, value.value.multiply_add(weight, span.load(pixel)))
                        else:
                            value.value = span.load(pixel).multiply_add(weight, value.value)
                if not spreads:
                    span.store(grid, value.value)


def _require_alignment(x: Shape, boxes: Buffer, counts: Buffer, weigh: Any, **_: Any) -> None:
    expect(boxes, [float32])
    expect(counts, [int32, int64])
    fits = len(x) == 4 and boxes.shape[1:] == (4,) and counts.rank == 1 and counts.size <= x[0]
    if weigh is not roi.sampling or not fits:
        raise Unsupported("only roi_align has a kernel")


def _launch(
    plan: Plan, x: Buffer, grids: Buffer, boxes: Buffer, counts: Buffer, options: Any, spreads: bool
) -> None:
    """Boxes may overlap, so threads that spread them share out the channels."""
    (total, *bins, channels), sizes, (scale, ratio, aligned) = grids.shape, x.shape[1:3], options
    if total != boxes.shape[0] or channels != x.shape[-1]:
        raise Unsupported("its operands do not match")
    boxes, owners = copied(plan, boxes), plan.temporary([total], int64)
    counts, lanes = copied(plan, counts), plan.lanes(float32)
    found = {"boxes": boxes, "owners": owners}
    plan.launch(
        _emit_owners, grid=[], cycles=total, counts=counts, images=counts.size, total=total, **found
    )
    block = -(-channels // (plan.threads * lanes)) * lanes
    plan.launch(
        _emit_regions,
        spreads,
        bool(aligned),
        grid=[-(-channels // block) if spreads else total],
        cycles=grids.size * _PIXELS / lanes * 2,
        x=At(x, [block * spreads]),
        grids=At(grids, [block * spreads]),
        scale=plan.constant(scale, float32),
        weights=[plan.scratch(count * (size + 1), float32) for count, size in zip(bins, sizes)],
        limits=[plan.scratch(2 * count, int64) for count in bins],
        bins=bins,
        sizes=list(sizes),
        x_steps=list(x.strides[:3]),
        grid_steps=list(grids.strides[:3]),
        ratio=ratio,
        first=Varying(0, [int(not spreads)]),
        count=total if spreads else 1,
        channels=block_size(channels, block, 0, 1) if spreads else Varying(channels, [0]),
        **found,
    )


@lowers(roi.pool_regions)
def _pool(
    plan: Plan, results: list[Spec], x: Buffer, boxes: Buffer, counts: Buffer, **settings: Any
) -> None:
    expect(x, [float32])
    _require_alignment(x.shape, boxes, counts, **settings)
    grids = channels_last_result(plan, results[0])
    _launch(plan, channels_last(plan, x), grids, boxes, counts, settings["options"], False)


@lowers(roi.spread_regions)
def _spread(
    plan: Plan, results: list[Spec], grids: Buffer, boxes: Buffer, counts: Buffer, **settings: Any
) -> None:
    expect(grids, [float32])
    _require_alignment(results[0].shape, boxes, counts, **settings)
    clear(plan, x := channels_last_result(plan, results[0]))
    _launch(plan, x, channels_last(plan, grids), boxes, counts, settings["options"], True)
