"""Observers, which find scales and change nothing that passes them."""

from __future__ import annotations

from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._ops import public as ops
from ..nn import Layer
from ..nn.quant._levels import highest_level
from ._base import BaseObserver, ObserverFactory

__all__ = ["AbsmaxObserver", "GroupWiseWeightObserver"]


class _Largest(BaseObserver):
    def __init__(self, quant_bits: int) -> None:
        super().__init__()
        highest_level(quant_bits)
        self._quant_bits = quant_bits
        self._max: Tensor | None = None

    def cal_thresholds(self) -> None:
        """The scales are always up to date."""

    def scales(self) -> Tensor | None:
        return self._max

    def zero_points(self) -> Tensor | None:
        return None if self._max is None else ops.zeros_like(self._max)

    def quant_axis(self) -> int:
        return -1

    def bit_length(self) -> int:
        return self._quant_bits


class AbsmaxObserverLayer(_Largest):
    """Keeps the largest magnitude that has passed."""

    def __init__(self, layer: Layer, quant_bits: int = 8) -> None:
        super().__init__(quant_bits)

    def forward(self, input: Tensor) -> Tensor:
        if 0 not in input._shape:
            largest = input.detach().abs().max().astype("float32")
            self._max = largest if self._max is None else ops.maximum(largest, self._max)
        return input


class GroupWiseWeightObserverLayer(_Largest):
    """Keeps the largest magnitude in every `group_size` rows of each column of a matrix."""

    def __init__(self, layer: Layer, quant_bits: int = 8, group_size: int = 128) -> None:
        super().__init__(quant_bits)
        self.group_size = group_size

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim != 2 or self.group_size < 1 or input._shape[0] % self.group_size:
            raise ShapeError(
                f"GroupWiseWeightObserver: expected a matrix whose rows divide into groups of "
                f"{self.group_size}, but got shape {list(input._shape)}."
            )
        groups = input.detach().reshape([-1, self.group_size, input._shape[1]])
        self._max = groups.abs().max(1).astype("float32")
        return input


class AbsmaxObserver(ObserverFactory):
    """One scale for a tensor: the largest magnitude in any sample."""

    def __init__(self, quant_bits: int = 8) -> None:
        super().__init__(quant_bits=quant_bits)

    def _get_class(self) -> type[BaseObserver]:
        return AbsmaxObserverLayer


class GroupWiseWeightObserver(ObserverFactory):
    """For the weight of a `Linear`: a scale for each output and each `group_size` inputs."""

    def __init__(self, quant_bits: int = 8, group_size: int = 128) -> None:
        super().__init__(quant_bits=quant_bits, group_size=group_size)

    def _get_class(self) -> type[BaseObserver]:
        return GroupWiseWeightObserverLayer
