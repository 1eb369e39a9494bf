"""Rounding to the levels of a narrow integer and back, in floating point.

A scale is the magnitude that the highest level, `qmax`, stands for. It has one element, or one for
each position along `axis`. Products are taken in Paddle's order, so that ties fall the same way.
"""

from __future__ import annotations

import math

from ..._core.errors import ShapeError
from ..._core.state import state
from ..._core.tensor import Tensor
from ..._ops import public as ops
from ..._ops.operators import composite
from ..functional._operands import check_choice

TO_EVEN, AWAY_FROM_ZERO = 0, 1  # Paddle's `round_type`: where a tie goes.
_FLOAT8 = (448, 57344)  # As `qmax`, these ask for the levels of a float.


def highest_level(bits: int) -> int:
    if isinstance(bits, tuple):
        raise NotImplementedError("Oarlock does not quantise to float8.")
    if not 2 <= bits <= 32:
        raise ValueError(f"A quantised number needs from 2 to 32 bits, but got {bits}.")
    return (1 << (bits - 1)) - 1


def abs_max(x: Tensor, axis: int = -1) -> Tensor:
    """The scale that clips nothing, as a vector."""
    if axis >= x.ndim:
        raise ShapeError(f"quant_axis is {axis}, but the tensor has shape {list(x._shape)}.")
    sizes, others = x.detach().abs(), [each for each in range(x.ndim) if each != axis]
    return (sizes.max(others) if others else sizes).reshape([-1])


def along(x: Tensor, scale: Tensor, axis: int) -> Tensor:
    """`scale` in the shape that broadcasts against `x`."""
    if axis >= x.ndim or math.prod(scale._shape) != (1 if axis < 0 else x._shape[axis]):
        raise ShapeError(
            f"A scale of shape {list(scale._shape)} does not fit a tensor of shape "
            f"{list(x._shape)} with quant_axis {axis}."
        )
    return scale.detach().reshape([] if axis < 0 else [-1, *[1] * (x.ndim - axis - 1)])


@composite
def quantized(x: Tensor, scale: Tensor, axis: int, qmax: int, round_type: int) -> Tensor:
    """Whole numbers up to `qmax`: from `-qmax - 1` if ties go to even, and else from `-qmax`."""
    check_choice("quantize_linear", "round_type", round_type, TO_EVEN, AWAY_FROM_ZERO)
    if qmax in _FLOAT8:
        raise NotImplementedError("Oarlock does not quantise to float8.")
    wide = x.detach() if x.dtype._label == "float64" else x.detach().astype("float32")
    scale = along(x, scale, axis).astype(wide.dtype)
    factor = qmax * ops.where(scale <= 1e-30, scale + 1e-6, scale).reciprocal()
    if round_type == TO_EVEN:
        return (wide * factor).round().clip(-qmax - 1, qmax).astype(x.dtype)
    exact = ops.minimum(ops.maximum(wide, -scale), scale) * factor
    whole = exact.trunc()
    return ops.where(exact.abs() >= whole.abs() + 0.5, whole + exact.sign(), whole).astype(x.dtype)


@composite
def dequantized(x: Tensor, scale: Tensor, axis: int, qmax: float) -> Tensor:
    """What the levels `x` stand for, in the dtype of `scale`."""
    return x.detach().astype(scale.dtype) * along(x, scale, axis) / qmax


def simulated(x: Tensor, scale: Tensor, axis: int, qmax: int, round_type: int) -> Tensor:
    """`x` quantised and dequantised. Its gradient passes as if nothing had happened."""
    levels = quantized(x, scale, axis, qmax, round_type)
    result = dequantized(levels, scale, axis, qmax).astype(x.dtype)
    if x.stop_gradient or not state.recording:
        return result
    return result + ops.where(x.isfinite(), x - x.detach(), ops.zeros_like(x))


def moving_average(
    x: Tensor, total: Tensor, count: Tensor, rate: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The scale after `x`, and the new `count` and `total` of the maxima, which decay by `rate`."""
    count, total = rate * count + 1, rate * total + abs_max(x).astype(total.dtype).reshape([])
    return total / count, count, total
