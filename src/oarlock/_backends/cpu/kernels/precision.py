"""How 16-bit operands reach the product kernel: in pairs where it has an instruction, else widened.

A *pair* is two bfloat16 or int16 numbers, neighbours along the summed axis, in one int32. Four int8
numbers count as one too.
"""

from __future__ import annotations

from ...._core.dtypes import bfloat16, int8, int16, int32, widened
from ...._core.shapes import reach
from ..buffers import Allocation, Buffer
from ..codegen.ir import Value
from ..plan import Plan
from .loops import copied, copy, elementwise, raw

PAIR = int32


def can_pair(plan: Plan, count: int, *operands: Buffer) -> bool:
    """Whether a sum of `count` products of `operands` can use the dot-product instruction."""
    fits = plan.target.pair_dot and all(operand.dtype is bfloat16 for operand in operands)
    fits = fits or (plan.target.level_dot and operands[0].dtype is int16)
    fits = fits or (plan.target.quad_dot and operands[0].dtype is int8)
    return bool(fits and count % (PAIR.itemsize // operands[0].dtype.itemsize) == 0)


def _pair(first: Value, second: Value) -> Value:
    return (first.to("i32") & 0xFFFF) | (second.to("i32") << 16)


def paired(plan: Plan, x: Buffer, axis: int) -> Buffer:
    """`x` with pairs for elements along `axis`. It is copied only if it must be."""
    size = PAIR.itemsize // x.dtype.itemsize
    first, second = (raw(x).narrow(axis, start, x.shape[axis] // size, size) for start in (0, 1))
    strides = [stride if count > 1 else 0 for count, stride in zip(first.shape, first.strides)]
    if x.strides[axis] == 1 and not any(stride % size for stride in strides):
        steps = tuple(stride // size for stride in strides)
        start = x.allocation.start + x.offset * x.dtype.itemsize
        allocation = Allocation(x.allocation.slot, start, *reach(first.shape, steps))
        return Buffer(allocation, PAIR, first.shape, steps)
    if x.dtype is int8:
        return paired(plan, copied(plan, x.move(axis, -1)), -1).move(-1, axis)
    first, second = first.unbroadcast, second.unbroadcast
    pairs = plan.temporary(first.shape, PAIR, first.order)
    elementwise(plan, _pair, [first, second], [pairs])
    return pairs.broadcast(x.narrow(axis, 0, x.shape[axis] // 2).shape)


def wide(plan: Plan, x: Buffer) -> Buffer:
    """`x`, or a float32 copy in the same layout if it has 16 bits."""
    if not x.dtype._narrow:
        return x
    source = x.unbroadcast
    result = plan.temporary(source.shape, widened(x.dtype), source.order)
    copy(plan, source, result)
    return result.broadcast(x.shape)


def unrounded(plan: Plan, out: Buffer) -> Buffer:
    """Where to keep sums that are still to be added to, on their way into `out`."""
    return plan.temporary(out.shape, widened(out.dtype), out.order) if out.dtype._narrow else out
