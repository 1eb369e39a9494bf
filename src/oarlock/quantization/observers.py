"""Observers, which find scales and change nothing that passes them."""

from __future__ import annotations

from .._core.errors import ShapeError
from .._core.state import state
from .._core.tensor import Tensor
from .._ops import public as ops
from ..nn import Layer
from ..nn.quant._levels import highest_level
from ._base import BaseObserver, ObserverFactory

__all__ = ["AbsmaxObserver", "GroupWiseWeightObserver"]


class _Largest(BaseObserver):
    """Its maxima are a buffer that is written in place, so that compiled code updates them too."""

    _max: Tensor  # Negative until a tensor has passed.

    def __init__(self, quant_bits: int, shape: list[int]) -> None:
        super().__init__()
        highest_level(quant_bits)
        self._quant_bits = quant_bits
        self.register_buffer("_max", ops.full(shape, -1, "float32"), persistable=False)

    def _largest(self, sizes: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, input: Tensor) -> Tensor:
        is_exporting = state.sizes is not None
        if not is_exporting and 0 not in input._shape:
            largest = self._largest(input.detach().abs()).astype(self._max.dtype)
            ops.assign(ops.maximum(largest, self._max), self._max)
        return input

    def cal_thresholds(self) -> None:
        """The scales are always up to date."""

    def scales(self) -> Tensor | None:
        return None if (self._max < 0).any() else self._max.clone()

    def zero_points(self) -> Tensor:
        return ops.zeros_like(self._max)

    def quant_axis(self) -> int:
        return -1

    def bit_length(self) -> int:
        return self._quant_bits


class AbsmaxObserverLayer(_Largest):
    """Keeps the largest magnitude that has passed."""

    def __init__(self, layer: Layer, quant_bits: int = 8) -> None:
        super().__init__(quant_bits, [])

    def _largest(self, sizes: Tensor) -> Tensor:
        return sizes.max()


class GroupWiseWeightObserverLayer(_Largest):
    """Keeps the largest magnitude in every `group_size` rows of each column of a weight."""

    def __init__(self, layer: Layer, quant_bits: int = 8, group_size: int = 128) -> None:
        shape = getattr(getattr(layer, "weight", None), "shape", [])
        if len(shape) != 2 or group_size < 1 or shape[0] % group_size:
            raise ShapeError(
                f"GroupWiseWeightObserver: the weight of {layer.full_name()} must be a matrix "
                f"whose rows divide into groups of {group_size}, but has shape {list(shape)}."
            )
        super().__init__(quant_bits, [shape[0] // group_size, shape[1]])
        self.group_size = group_size

    def _largest(self, sizes: Tensor) -> Tensor:
        groups, columns = self._max._shape
        return sizes.reshape([groups, self.group_size, columns]).max(1)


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
