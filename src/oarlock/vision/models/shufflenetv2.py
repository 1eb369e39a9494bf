"""ShuffleNet V2 (Ma et al., 2018)."""

from __future__ import annotations

from functools import partial

from ... import nn
from ..._core.tensor import Tensor
from ..._ops.joining import concat
from ...nn.functional import channel_shuffle
from .._blocks import Classifier, ConvNormActivation, LayerMaker, look_up
from ._weights import HAPI, Builder, variant

__all__ = [
    "ShuffleNetV2", "shufflenet_v2_swish", "shufflenet_v2_x0_5", "shufflenet_v2_x0_25",
    "shufflenet_v2_x0_33", "shufflenet_v2_x1_0", "shufflenet_v2_x1_5", "shufflenet_v2_x2_0",
]  # fmt: skip

_WIDTHS = {  # Of the three stages, and of the last convolution.
    0.25: (24, 48, 96, 512),
    0.33: (32, 64, 128, 512),
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (224, 488, 976, 2048),
}
_ACTIVATIONS = {"relu": nn.ReLU, "swish": nn.Swish, None: None}


def _depthwise(channels: int, stride: int) -> nn.Layer:
    return ConvNormActivation(channels, channels, 3, stride, groups=channels, activation_layer=None)


class InvertedResidual(nn.Layer):
    """Transforms half of the channels, and interleaves them with the other half."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        stride: int,
        activation_layer: LayerMaker | None = nn.ReLU,
    ) -> None:
        super().__init__()
        half = out_channels // 2
        pointwise = partial(ConvNormActivation, kernel_size=1, activation_layer=activation_layer)
        self._conv_pw = pointwise(in_channels // 2, half)
        self._conv_dw = _depthwise(half, stride)
        self._conv_linear = pointwise(half, half)

    def forward(self, inputs: Tensor) -> Tensor:
        kept, x = inputs.split(2, 1)
        x = self._conv_linear(self._conv_dw(self._conv_pw(x)))
        return channel_shuffle(concat([kept, x], 1), 2)


class InvertedResidualDS(nn.Layer):
    """Shrinks the image along two branches, and interleaves their channels."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        stride: int,
        activation_layer: LayerMaker | None = nn.ReLU,
    ) -> None:
        super().__init__()
        half = out_channels // 2
        pointwise = partial(ConvNormActivation, kernel_size=1, activation_layer=activation_layer)
        self._conv_dw_1 = _depthwise(in_channels, stride)
        self._conv_linear_1 = pointwise(in_channels, half)
        self._conv_pw_2 = pointwise(in_channels, half)
        self._conv_dw_2 = _depthwise(half, stride)
        self._conv_linear_2 = pointwise(half, half)

    def forward(self, inputs: Tensor) -> Tensor:
        first = self._conv_linear_1(self._conv_dw_1(inputs))
        second = self._conv_linear_2(self._conv_dw_2(self._conv_pw_2(inputs)))
        return channel_shuffle(concat([first, second], 1), 2)


class ShuffleNetV2(Classifier):
    """`scale` picks the channels, and `act` is `"relu"`, `"swish"` or None."""

    def __init__(
        self,
        scale: float = 1.0,
        act: str | None = "relu",
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__(num_classes, with_pool)
        self.scale = scale
        *widths, last = look_up("ShuffleNetV2", "scale", scale, _WIDTHS)
        activation = look_up("ShuffleNetV2", "act", act, _ACTIVATIONS)
        channels = 24
        self._conv1 = ConvNormActivation(3, channels, 3, 2, activation_layer=activation)
        self._max_pool = nn.MaxPool2D(3, 2, 1)
        self._block_list = []
        for stage, width, count in zip((2, 3, 4), widths, (4, 8, 4)):
            for i in range(count):
                kind, stride = (InvertedResidual, 1) if i else (InvertedResidualDS, 2)
                block = kind(channels, width, stride, activation)
                self._block_list.append(self.add_sublayer(f"{stage}_{i + 1}", block))
                channels = width
        self._last_conv = ConvNormActivation(channels, last, 1, activation_layer=activation)
        if with_pool:
            self._pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self._fc = nn.Linear(last, num_classes)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._max_pool(self._conv1(inputs))
        for block in self._block_list:
            x = block(x)
        return self._finish(self._last_conv(x), "_pool2d_avg", "_fc")


def _variant(suffix: str, scale: float, act: str = "relu") -> Builder[ShuffleNetV2]:
    name = f"shufflenet_v2_{suffix}"
    return variant(name, ShuffleNetV2, HAPI.format(name), scale, act=act)


shufflenet_v2_x0_25 = _variant("x0_25", 0.25)
shufflenet_v2_x0_33 = _variant("x0_33", 0.33)
shufflenet_v2_x0_5 = _variant("x0_5", 0.5)
shufflenet_v2_x1_0 = _variant("x1_0", 1.0)
shufflenet_v2_x1_5 = _variant("x1_5", 1.5)
shufflenet_v2_x2_0 = _variant("x2_0", 2.0)
shufflenet_v2_swish = _variant("swish", 1.0, "swish")
