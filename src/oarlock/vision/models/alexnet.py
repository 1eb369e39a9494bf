"""AlexNet (Krizhevsky et al., 2012)."""

from __future__ import annotations

from ... import nn
from ..._core.tensor import Tensor
from ...nn.functional import relu
from .._blocks import legacy_dropout, uniform
from ._weights import IMAGENET, variant

__all__ = ["AlexNet", "alexnet"]


def _conv(inputs: int, outputs: int, size: int, stride: int, padding: int) -> nn.Layer:
    initial = uniform((inputs * size * size) ** -0.5)
    return nn.Conv2D(inputs, outputs, size, stride, padding, weight_attr=initial, bias_attr=initial)


class ConvPoolLayer(nn.Layer):
    def __init__(self, conv: nn.Layer) -> None:
        super().__init__()
        self.relu = nn.ReLU()
        self._conv = conv
        self._pool = nn.MaxPool2D(3, 2)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._pool(self.relu(self._conv(inputs)))


class AlexNet(nn.Layer):
    """For images of 224 by 224. It has no head if `num_classes <= 0`."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.num_classes = num_classes
        self._conv1 = ConvPoolLayer(_conv(3, 64, 11, 4, 2))
        self._conv2 = ConvPoolLayer(_conv(64, 192, 5, 1, 2))
        self._conv3 = _conv(192, 384, 3, 1, 1)
        self._conv4 = _conv(384, 256, 3, 1, 1)
        self._conv5 = ConvPoolLayer(_conv(256, 256, 3, 1, 1))
        if num_classes > 0:
            features = 256 * 6 * 6
            initial = uniform(features**-0.5)
            self._drop1 = legacy_dropout(0.5)
            self._fc6 = nn.Linear(features, 4096, initial, initial)
            self._drop2 = legacy_dropout(0.5)
            self._fc7 = nn.Linear(4096, 4096, initial, initial)
            self._fc8 = nn.Linear(4096, num_classes, initial, initial)

    def forward(self, inputs: Tensor) -> Tensor:
        x = self._conv2(self._conv1(inputs))
        x = self._conv5(relu(self._conv4(relu(self._conv3(x)))))
        if self.num_classes <= 0:
            return x
        x = relu(self._fc6(self._drop1(x.flatten(1))))
        return self._fc8(relu(self._fc7(self._drop2(x))))


alexnet = variant("alexnet", AlexNet, IMAGENET.format("AlexNet"))
