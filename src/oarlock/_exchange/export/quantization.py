"""Rules for rounding to levels and back."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..._core.dims import is_open
from ..._core.dtypes import float32
from ..._core.shapes import Spec
from ...nn.quant._levels import TO_EVEN, dequantized, quantized
from .builder import Builder, Value
from .rules import rule


def _has_operator(x: Any, scale: Any, axis: int, qmax: float, **_: Any) -> bool:
    is_plain = x.dtype is scale.dtype is float32 and not is_open([*scale._shape])
    return is_plain and axis <= 1 and type(qmax) is int


def _linear(
    name: str, b: Builder, x: Value, scale: Value, axis: int, qmax: int, round_type: int = TO_EVEN
) -> Value:
    """The last two operands and the last three results serve only Paddle's training."""
    shapes = {"zero_point": scale.shape, "accum": (), "state": ()}
    zeros = [b.weight(role, np.zeros(shape, "f"), False) for role, shape in shapes.items()]
    return b.op(
        name,
        *(x, scale, *zeros),
        gives=x.spec,
        internals=[Spec((), float32)] * 3,
        quant_axis=axis,
        bit_length=qmax.bit_length() + 1,
        qmin=-qmax - 1,
        qmax=qmax,
        round_type=round_type,
        is_test=True,
        only_observer=False,
    )


rule(quantized, when=_has_operator)(functools.partial(_linear, "quantize_linear"))
rule(dequantized, when=_has_operator)(functools.partial(_linear, "dequantize_linear"))
