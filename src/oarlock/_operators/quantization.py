"""Quantisation. Levels are held in floating point, except in weights that a file stores as int8.

Paddle's operators are symmetric: they take a zero point and a `qmin`, and use neither. Files hold
levels that were made so, and therefore mean nothing else.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .._core.tensor import Tensor
from .._ops import public as ops
from ..nn.quant._levels import (
    AWAY_FROM_ZERO,
    TO_EVEN,
    abs_max,
    along,
    dequantized,
    highest_level,
    moving_average,
    quantized,
    simulated,
)
from .table import define, give, implements

Rounding = Callable[[Tensor, Tensor, int, int, int], Tensor]  # `quantized` or `simulated`.


@implements("quantize_linear")
def _quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None,
    accum: Tensor | None = None,
    state: Tensor | None = None,
    *,
    quant_axis: int = 0,
    bit_length: int = 8,
    qmin: int | None = None,
    qmax: int | None = None,
    round_type: int = TO_EVEN,
    is_test: bool = True,
    only_observer: bool = False,
) -> Tensor:
    """It keeps to `scale` in training too, since the `dequantize_linear` after it does."""
    if only_observer:
        return x
    return quantized(x, scale, quant_axis, qmax or highest_level(bit_length), round_type)


@implements("dequantize_linear")
def _dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None,
    accum: Tensor | None = None,
    state: Tensor | None = None,
    *,
    quant_axis: int = 0,
    bit_length: int = 8,
    qmin: int | None = None,
    qmax: int | None = None,
    round_type: int = TO_EVEN,
    is_test: bool = True,
    only_observer: bool = False,
) -> Tensor:
    if only_observer:
        return x
    return dequantized(x, scale, quant_axis, qmax or highest_level(bit_length))


def _by_abs_max(
    rounding: Rounding, x: Tensor, *, bit_length: int = 8, round_type: int = AWAY_FROM_ZERO
) -> tuple[Tensor, Tensor]:
    scale = abs_max(x)
    return rounding(x, scale, -1, highest_level(bit_length), round_type), scale


def _by_channel(
    rounding: Rounding,
    x: Tensor,
    *,
    bit_length: int = 8,
    round_type: int = AWAY_FROM_ZERO,
    quant_axis: int = 0,
    is_test: bool = False,
) -> tuple[Tensor, Tensor]:
    scale = abs_max(x, quant_axis)
    return rounding(x, scale, quant_axis, highest_level(bit_length), round_type), scale


def _by_moving_average(
    rounding: Rounding,
    x: Tensor,
    scale: Tensor,
    accum: Tensor | None = None,
    state: Tensor | None = None,
    *,
    moving_rate: float = 0.9,
    bit_length: int = 8,
    is_test: bool = False,
    round_type: int = AWAY_FROM_ZERO,
) -> tuple[Any, ...]:
    if not (is_test or accum is None or state is None):
        scale, state, accum = moving_average(x, accum, state, moving_rate)
    return rounding(x, scale, -1, highest_level(bit_length), round_type), scale, state, accum


for kind, rounding in (("quantize", quantized), ("quantize_dequantize", simulated)):
    for name, body in (
        (f"fake_{kind}_abs_max", _by_abs_max),
        (f"fake_channel_wise_{kind}_abs_max", _by_channel),
        (f"fake_{kind}_moving_average_abs_max", _by_moving_average),
    ):
        define(name, functools.partial(body, rounding))


@implements("fake_quantize_range_abs_max")
def _by_range(
    x: Tensor,
    scale: Tensor,
    step: Tensor | None = None,
    *,
    window_size: int = 10000,
    bit_length: int = 8,
    is_test: bool = False,
    round_type: int = AWAY_FROM_ZERO,
) -> tuple[Tensor, Tensor]:
    """A program carries no window of earlier maxima, so in training the scale only grows."""
    scale = scale if is_test else ops.maximum(scale, abs_max(x))
    return quantized(x, scale, -1, highest_level(bit_length), round_type), scale


@implements("moving_average_abs_max_scale")
def _observed(
    x: Tensor,
    accum: Tensor | None = None,
    state: Tensor | None = None,
    *,
    moving_rate: float = 0.9,
    is_test: bool = False,
) -> Any:
    if accum is None or state is None:
        return x
    if is_test:
        return x, accum / state, state, accum
    return x, *moving_average(x, accum, state, moving_rate)


@implements("fake_dequantize_max_abs", "dequantize_abs_max")
def _dequantize(x: Tensor, scale: Tensor, *, max_range: float) -> Tensor:
    return dequantized(x, scale, -1, max_range)


@implements("fake_channel_wise_dequantize_max_abs")
def _dequantize_by_channel(
    x: Tensor,
    scales: list[Tensor],
    *,
    quant_bits: list[int],
    quant_axis: int = 0,
    x_num_col_dims: int = 1,
) -> Tensor:
    """With two scales, `x` is a product: they are its weight's by channel, and its input's."""
    if len(scales) == 1:
        return dequantized(x, scales[0], quant_axis, highest_level(quant_bits[0]))
    (by_channel, overall), (first, second) = scales, map(highest_level, quant_bits)
    return dequantized(x * along(x, by_channel, x_num_col_dims), overall, -1, first * second)


give(fake_quantize_range_abs_max=3)
