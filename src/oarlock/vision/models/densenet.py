"""DenseNet (Huang et al., 2016)."""

from __future__ import annotations

from ... import nn
from ..._core.tensor import Tensor
from ..._ops.joining import concat
from .._blocks import Chain, Classifier, legacy_dropout, look_up, plain_conv, uniform
from ._weights import IMAGENET, variant

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201", "densenet264"]

_SIZES = {  # The channels that each layer adds, and the layers in each block.
    121: (32, (6, 12, 24, 16)),
    161: (48, (6, 12, 36, 24)),
    169: (32, (6, 12, 32, 32)),
    201: (32, (6, 12, 48, 32)),
    264: (32, (6, 12, 64, 48)),
}


class ConvBNLayer(Chain):
    def __init__(self, inputs: int, outputs: int, size: int, stride: int) -> None:
        super().__init__()
        self._conv = plain_conv(inputs, outputs, size, stride)
        self._batch_norm = nn.BatchNorm(outputs, act="relu")


class BNACConvLayer(Chain):
    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__()
        self._batch_norm = nn.BatchNorm(inputs, act="relu")
        self._conv = plain_conv(inputs, outputs, size)


class DenseLayer(Chain):
    """Appends `growth_rate` channels to its input."""

    def __init__(self, num_channels: int, growth_rate: int, bn_size: int, dropout: float) -> None:
        super().__init__()
        self.bn_ac_func1 = BNACConvLayer(num_channels, bn_size * growth_rate, 1)
        self.bn_ac_func2 = BNACConvLayer(bn_size * growth_rate, growth_rate, 3)
        if dropout:
            self.dropout_func = legacy_dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        return concat([x, super().forward(x)], 1)


class DenseBlock(Chain):
    def __init__(
        self,
        num_channels: int,
        num_layers: int,
        bn_size: int,
        growth_rate: int,
        dropout: float,
        name: str | None = None,
    ) -> None:
        super().__init__()
        for i in range(num_layers):
            layer = DenseLayer(num_channels + i * growth_rate, growth_rate, bn_size, dropout)
            self.add_sublayer(f"{name}_{i + 1}", layer)


class TransitionLayer(Chain):
    def __init__(self, num_channels: int, num_output_features: int) -> None:
        super().__init__()
        self.conv_ac_func = BNACConvLayer(num_channels, num_output_features, 1)
        self.pool2d_avg = nn.AvgPool2D(2, 2)


class DenseNet(Classifier):
    """Each layer sees all before it in its block, through a bottleneck `bn_size` times as wide."""

    def __init__(
        self,
        layers: int = 121,
        bn_size: int = 4,
        dropout: float = 0.0,
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__(num_classes, with_pool)
        growth, self.block_config = look_up("DenseNet", "layers", layers, _SIZES)
        channels = 2 * growth
        self.conv1_func = ConvBNLayer(3, channels, 7, 2)
        self.pool2d_max = nn.MaxPool2D(3, 2, 1)
        self.dense_block_func_list, self.transition_func_list = [], []
        for stage, count in enumerate(self.block_config, 2):
            block = DenseBlock(channels, count, bn_size, growth, dropout, f"conv{stage}")
            self.dense_block_func_list.append(self.add_sublayer(f"db_conv_{stage}", block))
            channels += count * growth
            if stage < 5:
                step = TransitionLayer(channels, channels // 2)
                self.transition_func_list.append(self.add_sublayer(f"tr_conv{stage}_blk", step))
                channels //= 2
        self.batch_norm = nn.BatchNorm(channels, act="relu")
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.out = nn.Linear(channels, num_classes, uniform(channels**-0.5))

    def forward(self, input: Tensor) -> Tensor:
        x = self.pool2d_max(self.conv1_func(input))
        followers: list[nn.Layer] = [*self.transition_func_list, self.batch_norm]
        for block, follower in zip(self.dense_block_func_list, followers):
            x = follower(block(x))
        return self._finish(x, "pool2d_avg", "out")


densenet121, densenet161, densenet169, densenet201, densenet264 = (
    variant(f"densenet{layers}", DenseNet, IMAGENET.format(f"DenseNet{layers}"), layers)
    for layers in _SIZES
)
