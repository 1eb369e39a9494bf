"""Rules for levels. Engines compute on those of 8 bits, and others are plain arithmetic."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._core.dtypes import float32, int8
from ..nn.quant._levels import AWAY_FROM_ZERO
from ._graph import Graph, Value, rule

_INT8_MAX = 127


def _along(x: Value, scale: Value, axis: int) -> Value:
    return scale.reshape([] if axis < 0 else [-1, *[1] * (x.ndim - axis - 1)])


def _unit(g: Graph, scale: Value, axis: int) -> tuple[Value, Value] | None:
    """What one level stands for, and the zero point, if the scale is a positive constant."""
    if scale.array is None or not (scale.array > 0).all():
        return None
    unit = (scale.array / _INT8_MAX).reshape([] if axis < 0 else [-1])
    return g.constant(unit, float32), g.constant(np.zeros_like(unit), int8)


@rule("quantize_linear")
def _quantize(
    g: Graph, x: Value, scale: Value, *_: Value, quant_axis: int, qmax: int, round_type: int
) -> Value:
    """In 8 bits, a tie always goes to the even level."""
    unit, top = _unit(g, scale, quant_axis), _along(x, scale, quant_axis)
    if round_type == AWAY_FROM_ZERO:
        x = g.Max(x, -top)
    if unit and qmax == _INT8_MAX:
        levels = g.QuantizeLinear(x, *unit, dtype=int8, axis=max(quant_axis, 0))
        return replace(levels.to(float32), levels=levels)
    exact = x * (qmax / g.Where(top > 1e-30, top, top + 1e-6))
    away = g.Sign(exact) * g.Floor(g.Abs(exact) + 0.5)
    return g.Clip(away if round_type == AWAY_FROM_ZERO else g.Round(exact), -qmax - 1, qmax)


@rule("dequantize_linear")
def _dequantize(g: Graph, x: Value, scale: Value, *_: Value, quant_axis: int, qmax: int) -> Value:
    levels, unit = x.levels, _unit(g, scale, quant_axis)
    if x.array is not None and np.array_equal(x.array, x.array.round().clip(-128, _INT8_MAX)):
        levels = g.constant(x.array, int8)
    if levels and unit and qmax == _INT8_MAX:
        return g.DequantizeLinear(levels, *unit, dtype=float32, axis=max(quant_axis, 0))
    return x * _along(x, scale, quant_axis) / qmax
