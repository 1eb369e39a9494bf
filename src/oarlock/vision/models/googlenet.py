"""GoogLeNet (Szegedy et al., 2014), with the activations where Paddle's weights expect them."""

from __future__ import annotations

from ... import nn
from ..._core.tensor import Tensor
from ..._ops.joining import concat
from ...nn.functional import relu
from .._blocks import Chain, Classifier, legacy_dropout, plain_conv, uniform
from ._weights import IMAGENET, variant

__all__ = ["GoogLeNet", "googlenet"]

_MODULES = {  # The channels of the input; of 1x1; before and after 3x3 and 5x5; after pooling.
    "3a": (192, 64, 96, 128, 16, 32, 32),
    "3b": (256, 128, 128, 192, 32, 96, 64),
    "4a": (480, 192, 96, 208, 16, 48, 64),
    "4b": (512, 160, 112, 224, 24, 64, 64),
    "4c": (512, 128, 128, 256, 24, 64, 64),
    "4d": (512, 112, 144, 288, 32, 64, 64),
    "4e": (528, 256, 160, 320, 32, 128, 128),
    "5a": (832, 256, 160, 320, 32, 128, 128),
    "5b": (832, 384, 192, 384, 48, 128, 128),
}


class ConvLayer(Chain):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__()
        self._conv = plain_conv(inputs, outputs, size, stride)


class Inception(nn.Layer):
    def __init__(
        self, inputs: int, out1: int, in3: int, out3: int, in5: int, out5: int, pooled: int
    ) -> None:
        super().__init__()
        self._conv1 = ConvLayer(inputs, out1, 1)
        self._conv3r, self._conv3 = ConvLayer(inputs, in3, 1), ConvLayer(in3, out3, 3)
        self._conv5r, self._conv5 = ConvLayer(inputs, in5, 1), ConvLayer(in5, out5, 5)
        self._pool, self._convprj = nn.MaxPool2D(3, 1, 1), ConvLayer(inputs, pooled, 1)

    def forward(self, x: Tensor) -> Tensor:
        wide = self._conv3(self._conv3r(x)), self._conv5(self._conv5r(x))
        return relu(concat([self._conv1(x), *wide, self._convprj(self._pool(x))], 1))


class GoogLeNet(Classifier):
    """For images of 224 by 224. It returns the main result and two auxiliary ones."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self._conv, self._pool = ConvLayer(3, 64, 7, 2), nn.MaxPool2D(3, 2)
        self._conv_1, self._conv_2 = ConvLayer(64, 64, 1), ConvLayer(64, 192, 3)
        for name, channels in _MODULES.items():
            self.add_sublayer(f"_ince{name}", Inception(*channels))
        if with_pool:
            self._pool_5 = nn.AdaptiveAvgPool2D(1)
            self._pool_o1, self._pool_o2 = nn.AvgPool2D(5, 3), nn.AvgPool2D(5, 3)
        if num_classes > 0:
            hidden, last = uniform((3 / 2048) ** 0.5), uniform((3 / 1024) ** 0.5)
            self._drop, self._fc_out = legacy_dropout(0.4), nn.Linear(1024, num_classes, last)
            for head, channels_in in ((1, 512), (2, 528)):
                self.add_sublayer(f"_conv_o{head}", ConvLayer(channels_in, 128, 1))
                self.add_sublayer(f"_fc_o{head}", nn.Linear(1152, 1024, hidden))
                self.add_sublayer(f"_drop_o{head}", legacy_dropout(0.7))
                self.add_sublayer(f"_out{head}", nn.Linear(1024, num_classes, last))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self._pool(self._conv_2(self._conv_1(self._pool(self._conv(inputs)))))
        first = self._ince4a(self._pool(self._ince3b(self._ince3a(x))))
        second = self._ince4d(self._ince4c(self._ince4b(first)))
        x = self._ince5b(self._ince5a(self._pool(self._ince4e(second))))
        x = self._finish(x, "_pool_5", "_drop", "_fc_out")
        if self.with_pool:
            first, second = self._pool_o1(first), self._pool_o2(second)
        if self.num_classes > 0:
            first = self._out1(self._drop_o1(relu(self._fc_o1(self._conv_o1(first).flatten(1)))))
            second = self._out2(self._drop_o2(self._fc_o2(self._conv_o2(second).flatten(1))))
        return x, first, second


googlenet = variant("googlenet", GoogLeNet, IMAGENET.format("GoogLeNet"))
