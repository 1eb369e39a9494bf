"""MobileNetV2 (Sandler et al., 2018)."""

from __future__ import annotations

from functools import partial

from ... import nn
from ..._core.tensor import Tensor
from .._blocks import Classifier, ConvNormActivation, LayerMaker, multiple_of_8, plain_conv
from ._weights import HAPI, scalable

__all__ = ["MobileNetV2", "mobilenet_v2"]

_STAGES = (  # Expansion, output channels, blocks, and the first block's stride.
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)

_unit = partial(ConvNormActivation, activation_layer=nn.ReLU6)


class InvertedResidual(nn.Layer):
    """Widens, filters each channel and narrows, around a shortcut where the shape allows one."""

    def __init__(
        self,
        inp: int,
        oup: int,
        stride: int,
        expand_ratio: float,
        norm_layer: LayerMaker = nn.BatchNorm2D,
    ) -> None:
        super().__init__()
        self.stride = stride
        self.use_res_connect = stride == 1 and inp == oup
        wide = round(inp * expand_ratio)
        self.conv = nn.Sequential(
            *([] if expand_ratio == 1 else [_unit(inp, wide, 1, norm_layer=norm_layer)]),
            _unit(wide, wide, 3, stride, groups=wide, norm_layer=norm_layer),
            plain_conv(wide, oup, 1),
            norm_layer(oup),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(Classifier):
    """Inverted residual blocks, with `scale` times the usual channels."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.last_channel = multiple_of_8(1280 * max(1.0, scale))
        channels = multiple_of_8(32 * scale)
        layers: list[nn.Layer] = [_unit(3, channels, 3, 2)]
        for expansion, width, count, stride in _STAGES:
            for i in range(count):
                inputs, channels = channels, multiple_of_8(width * scale)
                layers.append(InvertedResidual(inputs, channels, 1 if i else stride, expansion))
        self.features = nn.Sequential(*layers, _unit(channels, self.last_channel, 1))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(
                nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes)
            )

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(self.features(x), "pool2d_avg", "classifier")


mobilenet_v2 = scalable("mobilenet_v2", MobileNetV2, HAPI.format("mobilenet_v2_x1.0"))
