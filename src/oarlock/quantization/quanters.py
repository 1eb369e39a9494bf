"""Quanters, which round what passes them, and let gradients through."""

from __future__ import annotations

from .._core.dtypes import DTypeLike
from .._core.tensor import Tensor
from ..nn import Layer
from ..nn.quant._scales import FakeQuantMovingAverageAbsMax
from ._base import BaseQuanter, QuanterFactory

__all__ = ["FakeQuanterWithAbsMaxObserver"]


class FakeQuanterWithAbsMaxObserverLayer(FakeQuantMovingAverageAbsMax, BaseQuanter):
    """Its scale is a moving average of the largest magnitudes, which only training updates."""

    def __init__(
        self,
        layer: Layer,
        name: str | None = None,
        moving_rate: float = 0.9,
        bit_length: int = 8,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__(name, moving_rate, bit_length, dtype)

    def scales(self) -> Tensor:
        return self._scale

    def zero_points(self) -> None:
        return None

    def quant_axis(self) -> int:
        return -1

    def bit_length(self) -> int:
        return self._quant_bits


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
