"""Convolution and its gradients, channels-last, as matrix products of windows."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from ...._core.dims import larger
from ...._core.dtypes import float32, widened
from ...._core.shapes import Shape, Spec
from ...._primitives.convolution import Geometry, conv, conv_input, conv_weight
from ...._primitives.levels import level_conv
from ..buffers import Buffer
from ..lowering import expect, lowers
from ..plan import Plan
from . import channelwise, depthwise, winograd
from .frozen import is_frozen
from .loops import clear, copy, elementwise, reshaped, with_runs
from .matmul import contract
from .precision import can_pair, paired, unrounded
from .windows import channels_last, channels_last_result

_LONG_RUN = 64  # Channels. With fewer, a tap's product is too small to pack for.


def _padded(
    plan: Plan, x: Buffer, padding: Sequence[tuple[int, int]], groups: int | None
) -> Buffer:
    """`x` channels-last, inside a border of zeros.

    Windows overlap, so it is widened now, unless the channels of each of `groups` can be paired.
    """
    keeps = groups is not None and can_pair(plan, x.shape[1] // groups, x)
    dtype = x.dtype if keeps else widened(x.dtype)
    if dtype is x.dtype and not any(before or after for before, after in padding):
        return channels_last(plan, x)
    x = x.move(1, -1)
    sizes = [size + sum(pads) for size, pads in zip(x.shape[1:-1], padding)]
    inner = whole = plan.temporary((x.shape[0], *sizes, x.shape[-1]), dtype)
    for axis, (before, after) in enumerate(padding, 1):
        for start, count in ((0, before), (before + x.shape[axis], after)):
            if count:
                clear(plan, inner.narrow(axis, start, count))
        inner = inner.narrow(axis, before, x.shape[axis])
    copy(plan, x, inner)
    return whole


def _windows(
    x: Buffer, groups: int, positions: Shape, stride: Shape, taps: Shape, dilation: Shape
) -> Buffer:
    """A channels-last `x` as `[group, batch, *positions, *taps, channel]`."""
    steps, channels = x.strides[1:-1], x.shape[-1] // groups
    return x.view(
        (groups, x.shape[0], *positions, *taps, channels),
        (
            channels,
            x.strides[0],
            *(step * each for step, each in zip(steps, stride)),
            *(step * each for step, each in zip(steps, dilation)),
            1,
        ),
    )


def _by_group(x: Buffer, groups: int) -> Buffer:
    """A channels-last `x` as `[group, batch, *positions, channel]`."""
    return x.split(-1, groups).move(-2, 0)


@lowers(conv)
def _conv(
    plan: Plan,
    results: list[Spec],
    x: Buffer,
    weight: Buffer,
    bias: Buffer | None = None,
    *,
    geometry: Geometry,
) -> None:
    groups = geometry.groups
    out = channels_last_result(plan, results[0], has_gaps=groups == 1)
    if channelwise.suits(weight.shape, groups):
        channelwise.convolve(plan, x, weight, bias, out, geometry)
        return
    if depthwise.suits(weight.shape, groups):
        sums = out if bias is None else unrounded(plan, out)
        depthwise.forward(plan, x, weight, sums, geometry)
        if bias is not None:
            elementwise(plan, operator.add, [sums, bias], [out])
        return
    if winograd.suits(plan, weight.shape, out, geometry, is_frozen(plan, weight)):
        corner, bias = [before for before, _ in geometry.padding], bias and with_runs(plan, bias)
        winograd.convolve(
            plan, channels_last(plan, x), weight.permute(2, 3, 1, 0), out, corner, bias
        )
        return
    _by_windows(plan, x, weight, bias, out, geometry)


def _by_windows(
    plan: Plan, x: Buffer, weight: Buffer, bias: Buffer | None, out: Buffer, geometry: Geometry
) -> None:
    groups, taps = geometry.groups, weight.shape[2:]
    padded = _padded(plan, x, geometry.padding, groups)
    contract(
        plan,
        _windows(padded, groups, out.shape[1:-1], geometry.stride, taps, geometry.dilation),
        weight.split(0, groups).move(2, -1).move(1, -1),
        _by_group(out, groups),
        batch=1,
        bias=None if bias is None else bias.split(0, groups),
    )


@lowers(level_conv)
def _level_conv(
    plan: Plan, results: list[Spec], x: Buffer, weight: Buffer, *, geometry: Geometry
) -> None:
    expect(weight, [float32])
    _by_windows(plan, x, weight, None, channels_last_result(plan, results[0]), geometry)


class _Phase(NamedTuple):
    """Along one axis: the inputs `first`, `first + stride`, ..., which meet the same taps."""

    first: int
    size: int
    taps: range  # Backwards, so that the outputs met run forwards,
    start: int  # from this one (for position `first`),
    spacing: int  # this far apart.


def _phases(size: int, taps: int, stride: int, before: int, dilation: int) -> list[_Phase]:
    phases, shared = [], math.gcd(stride, dilation)
    for first in range(stride if size >= stride else size):
        met = [tap for tap in range(taps) if (first + before - tap * dilation) % stride == 0]
        chosen = range(met[-1], -1, -stride // shared) if met else range(0)
        start = (first + before - chosen.start * dilation) // stride if met else 0
        phases.append(_Phase(first, -((first - size) // stride), chosen, start, dilation // shared))
    return phases


def _border_for(phases: Sequence[_Phase], length: int) -> tuple[int, int]:
    used = [phase for phase in phases if phase.taps]
    ends = [p.start + p.size + (len(p.taps) - 1) * p.spacing - length for p in used]
    return max([0, *(-phase.start for phase in used)]), functools.reduce(larger, ends, 0)


def _is_tiling(geometry: Geometry, taps: Shape, positions: Shape, sizes: Shape) -> bool:
    """Whether the windows cover the input exactly once."""
    if geometry != Geometry(tuple(taps), ((0, 0),) * len(taps), (1,) * len(taps), 1):
        return False
    return all(size == count * tap for size, count, tap in zip(sizes, positions, taps))


def _spread(plan: Plan, y: Buffer, weight: Buffer, out: Buffer) -> None:
    """Each position of `y` fills one window of `out`, so all taps make one product."""
    rank, filters = y.rank - 2, weight.move(1, -1)  # [input, *taps, output]
    for axis in range(rank, 0, -1):
        out = out.split(axis, y.shape[axis])
    tap_axes, position_axes = range(2, 2 * rank + 1, 2), (0, *range(1, 2 * rank, 2))
    if out.shape[-1] >= plan.lanes(out.dtype):
        out = out.permute(*tap_axes, *position_axes, -1)
        rows = y.broadcast((*out.shape[:-1], y.shape[-1]))
        contract(plan, rows, filters.move(0, -2), out, batch=rank)
        return
    out = out.permute(*position_axes, *tap_axes, -1)  # Few channels fill a vector only together.
    windows, width = plan.temporary(out.shape, out.dtype), math.prod(filters.shape[1:])
    flat = reshaped(plan, windows, *y.shape[:-1], width)
    contract(plan, y, reshaped(plan, filters, y.shape[-1], width), flat)
    copy(plan, windows, out)


@lowers(conv_input)
def _conv_input(
    plan: Plan, results: list[Spec], y: Buffer, weight: Buffer, *, shape: Shape, geometry: Geometry
) -> None:
    """One dense convolution of `y` per phase of the stride, so that no product is with a gap."""
    out, groups = channels_last_result(plan, results[0]), geometry.groups
    if depthwise.suits(weight.shape, groups):
        depthwise.input_gradient(plan, y, weight, out, geometry)
        return
    if winograd.suits(plan, weight.shape, out, geometry):
        flipped = weight.permute(2, 3, 0, 1).flip(0).flip(1)
        corner = [2 - before for before, _ in geometry.padding]
        winograd.convolve(plan, channels_last(plan, y), flipped, out, corner, None)
        return
    if _is_tiling(geometry, weight.shape[2:], y.shape[2:], shape[2:]):
        _spread(plan, channels_last(plan, y), weight, out)
        return
    axes = [
        _phases(size, taps, stride, before, dilation)
        for size, taps, stride, (before, _), dilation in zip(
            shape[2:], weight.shape[2:], *geometry[:3]
        )
    ]
    border = [_border_for(phases, length) for phases, length in zip(axes, y.shape[2:])]
    padded = _padded(plan, y, border, groups)
    by_tap = weight.split(0, groups).move(1, -1).move(1, -1)  # [group, *taps, output, input]
    if max(geometry.stride) > 1:  # A phase's taps are no run, and so would be slow to transpose.
        by_tap = with_runs(plan, by_tap)
    for phases in itertools.product(*axes):
        target, source, filters = out, padded, by_tap
        for axis, phase in enumerate(phases, 1):
            target = target.narrow(axis, phase.first, phase.size, geometry.stride[axis - 1])
        if not all(phase.taps for phase in phases):
            clear(plan, target)
            continue
        for axis, phase in enumerate(phases, 1):
            source = source.narrow(axis, phase.start + border[axis - 1][0], 1)
            filters = filters.narrow(axis, phase.taps.start, len(phase.taps), phase.taps.step)
        spacing = tuple(phase.spacing for phase in phases)
        positions, taps = target.shape[1:-1], filters.shape[1:-2]
        windows = _windows(source, groups, positions, (1,) * len(taps), taps, spacing)
        contract(plan, windows, filters, _by_group(target, groups), batch=1)


@lowers(conv_weight)
def _conv_weight(
    plan: Plan, results: list[Spec], x: Buffer, y: Buffer, *, shape: Shape, geometry: Geometry
) -> None:
    out, groups, taps = plan.result(results[0]), geometry.groups, shape[2:]
    if depthwise.suits(shape, groups):
        depthwise.weight_gradient(plan, x, y, out, geometry)
        return
    if winograd.suits(plan, shape, y.move(1, -1), geometry):
        x, y = channels_last(plan, x), channels_last(plan, y)
        corner = [before for before, _ in geometry.padding]
        winograd.weight_gradient(plan, x, y, out.permute(2, 3, 1, 0), corner)
        return
    if can_pair(plan, x.shape[0], x, y):  # Samples pair up whatever the geometry.
        x, y = paired(plan, x, 0), paired(plan, y, 0)
    padded = _padded(plan, x, geometry.padding, None)
    windows = _windows(padded, groups, y.shape[2:], geometry.stride, taps, geometry.dilation)
    grads = _by_group(channels_last(plan, y), groups)
    if _suits_own_layout(shape, grads):
        columns = math.prod(shape[1:])
        rows = reshaped(plan, windows.move(-1, x.rank), *grads.shape[:-1], columns)
        flat = out.view((shape[0], columns), (columns, 1))
        contract(plan, grads.move(-1, 1), rows, flat.split(0, groups), batch=1)
        return
    windows = windows.permute(0, *range(x.rank, windows.rank), *range(1, x.rank))
    by_tap = out.split(0, groups).move(2, -1).move(1, -1)  # [group, *taps, input, output]
    dense = plan.temporary(by_tap.shape, out.dtype)
    # Rows that are one run can be packed, so taps that lie apart become products of their own.
    apart = len(taps) - (windows.strides[len(taps)] == shape[1]) if shape[1] >= _LONG_RUN else 0
    grads = grads.view(
        (groups, *taps[:apart], *grads.shape[1:]),
        (grads.strides[0], *[0] * apart, *grads.strides[1:]),
    )
    contract(plan, windows, grads, dense, batch=1 + apart)
    copy(plan, dense, by_tap)


def _suits_own_layout(weight: Shape, grads: Buffer) -> bool:
    """Whether copying out the windows costs less than transposing the weight's gradient would.

    That is so for many filters on few pixels. Windows of one tap are hardly copied at all.
    """
    pixels, outputs = math.prod(grads.shape[1:-1]), grads.shape[-1]
    return weight[1] >= 32 and pixels <= outputs * (8 if math.prod(weight[2:]) == 1 else 1)
