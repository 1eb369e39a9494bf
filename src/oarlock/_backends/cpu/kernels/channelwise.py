"""Convolution of images in which each channel has a filter of its own. It needs no tables."""

from __future__ import annotations

import numpy as np

from ...._core.dtypes import widened
from ...._core.shapes import Shape
from ...._primitives.convolution import Geometry
from ..buffers import Buffer
from ..codegen.ir import Builder, Type, Value
from ..codegen.memory import COMPUTED, Pointer, sweep
from ..kernel import At, Varying
from ..plan import Plan
from .frozen import prepared
from .gemm import Finish, Tile, finish_row
from .loops import copied, with_runs
from .matmul import take_epilogue
from .windows import channels_last

_PIXELS = 4  # That share each weight's load.


def suits(weight: Shape, groups: int) -> bool:
    return len(weight) == 4 and groups > 1 and weight[:2] == (groups, 1)


def _tap_range(start: Value, size: Value, count: Value, dilation: Value) -> tuple[Value, Value]:
    """Of a window that begins at `start`, the taps that lie inside the image."""
    first, end = ((edge - start + dilation - 1).at_least(0) // dilation for edge in (0, size))
    return first, end.at_most(count)


def _emit_channelwise(
    b: Builder,
    lanes: int,
    vectors: int,
    finish: Finish | None,
    *,
    x: Pointer,
    filters: Pointer,
    bias: Pointer,
    out: Pointer,
    top: Value,
    down: list[Value],
    across: list[Value],
    stride: Value,
    before: Value,
    columns: Value,
    channels: Value,
    extras: list[Pointer],
) -> None:
    """One row. `down` and `across` are the image's size, taps, dilation and step on that axis."""
    first_row, end_row = _tap_range(top, *down[:3])
    width, taps, dilation, step = across
    zero = b.constant(0, Type(COMPUTED[out.dtype], lanes * vectors))

    def pixels(column: Value, count: int, first: Value | int, end: Value) -> None:
        left = column * stride - before
        for span in sweep(b, channels, lanes * vectors):
            totals = [b.variable(zero) for _ in range(count)]
            for i in b.range(first_row, end_row, hint="row_taps"):
                line = x + ((top + i * down[2]) * down[3] + left * step)
                for j in b.range(first, end, hint="column_taps"):
                    weight = span.load(filters + (i * taps + j) * channels)
                    for k, total in enumerate(totals):
                        value = span.load(line + (j * dilation + stride * k) * step)
                        total.value = value.multiply_add(weight, total.value)
            for k, total in enumerate(totals):
                span.store(out + (column + k) * channels, total.value + span.load(bias))

    column = b.variable(0)
    with b.loop("columns") as again:
        start = column.value
        left = start * stride - before
        reach = left + stride * (_PIXELS - 1) + (taps - 1) * dilation
        is_inside = (left >= 0) & (reach < width) & (start + _PIXELS <= columns)
        with b.when(is_inside):
            pixels(start, _PIXELS, 0, taps)
        with b.when(~is_inside):
            pixels(start, 1, *_tap_range(left, width, taps, dilation))
        column.value = start + is_inside.select(b.constant(_PIXELS), 1)
        if finish is not None:
            for done in b.range(start, column.value, hint="finish"):
                finish_row(b, Tile(1, 1, lanes), finish, extras, done * channels, channels)
        again(column.value < columns)


def convolve(
    plan: Plan, x: Buffer, weight: Buffer, bias: Buffer | None, out: Buffer, geometry: Geometry
) -> None:
    """`out` is channels-last and dense."""
    x, by_tap = channels_last(plan, x), weight.move(0, -1)
    channels, lanes = weight.shape[0], plan.lanes(out.dtype)
    filters = prepared(plan, by_tap, np.asarray) or copied(plan, by_tap)
    bias = bias or plan.constant(np.full(channels, -0.0), widened(out.dtype))
    down, across = zip(x.shape[1:3], weight.shape[2:], geometry.dilation, x.strides[1:3])
    finish, extras, cost = take_epilogue(plan, out)
    plan.launch(
        _emit_channelwise,
        lanes,
        2 if channels % (2 * lanes) == 0 else 1,
        finish,
        grid=out.shape[:2],
        cycles=out.size * (filters.size // channels / lanes * 1.5 + (1 + cost) / 2),
        x=At(x, (x.strides[0], 0)),
        filters=filters,
        bias=with_runs(plan, bias),
        out=At(out, out.strides[:2]),
        top=Varying(-geometry.padding[0][0], (0, geometry.stride[0])),
        down=list(down),
        across=list(across),
        stride=geometry.stride[1],
        before=geometry.padding[1][0],
        columns=out.shape[2],
        channels=channels,
        extras=[At(each, each.strides[:2]) for each in extras],
    )
