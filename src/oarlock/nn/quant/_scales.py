"""Layers that keep the scale of what passes them, and those that also round it to that scale.

Only training updates a scale. Gradients pass as if nothing had been rounded.
"""

from __future__ import annotations

from typing import Any

from ..._core.dtypes import DTypeLike
from ..._core.tensor import Tensor
from ..._ops import public as ops
from ...utils import unique_name
from .._layer import Layer
from .._parameter import Parameter
from ..functional._operands import refuse
from ._levels import AWAY_FROM_ZERO, abs_max, highest_level, moving_average, simulated

__all__ = [
    "FakeQuantAbsMax", "FakeQuantChannelWiseAbsMax", "FakeQuantMovingAverageAbsMax",
    "MovingAverageAbsMaxScale", "QuantStub",
]  # fmt: skip


def statistic(stem: str, values: Any, dtype: DTypeLike = "float32") -> Parameter:
    """A parameter that no optimizer changes."""
    parameter = Parameter(ops.to_tensor(values, dtype), False)
    parameter.name = unique_name.generate(stem)
    return parameter


class FakeQuantAbsMax(Layer):
    """Rounds each input to its own largest magnitude, which it keeps if `quant_on_weight`."""

    _quant_axis = -1

    def __init__(
        self,
        name: str | None = None,
        quant_bits: int = 8,
        dtype: DTypeLike = "float32",
        quant_on_weight: bool = False,
        reduce_type: str | None = None,
    ) -> None:
        super().__init__()
        refuse(type(self).__name__, reduce_type=reduce_type)
        self._quant_bits, self._qmax = quant_bits, highest_level(quant_bits)
        stem = f"{name or 'quant_dequant'}.scale"
        self._scale = statistic(stem, self._first_scale(), dtype) if quant_on_weight else None

    def _first_scale(self) -> list[float]:
        return [0.001]

    def forward(self, input: Tensor) -> Tensor:
        scale = abs_max(input, self._quant_axis)
        if self.training and self._scale is not None:
            ops.assign(scale.astype(self._scale.dtype), self._scale)
        return simulated(input, scale, self._quant_axis, self._qmax, AWAY_FROM_ZERO)


class FakeQuantChannelWiseAbsMax(FakeQuantAbsMax):
    """Rounds each of a weight's `channel_num` slices along `quant_axis` to a scale of its own."""

    def __init__(
        self,
        name: str | None = None,
        channel_num: int | None = None,
        quant_bits: int = 8,
        quant_axis: int = 0,
        dtype: DTypeLike = "float32",
        quant_on_weight: bool = False,
        reduce_type: str | None = None,
    ) -> None:
        if not quant_on_weight or channel_num is None:
            raise ValueError("FakeQuantChannelWiseAbsMax needs quant_on_weight and channel_num.")
        self._channel_num, self._quant_axis = channel_num, quant_axis
        super().__init__(name, quant_bits, dtype, quant_on_weight, reduce_type)

    def _first_scale(self) -> list[float]:
        return [0.0] * self._channel_num


class _Averaging(Layer):
    """Its scale is a moving average of the largest magnitudes."""

    def _start(self, stem: str, rate: float, dtype: DTypeLike, scale: float, sums: float) -> None:
        self._moving_rate = rate
        self._scale = statistic(f"{stem}.scale", [scale], dtype)
        self._state = statistic(f"{stem}.state", [sums], dtype)
        self._accum = statistic(f"{stem}.accum", [sums], dtype)

    def _observe(self, x: Tensor) -> None:
        if self.training and 0 not in x._shape:
            updates = moving_average(x, self._accum, self._state, self._moving_rate)
            for old, new in zip((self._scale, self._state, self._accum), updates):
                ops.assign(new, old)


class FakeQuantMovingAverageAbsMax(_Averaging):
    """Rounds its input to a moving average of the largest magnitudes."""

    def __init__(
        self,
        name: str | None = None,
        moving_rate: float = 0.9,
        quant_bits: int = 8,
        dtype: DTypeLike = "float32",
        reduce_type: str | None = None,
    ) -> None:
        super().__init__()
        refuse(type(self).__name__, reduce_type=reduce_type)
        self._quant_bits, self._qmax = quant_bits, highest_level(quant_bits)
        self._start(name or "quant_dequant", moving_rate, dtype, 0.001, 1)

    def forward(self, input: Tensor) -> Tensor:
        self._observe(input)
        return simulated(input, self._scale, -1, self._qmax, AWAY_FROM_ZERO)


class MovingAverageAbsMaxScale(_Averaging):
    """Returns its input, and keeps a moving average of its largest magnitudes."""

    def __init__(
        self,
        name: str | None = None,
        moving_rate: float = 0.9,
        dtype: DTypeLike = "float32",
        reduce_type: str | None = None,
    ) -> None:
        super().__init__()
        refuse(type(self).__name__, reduce_type=reduce_type)
        self._start(name or "outscale", moving_rate, dtype, 0, 0)

    def forward(self, input: Tensor) -> Tensor:
        self._observe(input)
        return input


QuantStub = MovingAverageAbsMaxScale
