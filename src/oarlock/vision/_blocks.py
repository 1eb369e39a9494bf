"""Parts that several families of `models` share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import nn
from .._core.tensor import Tensor

LayerMaker = Callable[..., nn.Layer]


class ConvNormActivation(nn.Sequential):
    """A convolution that by default keeps the size, a norm and an activation. None omits either."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = 3,
        stride: Any = 1,
        padding: Any = None,
        groups: int = 1,
        norm_layer: LayerMaker | None = nn.BatchNorm2D,
        activation_layer: LayerMaker | None = nn.ReLU,
        dilation: int = 1,
        bias: Any = None,
    ) -> None:
        if padding is None:
            sizes = [kernel_size] * 2 if isinstance(kernel_size, int) else kernel_size
            padding = [(size - 1) // 2 * dilation for size in sizes]
        geometry = (kernel_size, stride, padding, dilation, groups)
        bias = norm_layer is None if bias is None else bias
        super().__init__(
            nn.Conv2D(in_channels, out_channels, *geometry, bias_attr=bias),
            *([norm_layer(out_channels)] if norm_layer else []),
            *([activation_layer()] if activation_layer else []),
        )


class Chain(nn.Layer):
    """Applies its sublayers in the order in which they were assigned."""

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.children():
            x = layer(x)
        return x


class Classifier(nn.Layer):
    """A model that omits its pooling without `with_pool`, and its head if `num_classes <= 0`."""

    def __init__(self, num_classes: int, with_pool: bool) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.with_pool = with_pool

    def _finish(self, x: Tensor, pool: str, *head: str) -> Tensor:
        """Apply the sublayers of these names. Paddle's names differ from family to family."""
        if self.with_pool:
            x = getattr(self, pool)(x)
        if self.num_classes > 0:
            x = x.flatten(1)
            for name in head:
                x = getattr(self, name)(x)
        return x


def plain_conv(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1, dilation: int = 1
) -> nn.Layer:
    """A convolution without a bias, padded so that only the stride changes the size."""
    padding = (size - 1) // 2 * dilation
    return nn.Conv2D(inputs, outputs, size, stride, padding, dilation, groups, bias_attr=False)


def legacy_dropout(p: float) -> nn.Layer:
    """The dropout with which the older published weights were trained."""
    return nn.Dropout(p, mode="downscale_in_infer")


def uniform(bound: float) -> nn.initializer.Initializer:
    return nn.initializer.Uniform(-bound, bound)


def multiple_of_8(channels: float) -> int:
    """The nearest multiple of 8 that loses at most a tenth of `channels`."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 if nearest < 0.9 * channels else nearest


def look_up(model: str, what: str, key: Any, table: dict[Any, Any]) -> Any:
    if key not in table:
        raise ValueError(f"{model}: {what} must be one of {list(table)}, but got {key!r}.")
    return table[key]
