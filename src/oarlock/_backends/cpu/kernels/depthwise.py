"""Convolutions whose groups are too narrow for a matrix product: vectors run across the groups.

A group's channels become one more axis of taps. For that, the operand is spread out so that each
of its channels lies beside every channel of the result in the same group.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...._core.dtypes import widened
from ...._core.shapes import Shape
from ...._primitives.convolution import Geometry
from ..buffers import Buffer
from ..plan import Plan
from .loops import copied, identity, reshaped, with_runs
from .reduction import reduce
from .windows import Table, combine


def suits(weight: Shape, groups: int) -> bool:
    """Spreading multiplies memory by a group's width, which stops paying at about 4 by 4."""
    return groups > 1 and weight[0] // groups * weight[1] <= 16


class _Contacts(NamedTuple):
    """Along one axis: every meeting of an input position and a tap in an output position."""

    inputs: np.ndarray
    taps: np.ndarray
    outputs: np.ndarray


def _contacts(inputs: Shape, taps: Shape, outputs: Shape, geometry: Geometry) -> list[_Contacts]:
    axes = []
    for size, count, length, stride, padding, dilation in zip(inputs, taps, outputs, *geometry[:3]):
        output, tap = np.indices((length, count), np.int64).reshape(2, -1)
        source = output * stride + tap * dilation - padding[0]
        inside = (source >= 0) & (source < size)
        axes.append(_Contacts(source[inside], tap[inside], output[inside]))
    return axes


def _spread(plan: Plan, x: Buffer, groups: int, copies: int) -> Buffer:
    """`[batch, groups * width, *positions]` as `[batch, width, *positions, groups * copies]`."""
    by_group = x.split(1, groups).move(1, -1)
    repeated = by_group.view((*by_group.shape, copies), (*by_group.strides, 0))
    return with_runs(plan, reshaped(plan, repeated, *by_group.shape[:-1], groups * copies))


def _with_channel_axis(x: Buffer) -> Buffer:
    """`[batch, *positions, channels]` as `[batch, 1, *positions, channels]`."""
    return x.split(1, 1)


def _tables(roles: Shape, sizes: Shape, steps: Any, width: int, *convolution: Any) -> list[Table]:
    """`roles` picks, from inputs, taps and outputs, the places in both operands and the result."""
    axes = [_summed(width), *_contacts(*convolution)]
    if roles[0]:  # Backwards, the channels that are summed are still the operands'.
        axes[0] = _Contacts(*axes[0][::-1])
    return [
        Table(size, axis[roles[2]], axis[roles[0]] * a, axis[roles[1]] * b, np.ones(len(axis.taps)))
        for axis, size, (a, b) in zip(axes, sizes, steps)
    ]


def _multiply(
    plan: Plan, roles: Shape, x: Buffer, other: Buffer, out: Buffer, *convolution: Any
) -> None:
    steps = tuple(zip(x.strides[1:], other.strides[1:]))
    other = other.broadcast((x.shape[0], *other.shape[1:]))
    combine(plan, "multiply", x, other, out, _tables, roles, out.shape[1:-1], steps, *convolution)


def _summed(width: int) -> _Contacts:
    return _Contacts(np.arange(width), np.arange(width), np.zeros(width, np.int64))


def forward(plan: Plan, x: Buffer, weight: Buffer, out: Buffer, geometry: Geometry) -> None:
    """`out` is channels-last."""
    sizes = weight.shape[1], x.shape[2:], weight.shape[2:], out.shape[1:-1]
    spread = _spread(plan, x, geometry.groups, weight.shape[0] // geometry.groups)
    filters = copied(plan, weight.move(0, -1)).split(0, 1)
    _multiply(plan, (0, 1, 2), spread, filters, _with_channel_axis(out), *sizes, geometry)


def input_gradient(plan: Plan, y: Buffer, weight: Buffer, out: Buffer, geometry: Geometry) -> None:
    """`out` is channels-last."""
    spread = _spread(plan, y, geometry.groups, weight.shape[1])
    by_output = copied(plan, weight.split(0, geometry.groups).move(0, -1).move(1, -1))
    filters = reshaped(plan, by_output, 1, *by_output.shape[:-2], out.shape[-1])
    sizes = filters.shape[1], out.shape[1:-1], weight.shape[2:], y.shape[2:]
    _multiply(plan, (2, 1, 0), spread, filters, _with_channel_axis(out), *sizes, geometry)


def weight_gradient(plan: Plan, x: Buffer, y: Buffer, out: Buffer, geometry: Geometry) -> None:
    sizes = out.shape[1], x.shape[2:], out.shape[2:], y.shape[2:]
    spread = _spread(plan, x, geometry.groups, out.shape[0] // geometry.groups)
    grads = _with_channel_axis(with_runs(plan, y.move(1, -1)))
    by_sample = plan.temporary((x.shape[0], *out.shape[1:], out.shape[0]), widened(x.dtype))
    _multiply(plan, (0, 2, 1), spread, grads, by_sample, *sizes, geometry)
    reduce(plan, identity, [by_sample], [out.move(0, -1)])
