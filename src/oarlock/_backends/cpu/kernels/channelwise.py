"""Convolution of images in which each channel has a filter of its own.

A few neighbouring outputs are summed together, so that each pixel is loaded once for a row of
taps. Pixels are found through a table of addresses, in which those outside the image are zeros.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...._core.dims import is_open
from ...._core.dtypes import int64, widened
from ...._core.shapes import Shape
from ...._primitives.convolution import Geometry
from ..buffers import Buffer
from ..codegen.ir import I64, Builder, Value
from ..codegen.memory import CACHE_LINE, Pointer
from ..kernel import At, Varying, block_size
from ..plan import Plan
from .epilogue import Finish, take_epilogue
from .frozen import prepared
from .loops import copied, with_runs
from .windows import channels_last

_STRIP_BYTES = 1 << 16
_ALIASING, _MOST_ROWS = 256, 12
_WIDEST = 31  # Taps in a row of a filter, which are written out in the code.
_PIXELS = (8, 7)  # Fewer would wait for each other's sums, and more need too many registers.


def suits(weight: Shape, groups: int) -> bool:
    return len(weight) == 4 and groups > 1 and weight[:2] == (groups, 1) and weight[3] <= _WIDEST


class _Row(NamedTuple):
    """The outputs that are summed together, and their windows along a row."""

    pixels: int
    taps: int
    stride: int
    dilation: int

    @property
    def uses(self) -> dict[int, list[tuple[int, int]]]:
        """For each column that is read, in order: the outputs and the taps that meet there."""
        found: dict[int, list[tuple[int, int]]] = {}
        for pixel, tap in np.ndindex(self.pixels, self.taps):
            found.setdefault(pixel * self.stride + tap * self.dilation, []).append((pixel, tap))
        return dict(sorted(found.items()))

    @property
    def span(self) -> int:
        return self.pixels * self.stride

    def pitch(self, lanes: int) -> int:
        return -(-len(self.uses) // lanes) * lanes


def _emit_channelwise(
    b: Builder,
    row: _Row,
    lanes: int,
    *,
    x: Pointer,
    filters: Pointer,
    bias: Pointer,
    out: Pointer,
    zeros: Pointer,
    spare: Pointer,
    table: Pointer,
    first_top: Value,
    first_left: Value,
    down: list[Value],
    across: list[Value],
    rows: Value,
    columns: Value,
    channels: Value,
    finish: Finish,
) -> None:
    """Part of a strip. `across` has the image's width and step. `down` has its height, the taps,
    their dilation, its step, the stride, and the step of `out`.
    """
    (height, taps, dilation, row_step, stride, out_step), (width, step) = down, across
    words, uses, size = b.target.lanes(8), row.uses, x.dtype.itemsize
    pitch = row.pitch(words)
    offsets = [*uses, *[0] * (pitch - len(uses))]
    for number in b.range(0, rows, hint="outputs"):
        top, target = first_top + number * stride, out + number * out_step
        for column in b.range(0, columns, row.pixels, "columns"):
            left = column * row.stride + first_left
            for first in range(0, pitch, words):
                places = b.vector(offsets[first : first + words]) + left
                is_inside = (places >= 0) & (places < width)
                starts = places * (step * size) + x.word
                for i in b.range(0, taps, hint="addresses"):
                    y = top + i * dilation
                    counts = is_inside & (y >= 0) & (y < height)
                    found = counts.select(starts + y * row_step * size, zeros.word)
                    (table + (i * pitch + first)).store(found, words)
            next_row = top + (taps - 1) * dilation + 1
            below = x + (next_row * row_step + (left + row.taps // 2) * step)
            for offset in b.range(0, channels * row.span, CACHE_LINE // size, "prefetch"):
                for k in range(min(row.stride, 2)):
                    (below + (offset + row_step * k)).prefetch()
            for offset in b.range(0, channels * row.pixels, CACHE_LINE // size, "prefetch"):
                (target + ((column + row.pixels) * channels + offset)).prefetch(to_write=True)
            results = Pointer(b.stack(I64, row.pixels), int64)
            for k in range(row.pixels):
                own = target + (column + k) * channels
                results[k] = (column + k < columns).select(own.word, spare.word)
            for start in b.range(0, channels, lanes, "channels"):
                channel = start.at_most(channels - lanes)  # The last vector may overlap another.
                shift = (bias + channel).load(lanes)
                totals = [b.variable(shift) for _ in range(row.pixels)]
                for i in b.range(0, taps, hint="rows"):
                    line = filters + (i * row.taps * channels + channel)
                    addresses = table + i * pitch
                    weights = [(line + channels * j).load(lanes) for j in range(row.taps)]
                    for position, pairs in enumerate(uses.values()):
                        value = (addresses.follow(position, x.dtype) + channel).load(lanes)
                        for k, j in pairs:
                            totals[k].value = value.multiply_add(weights[j], totals[k].value)
                for k, total in enumerate(totals):
                    (results.follow(k, out.dtype) + channel).store(total.value, lanes)
        finish(target, columns, channels, 0, channels)


def convolve(
    plan: Plan, x: Buffer, weight: Buffer, bias: Buffer | None, out: Buffer, geometry: Geometry
) -> None:
    """`out` is channels-last and dense."""
    x, by_tap = channels_last(plan, x), weight.move(0, -1)
    channels, _, rows, taps = weight.shape
    lanes, columns = min(plan.lanes(out.dtype), 1 << int(channels).bit_length() - 1), out.shape[2]
    pixels = _PIXELS[0] if is_open(columns) else min(_PIXELS, key=lambda n: -columns % n)
    if channels * x.dtype.itemsize % _ALIASING == 0 and 2 * plan.target.vector_bytes == CACHE_LINE:
        lanes, pixels = 2 * lanes, 4  # Such pixels evict each other, so a line is used up at once.
    row = _Row(pixels, int(taps), geometry.stride[1], geometry.dilation[1])
    filters = prepared(plan, by_tap, np.asarray) or copied(plan, by_tap)
    bias = bias or plan.constant(np.full(channels, -0.0), widened(out.dtype))
    # Going down one strip after another, the rows that two outputs share stay in the cache.
    blocks = max(_STRIP_BYTES // (rows * row.span * channels * x.dtype.itemsize), 1)
    strip = blocks * pixels
    # A thread keeps to the rows that it had in the step before, and will have in the next.
    height = -(-out.shape[1] // (-(-out.shape[1] // (_MOST_ROWS * plan.threads)) * plan.threads))
    height = 1 if plan.is_passed(out) else height
    finish, cost = take_epilogue(plan, out)
    plan.launch(
        _emit_channelwise,
        row,
        lanes,
        grid=(out.shape[0], -(-out.shape[1] // height), -(-columns // strip)),
        cycles=out.size * (rows * taps / lanes + (1 + cost) / 2),
        x=At(x, (x.strides[0], 0, 0)),
        filters=filters,
        bias=with_runs(plan, bias),
        out=At(out, (out.strides[0], height * out.strides[1], strip * channels)),
        zeros=plan.constant(np.zeros(channels), x.dtype),
        spare=plan.scratch(channels, out.dtype),
        table=plan.scratch(rows * row.pitch(plan.lanes(int64)), int64),
        first_top=Varying(-geometry.padding[0][0], (0, height * geometry.stride[0], 0)),
        first_left=Varying(-geometry.padding[1][0], (0, 0, strip * row.stride)),
        down=[
            x.shape[1],
            rows,
            geometry.dilation[0],
            x.strides[1],
            geometry.stride[0],
            out.strides[1],
        ],
        across=[x.shape[2], x.strides[2]],
        rows=block_size(out.shape[1], height, 1, 3),
        columns=block_size(columns, strip, 2, 3),
        channels=channels,
        finish=finish,
    )
