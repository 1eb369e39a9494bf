"""MobileNetV3 (Howard et al., 2019)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ... import nn
from ..._core.tensor import Tensor
from .._blocks import Chain, Classifier, ConvNormActivation, LayerMaker, multiple_of_8
from ._weights import HAPI, scalable

__all__ = ["MobileNetV3Large", "MobileNetV3Small", "mobilenet_v3_large", "mobilenet_v3_small"]

# Inner and output channels, kernel size, stride, whether channels are gated, and the activation.
_SMALL = (
    (16, 16, 3, 2, True, nn.ReLU),
    (72, 24, 3, 2, False, nn.ReLU),
    (88, 24, 3, 1, False, nn.ReLU),
    (96, 40, 5, 2, True, nn.Hardswish),
    *[(240, 40, 5, 1, True, nn.Hardswish)] * 2,
    (120, 48, 5, 1, True, nn.Hardswish),
    (144, 48, 5, 1, True, nn.Hardswish),
    (288, 96, 5, 2, True, nn.Hardswish),
    *[(576, 96, 5, 1, True, nn.Hardswish)] * 2,
)
_LARGE = (
    (16, 16, 3, 1, False, nn.ReLU),
    (64, 24, 3, 2, False, nn.ReLU),
    (72, 24, 3, 1, False, nn.ReLU),
    (72, 40, 5, 2, True, nn.ReLU),
    *[(120, 40, 5, 1, True, nn.ReLU)] * 2,
    (240, 80, 3, 2, False, nn.Hardswish),
    (200, 80, 3, 1, False, nn.Hardswish),
    *[(184, 80, 3, 1, False, nn.Hardswish)] * 2,
    (480, 112, 3, 1, True, nn.Hardswish),
    (672, 112, 3, 1, True, nn.Hardswish),
    (672, 160, 5, 2, True, nn.Hardswish),
    *[(960, 160, 5, 1, True, nn.Hardswish)] * 2,
)

_norm = partial(nn.BatchNorm2D, epsilon=0.001, momentum=0.99)
_unit = partial(ConvNormActivation, norm_layer=_norm, activation_layer=nn.Hardswish)


class SqueezeExcitation(nn.Layer):
    """Scales each channel by a gate that is computed from the means of all the channels."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        activation: LayerMaker = nn.ReLU,
        scale_activation: LayerMaker = nn.Sigmoid,
    ) -> None:
        super().__init__()
        self.avgpool = nn.AdaptiveAvgPool2D(1)
        self.fc1 = nn.Conv2D(input_channels, squeeze_channels, 1)
        self.fc2 = nn.Conv2D(squeeze_channels, input_channels, 1)
        self.activation = activation()
        self.scale_activation = scale_activation()

    def forward(self, input: Tensor) -> Tensor:
        squeezed = self.activation(self.fc1(self.avgpool(input)))
        return input * self.scale_activation(self.fc2(squeezed))


class InvertedResidual(Chain):
    def __init__(
        self,
        in_channels: int,
        expanded_channels: int,
        out_channels: int,
        filter_size: int,
        stride: int,
        use_se: bool,
        activation_layer: LayerMaker,
        norm_layer: LayerMaker,
    ) -> None:
        super().__init__()
        self.use_res_connect = stride == 1 and in_channels == out_channels
        wide = expanded_channels
        unit = partial(ConvNormActivation, norm_layer=norm_layer, activation_layer=activation_layer)
        if wide != in_channels:
            self.expand_conv = unit(in_channels, wide, 1)
        self.bottleneck_conv = unit(wide, wide, filter_size, stride, groups=wide)
        if use_se:
            self.mid_se = SqueezeExcitation(wide, multiple_of_8(wide // 4), nn.ReLU, nn.Hardsigmoid)
        self.linear_conv = unit(wide, out_channels, 1, activation_layer=None)

    def forward(self, x: Tensor) -> Tensor:
        branch = super().forward(x)
        return x + branch if self.use_res_connect else branch


class _MobileNetV3(Classifier):
    _BLOCKS: Sequence[Any]
    _HIDDEN: int

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.scale = scale
        self.last_channel = multiple_of_8(self._HIDDEN * scale)
        channels = multiple_of_8(16 * scale)
        self.conv = _unit(3, channels, 3, 2)
        blocks = []
        for inner, width, size, stride, gated, activation in self._BLOCKS:
            widths = channels, multiple_of_8(inner * scale), multiple_of_8(width * scale)
            blocks.append(InvertedResidual(*widths, size, stride, gated, activation, _norm))
            channels = widths[-1]
        self.blocks = nn.Sequential(*blocks)
        self.lastconv_out_channels = 6 * channels
        self.lastconv = _unit(channels, 6 * channels, 1)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(
                *(nn.Linear(6 * channels, self.last_channel), nn.Hardswish(), nn.Dropout(0.2)),
                nn.Linear(self.last_channel, num_classes),
            )

    def forward(self, x: Tensor) -> Tensor:
        return self._finish(self.lastconv(self.blocks(self.conv(x))), "avgpool", "classifier")


class MobileNetV3Small(_MobileNetV3):
    """Eleven blocks, with `scale` times the usual channels."""

    _BLOCKS, _HIDDEN = _SMALL, 1024


class MobileNetV3Large(_MobileNetV3):
    """Fifteen blocks, with `scale` times the usual channels."""

    _BLOCKS, _HIDDEN = _LARGE, 1280


mobilenet_v3_small, mobilenet_v3_large = (
    scalable(f"mobilenet_v3_{size}", model, HAPI.format(f"mobilenet_v3_{size}_x1.0"))
    for size, model in (("small", MobileNetV3Small), ("large", MobileNetV3Large))
)
