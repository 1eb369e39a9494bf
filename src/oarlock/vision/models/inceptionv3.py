"""Inception v3 (Szegedy et al., 2015)."""

from __future__ import annotations

from typing import Any

from ... import nn
from ..._core.tensor import Tensor
from ..._ops.joining import concat
from .._blocks import Classifier, ConvNormActivation, legacy_dropout, uniform
from ._weights import HAPI, variant

__all__ = ["InceptionV3", "inception_v3"]

_ROW, _COLUMN = (1, 7), (7, 1)
_HALVING = (3, 2, 0)  # Size, stride and padding.


class InceptionStem(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.conv_1a_3x3 = ConvNormActivation(3, 32, *_HALVING)
        self.conv_2a_3x3 = ConvNormActivation(32, 32, 3, padding=0)
        self.conv_2b_3x3 = ConvNormActivation(32, 64, 3)
        self.max_pool = nn.MaxPool2D(*_HALVING)
        self.conv_3b_1x1 = ConvNormActivation(64, 80, 1)
        self.conv_4a_3x3 = ConvNormActivation(80, 192, 3, padding=0)

    def forward(self, x: Tensor) -> Tensor:
        x = self.max_pool(self.conv_2b_3x3(self.conv_2a_3x3(self.conv_1a_3x3(x))))
        return self.max_pool(self.conv_4a_3x3(self.conv_3b_1x1(x)))


class _Module(nn.Layer):
    """Branches side by side. Each is a list of steps: `(channels, size[, stride, padding])`.

    The branches named in `forked` end in a 1x3 and a 3x1 convolution side by side. The last branch
    pools: it averages and projects to `pooled` channels, or without those, halves the size.
    """

    def __init__(
        self, inputs: int, pooled: int | None, forked: tuple[str, ...] = (), **branches: list[Any]
    ) -> None:
        super().__init__()
        self._paths: list[tuple[list[str], list[str]]] = []
        for branch, steps in branches.items():
            stem = f"branch{branch.removeprefix('b')}"
            numbered = len(steps) > 1 or branch in forked
            trunk = [f"{stem}_{i + 1}" for i in range(len(steps))] if numbered else [stem]
            channels = inputs
            for name, step in zip(trunk, steps):
                self.add_sublayer(name, ConvNormActivation(channels, *step))
                channels = step[0]
            ends = [f"{stem}_{len(steps) + 1}{side}" for side in "ab" if branch in forked]
            for name, size in zip(ends, ((1, 3), (3, 1))):
                self.add_sublayer(name, ConvNormActivation(channels, channels, size))
            self._paths.append((trunk, ends))
        if pooled is None:
            self.branch_pool: nn.Layer = nn.MaxPool2D(*_HALVING)
        else:
            self.branch_pool = nn.AvgPool2D(3, 1, 1, exclusive=False)
            self.branch_pool_conv = ConvNormActivation(inputs, pooled, 1)
        self._paths.append((["branch_pool"], [] if pooled is None else ["branch_pool_conv"]))

    def forward(self, x: Tensor) -> Tensor:
        parts = []
        for trunk, ends in self._paths:
            part = x
            for name in trunk:
                part = getattr(self, name)(part)
            parts += [getattr(self, name)(part) for name in ends] or [part]
        return concat(parts, 1)


class InceptionA(_Module):
    def __init__(self, num_channels: int, pool_features: int) -> None:
        super().__init__(
            num_channels,
            pool_features,
            b1x1=[(64, 1)],
            b5x5=[(48, 1), (64, 5)],
            b3x3dbl=[(64, 1), (96, 3), (96, 3)],
        )


class InceptionB(_Module):
    def __init__(self, num_channels: int) -> None:
        super().__init__(
            num_channels, None, b3x3=[(384, *_HALVING)], b3x3dbl=[(64, 1), (96, 3), (96, *_HALVING)]
        )


class InceptionC(_Module):
    def __init__(self, num_channels: int, channels_7x7: int) -> None:
        inner = channels_7x7
        super().__init__(
            num_channels,
            192,
            b1x1=[(192, 1)],
            b7x7=[(inner, 1), (inner, _ROW), (192, _COLUMN)],
            b7x7dbl=[(inner, 1), (inner, _COLUMN), (inner, _ROW), (inner, _COLUMN), (192, _ROW)],
        )


class InceptionD(_Module):
    def __init__(self, num_channels: int) -> None:
        super().__init__(
            num_channels,
            None,
            b3x3=[(192, 1), (320, *_HALVING)],
            b7x7x3=[(192, 1), (192, _ROW), (192, _COLUMN), (192, *_HALVING)],
        )


class InceptionE(_Module):
    def __init__(self, num_channels: int) -> None:
        super().__init__(
            num_channels,
            192,
            forked=("b3x3", "b3x3dbl"),
            b1x1=[(320, 1)],
            b3x3=[(384, 1)],
            b3x3dbl=[(448, 1), (384, 3)],
        )


class InceptionV3(Classifier):
    """For images of 299 by 299, and at least 75 by 75."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.inception_stem = InceptionStem()
        self.inception_block_list = nn.LayerList(
            [
                *(InceptionA(192, 32), InceptionA(256, 64), InceptionA(288, 64), InceptionB(288)),
                *(InceptionC(768, inner) for inner in (128, 160, 160, 192)),
                *(InceptionD(768), InceptionE(1280), InceptionE(2048)),
            ]
        )
        if with_pool:
            self.avg_pool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.dropout = legacy_dropout(0.2)
            self.fc = nn.Linear(2048, num_classes, uniform(2048**-0.5))

    def forward(self, x: Tensor) -> Tensor:
        x = self.inception_stem(x)
        for block in self.inception_block_list:
            x = block(x)
        return self._finish(x, "avg_pool", "dropout", "fc")


inception_v3 = variant("inception_v3", InceptionV3, HAPI.format("inception_v3"))
