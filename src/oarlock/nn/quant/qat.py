"""Linear maps and convolutions whose input and weight pass an observer or a quanter."""

from __future__ import annotations

from typing import Any

from ..._core.tensor import Tensor
from .._conv import Conv2D
from ..functional import conv2d, linear, pad
from .format import ConvertibleQuantedLayer

__all__ = ["QuantedConv2D", "QuantedLinear"]


class Convolving:
    """For a layer that takes the place of a `Conv2D`."""

    def _take_geometry(self, layer: Conv2D) -> None:
        self._stride, self._padding, self._dilation = layer._stride, layer._padding, layer._dilation
        self._groups, self._data_format = layer._groups, layer._data_format
        self._padding_mode = layer._padding_mode
        self._margins = [amount for ends in layer._pads((1, 1))[::-1] for amount in ends]

    def _convolved(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self._padding
        if self._padding_mode != "zeros":
            x, padding = pad(x, self._margins, self._padding_mode, data_format=self._data_format), 0
        settings = (self._stride, padding, self._dilation, self._groups, self._data_format)
        return conv2d(x, weight, bias, *settings)


class _Quanted(ConvertibleQuantedLayer):
    """It shares the parameters of `layer`."""

    def __init__(self, layer: Any, q_config: Any) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.weight_quanter = q_config.weight and q_config.weight._instance(layer)
        self.activation_quanter = q_config.activation and q_config.activation._instance(layer)

    def _operands(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return (
            x if self.activation_quanter is None else self.activation_quanter(x),
            self.weight if self.weight_quanter is None else self.weight_quanter(self.weight),
        )

    def weights_to_quanters(self) -> list[tuple[str, str]]:
        return [("weight", "weight_quanter")]

    def activation_quanters(self) -> list[str]:
        return ["activation_quanter"]


class QuantedLinear(_Quanted):
    """What a `Linear` becomes."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(*self._operands(input), self.bias)


class QuantedConv2D(Convolving, _Quanted):
    """What a `Conv2D` becomes."""

    def __init__(self, layer: Conv2D, q_config: Any) -> None:
        super().__init__(layer, q_config)
        self._take_geometry(layer)

    def forward(self, input: Tensor) -> Tensor:
        return self._convolved(*self._operands(input), self.bias)
