"""Layers for sparse tensors, whose channels come last."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from ... import nn
from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from ...nn._conv import _ConvNd
from ...nn._factory import layer_for
from ...nn._norm import _BatchNormBase
from ...nn._parameter import AttrLike
from ...nn.functional._geometry import Padding, Sizes
from ...nn.functional._operands import check_choice, refuse
from ...nn.initializer import Normal
from .._tensor import sparse_argument
from . import functional as F

__all__ = [
    "BatchNorm", "Conv2D", "Conv3D", "LeakyReLU", "MaxPool3D", "ReLU", "ReLU6", "Softmax",
    "SubmConv2D", "SubmConv3D", "SyncBatchNorm",
]  # fmt: skip

ReLU = layer_for("ReLU", F.relu, "name")
ReLU6 = layer_for("ReLU6", F.relu6, "name")
LeakyReLU = layer_for("LeakyReLU", F.leaky_relu, "negative_slope name")
Softmax = layer_for("Softmax", F.softmax, "axis name")
for _class in (ReLU, ReLU6, LeakyReLU, Softmax):
    _class.__module__ = __name__  # Where pickle finds it.


class _Conv(_ConvNd):
    _keeps_points: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str | None = None,
    ) -> None:
        name, data_format = type(self).__name__, data_format or F.FORMATS[self._axes]
        check_choice(name, "groups", groups, 1)
        check_choice(name, "padding_mode", padding_mode, "zeros")
        check_choice(name, "data_format", data_format, F.FORMATS[self._axes])
        if weight_attr is False:
            raise ValueError(f"{name}: weight_attr cannot be False.")
        geometry = (kernel_size, stride, padding, dilation)
        super().__init__(in_channels, out_channels, *geometry, groups, data_format)
        shape = [*self._kernel_size, self._in_channels, self._out_channels]
        start = Normal(0.0, math.sqrt(2 / math.prod(shape[:-1])))
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=start)
        self.bias = self.create_parameter(shape[-1:], bias_attr, is_bias=True)

    def forward(self, x: Tensor) -> Tensor:
        kind = (type(self).__name__, self._axes, self._keeps_points)
        settings: Any = (self._stride, self._padding, self._dilation, 1, self._data_format)
        return F.convolve(*kind, x, self.weight, self.bias, *settings)


class _SubmConv(_Conv):
    _keeps_points = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        key: str | None = None,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str | None = None,
        backend: str | None = None,
    ) -> None:
        check_choice(type(self).__name__, "backend", backend, None, "igemm")
        geometry = (kernel_size, stride, padding, dilation, groups, padding_mode)
        super().__init__(in_channels, out_channels, *geometry, weight_attr, bias_attr, data_format)


class Conv2D(_Conv):
    """Convolves a sparse image, with a result wherever the window meets a value."""

    _axes = 2


class Conv3D(_Conv):
    """Convolves a sparse volume, with a result wherever the window meets a value."""

    _axes = 3


class SubmConv2D(_SubmConv):
    """Convolves a sparse image, with results only where it has values."""

    _axes = 2


class SubmConv3D(_SubmConv):
    """Convolves a sparse volume, with results only where it has values."""

    _axes = 3


class MaxPool3D(nn.Layer):
    """The largest stored value in each window that has one."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NDHWC",
        name: str | None = None,
    ) -> None:
        super().__init__()
        refuse("MaxPool3D", return_mask=return_mask)
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.data_format = ceil_mode, data_format

    def forward(self, x: Tensor) -> Tensor:
        settings = (self.ksize, self.stride, self.padding, self.ceil_mode, self.data_format)
        return F.max_pool3d(x, *settings)

    def extra_repr(self) -> str:
        return f"kernel_size={self.ksize}, stride={self.stride}, padding={self.padding}"


class _OfValues(_BatchNormBase):
    """Gives the values to the dense norm that follows it among the bases."""

    def forward(self, input: Tensor) -> Tensor:
        name = type(self).__name__
        x = sparse_argument(name, input, "COO")
        if x.dense_dim() != 1:
            raise ShapeError(f"{name}: only the last axis must be dense, but {x.dense_dim()} are.")
        return x._map(super().forward)


class BatchNorm(_OfValues, nn.BatchNorm1D):
    """Normalises each channel over the points that are stored."""

    _default_format = "NDHWC"


class SyncBatchNorm(_OfValues, nn.SyncBatchNorm):
    """`BatchNorm` over the points of all ranks."""

    @classmethod
    def convert_sync_batchnorm(cls, layer: nn.Layer) -> nn.Layer:
        """`layer`, with each sparse or dense batch norm replaced by one that spans all ranks."""
        if isinstance(layer, _BatchNormBase) and not isinstance(layer, _OfValues):
            return nn.SyncBatchNorm.convert_sync_batchnorm(layer)
        return super().convert_sync_batchnorm(layer)
