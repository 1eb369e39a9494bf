"""The layers of a converted model, which export as `quantize_linear` and `dequantize_linear`."""

from __future__ import annotations

import abc
import copy
from typing import Any, TypeVar

from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from .._layer import Layer
from ._levels import TO_EVEN, dequantized, highest_level, quantized
from ._scales import statistic

__all__ = ["ConvertibleQuantedLayer", "LinearDequanter", "LinearQuanter", "LinearQuanterDequanter"]

_Kind = TypeVar("_Kind", bound="_Scaled")


class _Scaled(Layer):
    """`scales` is one number, or one for each position along `quant_axis`.

    A matrix of scales has a row for every `group_size` rows of the input.
    """

    def __init__(
        self,
        scales: Any,
        zero_point: Any = None,
        quant_axis: int | None = None,
        bit_length: int = 8,
        group_size: int = 128,
    ) -> None:
        super().__init__()
        self._scales = statistic("quant_dequant.scale", scales)
        zero_point = 0 if zero_point is None else zero_point
        self._zero_point = statistic("quant_dequant.zero_point", zero_point)
        if (self._zero_point != 0).any():
            raise NotImplementedError(
                f"{type(self).__name__}: Paddle's quantisation operators are symmetric, so a zero "
                "point must be 0."
            )
        self._quant_axis = -1 if quant_axis is None else quant_axis
        self._bit_length, self._group_size = bit_length, group_size
        self._qmax = highest_level(bit_length)

    @classmethod
    def from_quanter(cls: type[_Kind], quanter: Any) -> _Kind:
        settings = quanter.scales(), quanter.zero_points(), quanter.quant_axis()
        return cls(*settings, quanter.bit_length(), getattr(quanter, "group_size", 128))

    def _mapped(self, x: Tensor, scales: Tensor, axis: int) -> Tensor:
        raise NotImplementedError

    def forward(self, input: Tensor) -> Tensor:
        x, scales, size = input.astype("float32"), self._scales, self._group_size
        if scales.ndim < 2:
            return self._mapped(x, scales, self._quant_axis).astype(input.dtype)
        groups, columns = scales._shape
        if x._shape != (groups * size, columns):
            raise ShapeError(
                f"Scales of shape {[groups, columns]} for groups of {size} rows do not fit a "
                f"tensor of shape {list(x._shape)}."
            )
        x = x.reshape([groups, size, columns]).transpose([1, 0, 2]).reshape([size, -1])
        y = self._mapped(x, scales.flatten(), 1).reshape([size, groups, columns])
        return y.transpose([1, 0, 2]).reshape(input._shape).astype(input.dtype)


class LinearQuanter(_Scaled):
    """From values to levels, which are whole numbers in the input's dtype."""

    def _mapped(self, x: Tensor, scales: Tensor, axis: int) -> Tensor:
        return quantized(x, scales, axis, self._qmax, TO_EVEN)


class LinearDequanter(_Scaled):
    """From levels to the values that they stand for."""

    def _mapped(self, x: Tensor, scales: Tensor, axis: int) -> Tensor:
        return dequantized(x, scales, axis, self._qmax)


class LinearQuanterDequanter(Layer):
    """One after the other. Either may be None."""

    def __init__(self, quanter: Layer | None, dequanter: Layer | None) -> None:
        super().__init__()
        self._quanter, self._dequanter = quanter, dequanter

    @staticmethod
    def from_quanter(quanter: Any) -> LinearQuanterDequanter:
        return LinearQuanterDequanter(
            LinearQuanter.from_quanter(quanter), LinearDequanter.from_quanter(quanter)
        )

    def forward(self, input: Tensor) -> Tensor:
        levels = input if self._quanter is None else self._quanter(input)
        return levels if self._dequanter is None else self._dequanter(levels)


class ConvertibleQuantedLayer(Layer, metaclass=abc.ABCMeta):
    """A layer that tells `convert` which of its attributes are quanters."""

    def __init__(self) -> None:
        super().__init__()
        self.converted = False

    @abc.abstractmethod
    def weights_to_quanters(self) -> list[tuple[str, str]]:
        """The name of each weight, with that of its quanter."""

    @abc.abstractmethod
    def activation_quanters(self) -> list[str]:
        """The names of the other quanters."""

    def _convert(self, remain_weight: bool = False) -> None:
        activations = [("", name) for name in self.activation_quanters()]
        for weight_name, name in [*self.weights_to_quanters(), *activations]:
            quanter = getattr(self, name, None)
            if quanter is None or quanter.scales() is None:
                continue
            pair = LinearQuanterDequanter.from_quanter(quanter)
            if weight_name and not remain_weight and pair._quanter is not None:
                levels = copy.deepcopy(getattr(self, weight_name))  # Another layer may share it.
                levels.set_value(pair._quanter(levels))
                setattr(self, weight_name, levels)
                pair._quanter = None
            setattr(self, name, pair)
        self.converted = True
