"""The kernels: one for a convolution or its input's gradient, and one for its filters'."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ....._core.dtypes import int64
from ...codegen.ir import I64, Builder, Type, Value
from ...codegen.memory import Pointer, sweep
from ..epilogue import Finish
from ..gemm import Tile, add_outer_product
from .transforms import (
    PATCH,
    PLANES,
    SPAN,
    evaluated,
    from_inputs,
    gathered,
    scaled,
    squared,
)

_LINE = 16  # Channels in a cache line.
_SOUND = 2.0**40  # Results below this have met no infinity, nor come near overflow on the way.


class _Image(NamedTuple):
    """Channels-last memory, in which a patch's square begins `top` and `left` before the patch."""

    start: Pointer
    sample_step: Value
    row_step: Value
    column_step: Value
    height: Value
    width: Value
    top: Value
    left: Value

    def square(self, corner: tuple[Value, Value, Value], size: int) -> list[tuple[Value, Value]]:
        """For each pixel of a square: whether it is in the image, and its offset."""
        sample, y, x = corner[0], corner[1] - self.top, corner[2] - self.left
        rows = [
            ((y + i >= 0) & (y + i < self.height), (y + i) * self.row_step) for i in range(size)
        ]
        columns = [
            ((x + j >= 0) & (x + j < self.width), (x + j) * self.column_step) for j in range(size)
        ]
        base = sample * self.sample_step
        return [(a & b, base + down + across) for a, down in rows for b, across in columns]


def _addresses(b: Builder, image: _Image, corner: Any, size: int, outside: Pointer) -> Pointer:
    """A table with the address of each pixel of a square, or of `outside`."""
    table, beyond = Pointer(b.stack(I64, size * size), int64), outside.word
    for i, (inside, offset) in enumerate(image.square(corner, size)):
        table[i] = inside.select((image.start + offset).word, beyond)
    return table


def _corner(corners: Pointer, patch: Value) -> Any:
    return tuple(corners[patch * 3 + i] for i in range(3))


def _transform(
    b: Builder,
    transform: Callable[[Sequence[Any]], list[Any]],
    size: int,
    image: _Image,
    corners: Pointer,
    patches: Value,
    channels: Value,
    zeros: Pointer,
    planes: Pointer,
    steps: tuple[Value, Value | int],
) -> None:
    """Fill `planes[plane, patch, channel]`, whose first two axes have `steps`."""
    lanes = b.target.lanes(4)
    for patch in b.range(0, patches, hint="patches"):
        table = _addresses(b, image, _corner(corners, patch), size, zeros)
        for first in b.range(0, channels, lanes, "channels"):
            channel = first.at_most(channels - lanes)  # The last vector may overlap another.
            pixels = [
                (table.follow(i, image.start.dtype) + channel).load(lanes)
                for i in range(size * size)
            ]
            with b.when((first & (_LINE - 1)).equals(0)):  # What the next patch adds to this one.
                for i in range(size * size):
                    if i % size >= size - PATCH:
                        pixel = table.follow(i, image.start.dtype)
                        (pixel + (channel + image.column_step * PATCH)).prefetch()
            place = planes + (patch * steps[1] + channel)
            for value in squared(transform, pixels):
                place.store(value, lanes)
                place += steps[0]


def _multiply(
    b: Builder,
    tile: Tile,
    a: Pointer,
    a_steps: tuple[Value | int, Value | int],
    panel: Pointer,
    depth: Value,
    c: Pointer,
    adds: Value | None,
    ahead: Pointer | None = None,
) -> None:
    """One tile of `c (+)= a @ panel`, where `c` is as wide as the panel."""
    zero, lanes = b.constant(0, Type("float", tile.lanes)), tile.lanes
    sums = [[b.variable(zero) for _ in range(tile.vectors)] for _ in range(tile.rows)]
    rows = [a + a_steps[0] * i for i in range(tile.rows)]
    for k in b.range(0, depth, hint="products"):
        if ahead is not None:
            (ahead + k * 16).prefetch()
        column = [row + k * a_steps[1] for row in rows]
        add_outer_product(tile, column, panel + k * tile.columns, sums)
    totals = [total for row in sums for total in row]
    if adds is not None:
        with b.when(adds):
            for i, total in enumerate(totals):
                total.value += (c + i * lanes).load(lanes)
    for i, total in enumerate(totals):
        (c + i * lanes).store(total.value, lanes)


def _size(values: Sequence[Value]) -> Value:
    return functools.reduce(operator.add, map(abs, values))


def _is_spoilt(size: Value) -> Value:
    return ~(size.fold(operator.add) < _SOUND)


def _convolve_directly(
    b: Builder,
    tile: Tile,
    sources: Pointer,
    x: Pointer,
    inputs: Value,
    taps: Pointer,
    tap_steps: list[Value],
    row: Value,
) -> list[Value]:
    """One vector of channels for one row of a patch, whose square of `x` is at `sources`."""
    sums = [b.variable(b.constant(0, Type("float", tile.lanes))) for _ in range(PATCH)]
    for tap in b.range(0, 9, hint="taps"):
        down, across = tap // 3, tap % 3
        pixels = [sources.follow((row + down) * SPAN + across + j, x.dtype) for j in range(PATCH)]
        panel = taps + (down * tap_steps[0] + across * tap_steps[1])
        for k in b.range(0, inputs, hint="products"):
            weights = (panel + k * tile.columns).load(tile.lanes)
            for pixel, total in zip(pixels, sums):
                total.value = weights.multiply_add(pixel[k], total.value)
    return [total.value for total in sums]


def emit_winograd(
    b: Builder,
    tile: Tile,
    is_whole: bool,
    *,
    x: Pointer,
    x_layout: list[Value],
    out: Pointer,
    out_layout: list[Value],
    filters: Pointer,
    taps: Pointer,
    tap_steps: list[Value],
    bias: Pointer,
    corners: Pointer,
    zeros: Pointer,
    scratch: list[Pointer],
    steps: list[Value],
    patches: Value,
    inputs: Value,
    outputs: Value,
    earlier: Pointer,
    adds: Value,
    first_column: Value,
    finish: Finish,
) -> None:
    """`is_whole` says that the outputs are a whole number of vectors.

    If it `adds`, that is `earlier`, which is laid out as `out` is.
    """
    (v, m, spare), (v_step, m_step, filter_step), lanes = scratch, steps, tile.lanes
    image, result = _Image(x, *x_layout), _Image(out, *out_layout)
    _transform(b, from_inputs, SPAN, image, corners, patches, inputs, zeros, v, (v_step, inputs))
    for plane in b.range(0, PLANES):  # Whatever a tile hangs over must not be slow to multiply.
        end = (patches + (tile.rows - 1)) // tile.rows * tile.rows
        for position in b.range(patches * inputs, end * inputs, lanes, "overhang"):
            (v + (plane * v_step + position)).store(0.0, lanes)
    for column in b.range(0, outputs, tile.columns, "panels"):
        for plane in b.range(0, PLANES, hint="planes"):
            panel = filters + (plane * filter_step + column * inputs)
            for row in b.range(0, patches, tile.rows, "rows"):
                a, c = (
                    v + (plane * v_step + row * inputs),
                    m + (plane * m_step + row * tile.columns),
                )
                ahead = panel + (filter_step + row // tile.rows % tile.vectors * inputs * lanes)
                _multiply(b, tile, a, (inputs, 1), panel, inputs, c, None, ahead)
        width = (outputs - column).at_most(tile.columns)
        for patch in b.range(0, patches, hint="patches"):
            corner = _corner(corners, patch)
            table = _addresses(b, result, corner, PATCH, spare)
            size = b.variable(b.constant(0, Type("float", lanes)))
            for span in sweep(b, width, lanes, is_whole):
                place, planes = m + (patch * tile.columns + span.start), []
                for _ in range(PLANES):
                    planes.append(place.load(lanes))
                    place += m_step
                shift = span.load(bias + column)
                values = squared(lambda row: gathered(row, PATCH), planes)
                for i, value in enumerate(values):
                    span.store(table.follow(i, out.dtype) + column, value + shift)
                size.value += _size(values)
            with b.when(_is_spoilt(size.value)):
                sources = _addresses(b, image, corner, SPAN, zeros)
                for span in sweep(b, width, lanes, is_whole):
                    shift = span.load(bias + column)
                    own = taps + (column * inputs + span.start)
                    for row in b.range(0, PATCH, hint="rows"):
                        values = _convolve_directly(
                            b, tile, sources, x, inputs, own, tap_steps, row
                        )
                        for j, value in enumerate(values):
                            pixel = table.follow(row * PATCH + j, out.dtype)
                            span.store(pixel + column, value + shift)
    for patch in b.range(0, patches, hint="finish"):
        sample, top, left = _corner(corners, patch)
        start = sample * result.sample_step + left * result.column_step
        pixels = (result.width - left).at_most(PATCH)
        for y in b.range(top, (top + PATCH).at_most(result.height), hint="rows"):
            row = start + y * result.row_step
            for position in b.range(0, pixels * adds, hint="add"):
                sums, terms = (
                    each + (row + position * result.column_step) for each in (out, earlier)
                )
                for span in sweep(b, outputs, lanes, is_whole):
                    span.store(sums, span.load(sums) + span.load(terms))
            finish(out + row, pixels, result.column_step, first_column, outputs)


def _correlate_directly(
    b: Builder,
    images: tuple[_Image, _Image],
    zeros: list[Pointer],
    corners: Pointer,
    patches: Value,
    channels: tuple[Value, Value],
) -> list[Value]:
    """The nine taps' gradients, for one channel of the input and a vector of the output's."""
    (image, grads), lanes = images, b.target.lanes(4)
    sums = [b.variable(b.constant(0, Type("float", lanes))) for _ in range(9)]
    for patch in b.range(0, patches, hint="patches"):
        sources = _addresses(b, image, _corner(corners, patch), SPAN, zeros[0])
        targets = _addresses(b, grads, _corner(corners, patch), PATCH, zeros[1])
        for i in b.range(0, PATCH * PATCH, hint="pixels"):
            with b.when(targets[i].differs(zeros[1].word)):
                grad = (targets.follow(i, grads.start.dtype) + channels[1]).load(lanes)
                first = i // PATCH * SPAN + i % PATCH
                for tap, total in enumerate(sums):
                    pixel = sources.follow(first + (tap // 3 * SPAN + tap % 3), image.start.dtype)
                    total.value = grad.multiply_add(pixel[channels[0]], total.value)
    return [total.value for total in sums]


def emit_winograd_weight(
    b: Builder,
    tile: Tile,
    *,
    x: Pointer,
    x_layout: list[Value],
    y: Pointer,
    y_layout: list[Value],
    out: Pointer,
    out_steps: list[Value],
    corners: Pointer,
    zeros: list[Pointer],
    scratch: list[Pointer],
    steps: list[Value],
    patches: Value,
    block: Value,
    inputs: Value,
    outputs: Value,
) -> None:
    """One panel of outputs and a block of inputs, summed over `patches`."""
    (v, m, u), (v_step, m_step, u_step), lanes = scratch, steps, tile.lanes
    images = image, grads = _Image(x, *x_layout), _Image(y, *y_layout)
    for first in b.range(0, patches, block, "blocks"):
        count, own = (patches - first).at_most(block), corners + first * 3
        _transform(b, from_inputs, SPAN, image, own, count, inputs, zeros[0], v, (v_step, inputs))
        pitches = (m_step, tile.columns)
        _transform(b, evaluated, PATCH, grads, own, count, outputs, zeros[1], m, pitches)
        for plane in b.range(0, PLANES, hint="planes"):
            for row in b.range(0, inputs, tile.rows, "rows"):
                a, c = v + (plane * v_step + row), u + (plane * u_step + row * tile.columns)
                _multiply(b, tile, a, (1, inputs), m + plane * m_step, count, c, first > 0)

    def store(values: list[Value], row: Value, channel: Value) -> None:
        for tap, value in enumerate(values):
            (out + (out_steps[0] * tap + row * out_steps[1] + channel)).store(value, lanes)

    for row in b.range(0, inputs, hint="inputs"):
        for channel in b.range(0, outputs, lanes, "outputs"):
            place = u + (row * tile.columns + channel)
            planes = [(place + u_step * i).load(lanes) for i in range(PLANES)]
            values = squared(lambda each: gathered(scaled(each), 3), planes)
            store(values, row, channel)
            with b.when(_is_spoilt(_size(values))):
                values = _correlate_directly(b, images, zeros, corners, patches, (row, channel))
                store(values, row, channel)
