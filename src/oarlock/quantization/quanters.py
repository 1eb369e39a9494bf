"""Quanters, which round what passes them, and let gradients through."""

from __future__ import annotations

from .._core.dtypes import DTypeLike
from .._core.tensor import Tensor
from .._ops import public as ops
from ..nn import Layer, Parameter
from ..nn.quant._levels import AWAY_FROM_ZERO, highest_level, moving_average, simulated
from ..utils import unique_name
from ._base import BaseQuanter, QuanterFactory

__all__ = ["FakeQuanterWithAbsMaxObserver"]


class FakeQuanterWithAbsMaxObserverLayer(BaseQuanter):
    """Its scale is a moving average of the largest magnitudes, which only training updates."""

    def __init__(
        self,
        layer: Layer,
        name: str | None = None,
        moving_rate: float = 0.9,
        bit_length: int = 8,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()

        def kept(role: str, start: float) -> Parameter:
            parameter = Parameter(ops.full([1], start, dtype), False)
            parameter.name = unique_name.generate(f"{name or 'quant_dequant'}.{role}")
            return parameter

        self._moving_rate, self._bit_length = moving_rate, bit_length
        self._qmax = highest_level(bit_length)
        self._scale = kept("scale", 0.001)
        self._state, self._accum = kept("state", 1), kept("accum", 1)

    def forward(self, input: Tensor) -> Tensor:
        if self.training:
            updates = moving_average(input, self._accum, self._state, self._moving_rate)
            for old, new in zip((self._scale, self._state, self._accum), updates):
                ops.assign(new, old)
        return simulated(input, self._scale, -1, self._qmax, AWAY_FROM_ZERO)

    def scales(self) -> Tensor:
        return self._scale

    def zero_points(self) -> None:
        return None

    def quant_axis(self) -> int:
        return -1

    def bit_length(self) -> int:
        return self._bit_length


class FakeQuanterWithAbsMaxObserver(QuanterFactory):
    """One scale for a tensor, learnt in training."""

    def __init__(
        self,
        moving_rate: float = 0.9,
        bit_length: int = 8,
        dtype: DTypeLike = "float32",
        name: str | None = None,
    ) -> None:
        super().__init__(name=name, moving_rate=moving_rate, bit_length=bit_length, dtype=dtype)

    def _get_class(self) -> type[BaseQuanter]:
        return FakeQuanterWithAbsMaxObserverLayer
