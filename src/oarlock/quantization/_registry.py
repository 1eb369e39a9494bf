"""Which layers post-training quantisation knows, and what Paddle 2 called their tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .. import nn
from ..nn import Layer
from ..nn.quant.functional_layers import add
from ..nn.quant.quant_layers import QuantizedConv2D, QuantizedLinear

__all__ = ["PTQRegistry"]


class LayerInfo(NamedTuple):
    layer: type[Layer]
    input_names: list[str]
    weight_names: list[str]
    output_names: list[str]


_UNARY = (
    nn.AdaptiveAvgPool2D, nn.AdaptiveMaxPool2D, nn.AvgPool2D, nn.Hardswish, nn.MaxPool2D, nn.ReLU,
    nn.ReLU6, nn.Sigmoid, nn.Softmax, nn.Swish, nn.Tanh,
)  # fmt: skip
_INFOS = [
    *(LayerInfo(kind, ["Input"], ["Filter"], ["Output"]) for kind in (nn.Conv2D, QuantizedConv2D)),
    *(LayerInfo(kind, ["X"], ["Y"], ["Out"]) for kind in (nn.Linear, QuantizedLinear)),
    *(LayerInfo(kind, ["X"], [], ["Out"]) for kind in _UNARY),
    LayerInfo(nn.BatchNorm2D, ["X"], [], ["Y"]),
    LayerInfo(add, ["X", "Y"], [], ["Out"]),
]


def _is_among(layer: Layer | type[Layer], kinds: Iterable[type[Layer]]) -> bool:
    return any(layer is kind or isinstance(layer, kind) for kind in kinds)


class PTQRegistry:
    """Each question takes a layer, or its class."""

    @staticmethod
    def is_supported_layer(layer: Layer | type[Layer]) -> bool:
        """Whether it is registered, and not yet quantised."""
        is_quantised = _is_among(layer, (QuantizedConv2D, QuantizedLinear))
        return PTQRegistry.is_registered_layer(layer) and not is_quantised

    @staticmethod
    def is_registered_layer(layer: Layer | type[Layer]) -> bool:
        return _is_among(layer, (info.layer for info in _INFOS))

    @staticmethod
    def is_simulated_quant_layer(layer: Layer | type[Layer]) -> bool:
        """Whether its input and its weight are rounded."""
        return _is_among(layer, (nn.Conv2D, nn.Linear))

    @staticmethod
    def layer_info(layer: Layer | type[Layer]) -> LayerInfo:
        for info in _INFOS:
            if _is_among(layer, [info.layer]):
                return info
        raise ValueError(f"PTQRegistry: {layer!r} is not a registered layer.")
