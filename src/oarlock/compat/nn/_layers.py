"""Linear, pooling and other small layers with PyTorch's conventions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from ... import nn
from ..._core.dtypes import DTypeLike
from ..._core.tensor import Tensor
from . import functional

__all__ = [
    "AvgPool1D", "AvgPool1d", "AvgPool2D", "AvgPool2d", "AvgPool3D", "AvgPool3d", "Linear",
    "Softmax", "Unfold",
]  # fmt: skip


class Linear(nn.Layer):
    """`input @ weight.T + bias`, with a weight of shape `[out_features, in_features]`."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = self.create_parameter([out_features, in_features], dtype=dtype, device=device)
        self.bias = (
            self.create_parameter([out_features], dtype=dtype, is_bias=True, device=device)
            if bias
            else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly within `in_features ** -0.5` of zero."""
        bound = self.in_features**-0.5 if self.in_features else 0
        for parameter in self.parameters():
            nn.initializer.Uniform(-bound, bound)(parameter)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class Softmax(nn.Layer):
    """`functional.softmax` along `dim`."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmax(input, self.dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Unfold(nn.Layer):
    """Each window of an image as a column."""

    def __init__(
        self, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation = kernel_size, dilation
        self.padding, self.stride = padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return functional.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class _AvgPool(nn.Layer):
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: float | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.padding, self.ceil_mode = kernel_size, padding, ceil_mode
        self.stride = kernel_size if stride is None else stride
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        settings: dict[str, Any] = {
            "ceil_mode": self.ceil_mode,
            "exclusive": not self.count_include_pad,
        }
        if self.divisor_override is not None:
            settings["divisor_override"] = self.divisor_override
        return type(self)._function(input, self.kernel_size, self.stride, self.padding, **settings)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class AvgPool1D(_AvgPool):
    """The mean of each window of `[batch, channels, length]`, counting the padding by default."""

    _function = nn.functional.avg_pool1d


class AvgPool2D(_AvgPool):
    """The mean of each window of an image, counting the padding by default."""

    _function = nn.functional.avg_pool2d


class AvgPool3D(_AvgPool):
    """The mean of each window of a volume, counting the padding by default."""

    _function = nn.functional.avg_pool3d


AvgPool1d, AvgPool2d, AvgPool3d = AvgPool1D, AvgPool2D, AvgPool3D
