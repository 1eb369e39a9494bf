"""MobileNet (Howard et al., 2017)."""

from __future__ import annotations

from ... import nn
from ..._core.tensor import Tensor
from .._blocks import Chain, Classifier, ConvNormActivation
from ._weights import HAPI, scalable

__all__ = ["MobileNetV1", "mobilenet_v1"]

_BLOCKS = {  # Output channels and stride.
    "2_1": (64, 1),
    "2_2": (128, 2),
    "3_1": (128, 1),
    "3_2": (256, 2),
    "4_1": (256, 1),
    "4_2": (512, 2),
    **{f"5_{i}": (512, 1) for i in range(1, 6)},
    "5_6": (1024, 2),
    "6": (1024, 1),
}


class DepthwiseSeparable(Chain):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self._depthwise_conv = ConvNormActivation(inputs, inputs, 3, stride, groups=inputs)
        self._pointwise_conv = ConvNormActivation(inputs, outputs, 1)


class MobileNetV1(Classifier):
    """Depthwise separable convolutions, with `scale` times the usual channels."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.scale = scale
        channels = int(32 * scale)
        self.conv1 = ConvNormActivation(3, channels, 3, 2)
        self.dwsl = []
        for name, (width, stride) in _BLOCKS.items():
            block = DepthwiseSeparable(channels, int(width * scale), stride)
            self.dwsl.append(self.add_sublayer(f"conv{name}", block))
            channels = int(width * scale)
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.fc = nn.Linear(channels, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        for layer in (self.conv1, *self.dwsl):
            x = layer(x)
        return self._finish(x, "pool2d_avg", "fc")


mobilenet_v1 = scalable("mobilenet_v1", MobileNetV1, HAPI.format("mobilenetv1_1.0"))
