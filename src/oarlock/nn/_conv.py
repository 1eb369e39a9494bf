"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

from .._core.dtypes import DTypeLike, default_float
from .._core.tensor import Tensor
from .._ops.arguments import aliases, as_int
from .._ops.hints import DeviceLike
from ._layer import Layer
from ._parameter import AttrLike
from .functional import conv1d, conv2d, conv3d, pad
from .functional._conv import convolve_transposed
from .functional._geometry import Padding, Sizes, as_pads, is_channels_last, per_axis
from .initializer import Normal

__all__ = [
    "Conv1D",
    "Conv1DTranspose",
    "Conv1d",
    "Conv2D",
    "Conv2DTranspose",
    "Conv2d",
    "Conv3D",
    "Conv3DTranspose",
    "Conv3d",
]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Layer):
    """The settings that convolutions share with transposed ones."""

    _axes: ClassVar[int]
    _padding_mode = "zeros"
    output_padding: Sizes = 0

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Padding,
        dilation: Sizes,
        groups: int,
        data_format: str | None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(dtype=dtype or default_float())
        name, axes = type(self).__name__, self._axes
        self._in_channels, self._out_channels = (
            as_int(name, in_channels),
            as_int(name, out_channels),
        )
        self._groups = as_int(name, groups)
        if (
            min(in_channels, out_channels, groups) < 1
            or in_channels % groups
            or out_channels % groups
        ):
            raise ValueError(
                f"{name}: in_channels ({in_channels}) and out_channels ({out_channels}) must be "
                f"positive multiples of groups ({groups})."
            )
        self._kernel_size = list(per_axis(name, "kernel_size", kernel_size, axes))
        self._stride = list(per_axis(name, "stride", stride, axes))
        self._dilation = list(per_axis(name, "dilation", dilation, axes))
        self._padding = padding
        self._data_format = data_format or ("NCL", "NCHW", "NCDHW")[axes - 1]
        self._pads((1,) * axes)  # Refuses a bad padding or data format now.

    def _pads(self, sizes: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
        name = type(self).__name__
        last = is_channels_last(name, self._data_format, self._axes)
        return as_pads(name, self._padding, sizes, (*self._kernel_size,), (*self._stride,), last)

    def _create_parameters(
        self, channels: list[int], weight_attr: Any, bias_attr: Any, start: Any, device: Any = None
    ) -> None:
        if weight_attr is False:
            raise ValueError(f"{type(self).__name__}: weight_attr cannot be False.")
        self._param_attr, self._bias_attr = weight_attr, bias_attr
        self.weight = self.create_parameter(
            channels + self._kernel_size,
            weight_attr,
            self._dtype,
            default_initializer=start,
            device=device,
        )
        self.bias = self.create_parameter(
            [self._out_channels], bias_attr, self._dtype, is_bias=True, device=device
        )

    def extra_repr(self) -> str:
        ones = [1] * self._axes
        settings = (
            ("kernel_size", self._kernel_size, None),
            ("stride", self._stride, ones),
            ("padding", self._padding, 0),
            ("padding_mode", self._padding_mode, "zeros"),
            ("output_padding", self.output_padding, 0),
            ("dilation", self._dilation, ones),
            ("groups", self._groups, 1),
            ("data_format", self._data_format, None),
        )
        shown = ", ".join(f"{key}={value}" for key, value, usual in settings if value != usual)
        return f"{self._in_channels}, {self._out_channels}, {shown}"


class _Conv(_ConvNd):
    _function: ClassVar[Callable[..., Tensor]]

    # What subclasses pass to `_conv_nd`.
    _padding_algorithm, _use_cudnn = "EXPLICIT", False
    _updated_padding = property(lambda self: self._padding if self._padding_mode == "zeros" else 0)
    _channel_dim = property(lambda self: self._data_format.index("C"))
    _op_type = property(lambda self: f"conv{self._axes}d")

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str | None = None,
    ) -> None:
        settings = (kernel_size, stride, padding, dilation, groups, data_format, dtype)
        super().__init__(in_channels, out_channels, *settings)
        if padding_mode not in _PADDING_MODES or (
            padding_mode != "zeros" and isinstance(padding, str)
        ):
            raise ValueError(
                f"{type(self).__name__}: padding_mode must be one of {list(_PADDING_MODES)}, and "
                f"'zeros' unless the padding is in numbers, but got {padding_mode!r}."
            )
        self._padding_mode = padding_mode
        start = Normal(0.0, math.sqrt(2 / (self._in_channels * math.prod(self._kernel_size))))
        channels = [self._out_channels, self._in_channels // self._groups]
        self._create_parameters(channels, weight_attr, bias_attr if bias else False, start, device)

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        padding, data_format = self._padding, self._data_format
        if self._padding_mode != "zeros":
            amounts = [amount for ends in self._pads((1,) * self._axes)[::-1] for amount in ends]
            x, padding = pad(x, amounts, self._padding_mode, data_format=data_format), 0
        settings = (self._stride, padding, self._dilation, self._groups, data_format)
        return type(self)._function(x, self.weight, self.bias, *settings)


class Conv1D(_Conv):
    """A convolution of `[batch, channels, length]`. The weight is `[out, in // groups, kernel]`."""

    _axes, _function = 1, conv1d


class Conv2D(_Conv):
    """A convolution of `[batch, channels, height, width]`."""

    _axes, _function = 2, conv2d


class Conv3D(_Conv):
    """A convolution of `[batch, channels, depth, height, width]`."""

    _axes, _function = 3, conv3d


Conv1d, Conv2d, Conv3d = Conv1D, Conv2D, Conv3D


class _ConvTranspose(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str | None = None,
    ) -> None:
        settings = (kernel_size, stride, padding, dilation, groups, data_format)
        super().__init__(in_channels, out_channels, *settings)
        self.output_padding = output_padding
        channels = [self._in_channels, self._out_channels // self._groups]
        self._create_parameters(channels, weight_attr, bias_attr, None)

    def forward(self, x: Tensor, output_size: Sizes = None) -> Tensor:
        extra = self.output_padding if output_size is None else 0
        settings = (self._stride, self._padding, extra, self._dilation, self._groups, output_size)
        return convolve_transposed(
            self._axes, x, self.weight, self.bias, *settings, self._data_format
        )


class Conv1DTranspose(_ConvTranspose):
    """The adjoint of `Conv1D`. Unlike its siblings, it takes `groups` before `dilation`."""

    _axes = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCL",
    ) -> None:
        settings = (kernel_size, stride, padding, output_padding, dilation, groups)
        super().__init__(in_channels, out_channels, *settings, weight_attr, bias_attr, data_format)


class Conv2DTranspose(_ConvTranspose):
    """The adjoint of `Conv2D`. The weight is `[in, out // groups, height, width]`."""

    _axes = 2


class Conv3DTranspose(_ConvTranspose):
    """The adjoint of `Conv3D`."""

    _axes = 3
