"""SqueezeNet (Iandola et al., 2016)."""

from __future__ import annotations

from ... import nn
from ..._core.tensor import Tensor
from ..._ops.joining import concat
from ...nn.functional import relu
from .._blocks import Classifier, legacy_dropout, look_up
from ._weights import IMAGENET, variant

__all__ = ["SqueezeNet", "squeezenet1_0", "squeezenet1_1"]

# The first convolution's channels, size and padding, and the modules after which it pools.
_VERSIONS = {"1.0": (96, 7, 0, (3, 7)), "1.1": (64, 3, 1, (2, 4))}
_SQUEEZED = (16, 16, 32, 32, 48, 48, 64, 64)


class MakeFireConv(nn.Layer):
    def __init__(
        self, input_channels: int, output_channels: int, filter_size: int, padding: int = 0
    ) -> None:
        super().__init__()
        self._conv = nn.Conv2D(input_channels, output_channels, filter_size, padding=padding)

    def forward(self, x: Tensor) -> Tensor:
        return relu(self._conv(x))


class MakeFire(nn.Layer):
    """Squeezes the channels, then expands them by a 1x1 and a 3x3 convolution side by side."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        expand1x1_channels: int,
        expand3x3_channels: int,
    ) -> None:
        super().__init__()
        self._conv = MakeFireConv(input_channels, squeeze_channels, 1)
        self._conv_path1 = MakeFireConv(squeeze_channels, expand1x1_channels, 1)
        self._conv_path2 = MakeFireConv(squeeze_channels, expand3x3_channels, 3, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._conv(inputs)
        return concat([self._conv_path1(x), self._conv_path2(x)], 1)


class SqueezeNet(Classifier):
    """`version` is `"1.0"` or `"1.1"`. The head is a convolution, and comes before the pooling."""

    def __init__(self, version: str, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.version = version
        channels, size, padding, self._pooled = look_up("SqueezeNet", "version", version, _VERSIONS)
        self._conv, self._pool = nn.Conv2D(3, channels, size, 2, padding), nn.MaxPool2D(3, 2)
        for i, narrow in enumerate(_SQUEEZED, 1):
            self.add_sublayer(f"_conv{i}", MakeFire(channels, narrow, 4 * narrow, 4 * narrow))
            channels = 8 * narrow
        if num_classes > 0:
            self._drop, self._conv9 = legacy_dropout(0.5), nn.Conv2D(channels, num_classes, 1)
        if with_pool:
            self._avg_pool = nn.AdaptiveAvgPool2D(1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._pool(relu(self._conv(inputs)))
        for i in range(1, len(_SQUEEZED) + 1):
            x = getattr(self, f"_conv{i}")(x)
            x = self._pool(x) if i in self._pooled else x
        if self.num_classes > 0:
            x = self._conv9(self._drop(x))
        return self._avg_pool(relu(x)).flatten(1) if self.with_pool else x


squeezenet1_0 = variant("squeezenet1_0", SqueezeNet, IMAGENET.format("SqueezeNet1_0"), "1.0")
squeezenet1_1 = variant("squeezenet1_1", SqueezeNet, IMAGENET.format("SqueezeNet1_1"), "1.1")
