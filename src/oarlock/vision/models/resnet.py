"""ResNet (He et al., 2015), and its grouped (ResNeXt) and wide forms."""

from __future__ import annotations

from typing import Any

from ... import nn
from ..._core.tensor import Tensor
from .._blocks import Classifier, LayerMaker, look_up, plain_conv
from ._weights import HAPI, Builder, variant

__all__ = [
    "ResNet", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152",
    "resnext50_32x4d", "resnext50_64x4d", "resnext101_32x4d", "resnext101_64x4d",
    "resnext152_32x4d", "resnext152_64x4d", "wide_resnet50_2", "wide_resnet101_2",
]  # fmt: skip

_BLOCKS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class _Residual(nn.Layer):
    """`relu(branch(x) + x)`, where `downsample` brings `x` to the branch's shape."""

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: LayerMaker | None = None,
    ) -> None:
        super().__init__()
        width = int(planes * base_width / 64) * groups
        self._build(inplanes, planes, width, stride, groups, dilation, norm_layer or nn.BatchNorm2D)
        self.downsample = downsample
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        return self.relu(self._branch(x) + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Residual):
    """Two 3x3 convolutions around a shortcut."""

    expansion = 1

    def _build(
        self,
        inputs: int,
        planes: int,
        width: int,
        stride: int,
        groups: int,
        dilation: int,
        norm: LayerMaker,
    ) -> None:
        if (width, groups, dilation) != (planes, 1, 1):
            raise ValueError("BasicBlock: groups and dilation must be 1, and base_width 64.")
        self.conv1, self.bn1 = plain_conv(inputs, planes, 3, stride), norm(planes)
        self.relu = nn.ReLU()
        self.conv2, self.bn2 = plain_conv(planes, planes, 3), norm(planes)

    def _branch(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))


class BottleneckBlock(_Residual):
    """A 3x3 convolution between two 1x1 ones that narrow and widen, around a shortcut."""

    expansion = 4

    def _build(
        self,
        inputs: int,
        planes: int,
        width: int,
        stride: int,
        groups: int,
        dilation: int,
        norm: LayerMaker,
    ) -> None:
        outputs = planes * self.expansion
        self.conv1, self.bn1 = plain_conv(inputs, width, 1), norm(width)
        self.conv2, self.bn2 = plain_conv(width, width, 3, stride, groups, dilation), norm(width)
        self.conv3, self.bn3 = plain_conv(width, outputs, 1), norm(outputs)
        self.relu = nn.ReLU()

    def _branch(self, x: Tensor) -> Tensor:
        x = self.relu(self.bn1(self.conv1(x)))
        return self.bn3(self.conv3(self.relu(self.bn2(self.conv2(x)))))


class ResNet(Classifier):
    """Four stages of `block`. In the first, each of the `groups` has `width` channels."""

    def __init__(
        self,
        block: Any,
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__(num_classes, with_pool)
        counts = look_up("ResNet", "depth", depth, _BLOCKS)
        self.groups, self.base_width = groups, width
        self.inplanes, self.dilation = 64, 1
        self._norm_layer = nn.BatchNorm2D
        self.conv1, self.bn1 = plain_conv(3, 64, 7, 2), self._norm_layer(64)
        self.relu = nn.ReLU()
        self.maxpool = nn.MaxPool2D(3, 2, 1)
        for i, count in enumerate(counts):
            self.add_sublayer(
                f"layer{i + 1}", self._make_layer(block, 64 << i, count, 2 if i else 1)
            )
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((1, 1))
        if num_classes > 0:
            self.fc = nn.Linear(self.inplanes, num_classes)

    def _make_layer(
        self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> nn.Sequential:
        """The next stage. With `dilate`, later convolutions spread out in place of the stride."""
        inputs, outputs, norm = self.inplanes, planes * block.expansion, self._norm_layer
        dilation, downsample = self.dilation, None
        if dilate:
            self.dilation, stride = dilation * stride, 1
        if stride != 1 or inputs != outputs:
            downsample = nn.Sequential(plain_conv(inputs, outputs, 1, stride), norm(outputs))
        self.inplanes, widths = outputs, (self.groups, self.base_width)
        return nn.Sequential(
            block(inputs, planes, stride, downsample, *widths, dilation, norm),
            *(
                block(outputs, planes, 1, None, *widths, self.dilation, norm)
                for _ in range(1, blocks)
            ),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self._finish(x, "avgpool", "fc")


def _variant(name: str, depth: int, **widths: int) -> Builder[ResNet]:
    block = BasicBlock if depth < 50 else BottleneckBlock
    return variant(name, ResNet, HAPI.format(name), block, depth, **widths)


resnet18 = _variant("resnet18", 18)
resnet34 = _variant("resnet34", 34)
resnet50 = _variant("resnet50", 50)
resnet101 = _variant("resnet101", 101)
resnet152 = _variant("resnet152", 152)
resnext50_32x4d = _variant("resnext50_32x4d", 50, groups=32, width=4)
resnext50_64x4d = _variant("resnext50_64x4d", 50, groups=64, width=4)
resnext101_32x4d = _variant("resnext101_32x4d", 101, groups=32, width=4)
resnext101_64x4d = _variant("resnext101_64x4d", 101, groups=64, width=4)
resnext152_32x4d = _variant("resnext152_32x4d", 152, groups=32, width=4)
resnext152_64x4d = _variant("resnext152_64x4d", 152, groups=64, width=4)
wide_resnet50_2 = _variant("wide_resnet50_2", 50, width=128)
wide_resnet101_2 = _variant("wide_resnet101_2", 101, width=128)
