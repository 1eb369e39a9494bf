"""Pooling layers. Each holds the arguments of the function of the same name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from .._core.tensor import Tensor
from .._ops.arguments import aliases
from ._factory import attribute_alias, layer_for
from ._layer import Layer
from .functional import _pooling as pooling
from .functional._geometry import Padding, Sizes

__all__ = [
    "AdaptiveAvgPool1D", "AdaptiveAvgPool1d", "AdaptiveAvgPool2D", "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3D", "AdaptiveAvgPool3d", "AdaptiveMaxPool1D", "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2D", "AdaptiveMaxPool2d", "AdaptiveMaxPool3D", "AdaptiveMaxPool3d", "AvgPool1D",
    "AvgPool2D", "AvgPool3D", "FractionalMaxPool2D", "FractionalMaxPool3D", "LPPool1D", "LPPool1d",
    "LPPool2D", "LPPool2d", "MaxPool1D", "MaxPool2D", "MaxPool3D", "MaxUnPool1D", "MaxUnPool2D",
    "MaxUnPool3D", "MaxUnpool1d", "MaxUnpool2d", "MaxUnpool3d",
]  # fmt: skip


class _Pool(Layer):
    """Keeps its settings as attributes, and passes them on by name."""

    _function: ClassVar[Callable[..., Any]]
    _shown: ClassVar[tuple[str, ...]] = ("kernel_size", "stride", "padding")
    ksize = attribute_alias("kernel_size")

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._settings = tuple(settings)
        vars(self).update(settings)

    @aliases(input="x")
    def forward(self, x: Tensor) -> Any:
        # A data format of None leaves the choice to the function, which knows its axes.
        settings = {key: getattr(self, key) for key in self._settings}
        if settings.get("data_format", "") is None:
            del settings["data_format"]
        return type(self)._function(x, **settings)

    def extra_repr(self) -> str:
        return ", ".join(f"{key}={getattr(self, key)}" for key in self._shown)


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        windows = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
        super().__init__(
            **windows, return_mask=return_mask, ceil_mode=ceil_mode, data_format=data_format
        )


class MaxPool1D(_Pool):
    """The largest value in each window of `[batch, channels, length]`."""

    _function = pooling.max_pool1d

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        windows = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
        super().__init__(**windows, return_mask=return_mask, ceil_mode=ceil_mode)


class MaxPool2D(_MaxPool):
    """The largest value in each window of an image."""

    _function = pooling.max_pool2d


class MaxPool3D(_MaxPool):
    """The largest value in each window of a volume."""

    _function = pooling.max_pool3d


class _AvgPool(_Pool):
    divisor = attribute_alias("divisor_override")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        windows = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
        divisors = {"exclusive": exclusive, "divisor_override": divisor_override}
        super().__init__(**windows, **divisors, ceil_mode=ceil_mode, data_format=data_format)


class AvgPool1D(_Pool):
    """The mean of each window of `[batch, channels, length]`."""

    _function = pooling.avg_pool1d

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes = None,
        padding: Padding = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        windows = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
        super().__init__(**windows, exclusive=exclusive, ceil_mode=ceil_mode)


class AvgPool2D(_AvgPool):
    """The mean of each window of an image."""

    _function = pooling.avg_pool2d


class AvgPool3D(_AvgPool):
    """The mean of each window of a volume."""

    _function = pooling.avg_pool3d


class _AdaptiveAvgPool(_Pool):
    _shown = ("output_size",)
    _default_format: ClassVar[str]
    _output_size, _data_format = attribute_alias("output_size"), attribute_alias("data_format")

    def __init__(
        self, output_size: Sizes, data_format: str | None = None, name: str | None = None
    ) -> None:
        super().__init__(output_size=output_size, data_format=data_format or self._default_format)
        self._name = name  # Subclasses in libraries read it.


class AdaptiveAvgPool1D(_Pool):
    """Means that bring a sequence of any length to `output_size`."""

    _function, _shown = pooling.adaptive_avg_pool1d, ("output_size",)

    def __init__(self, output_size: Sizes, name: str | None = None) -> None:
        super().__init__(output_size=output_size)


class AdaptiveAvgPool2D(_AdaptiveAvgPool):
    """Means that bring an image of any size to `output_size`."""

    _function, _default_format = pooling.adaptive_avg_pool2d, "NCHW"


class AdaptiveAvgPool3D(_AdaptiveAvgPool):
    """Means that bring a volume of any size to `output_size`."""

    _function, _default_format = pooling.adaptive_avg_pool3d, "NCDHW"


class _AdaptiveMaxPool(_Pool):
    _shown = ("output_size", "return_mask")
    return_indices, _output_size = attribute_alias("return_mask"), attribute_alias("output_size")

    @aliases(return_indices="return_mask")
    def __init__(
        self, output_size: Sizes, return_mask: bool = False, name: str | None = None
    ) -> None:
        super().__init__(output_size=output_size, return_mask=return_mask)
        self._name = name


class AdaptiveMaxPool1D(_AdaptiveMaxPool):
    """Maxima that bring a sequence of any length to `output_size`."""

    _function = pooling.adaptive_max_pool1d


class AdaptiveMaxPool2D(_AdaptiveMaxPool):
    """Maxima that bring an image of any size to `output_size`."""

    _function = pooling.adaptive_max_pool2d


class AdaptiveMaxPool3D(_AdaptiveMaxPool):
    """Maxima that bring a volume of any size to `output_size`."""

    _function = pooling.adaptive_max_pool3d


AdaptiveAvgPool1d, AdaptiveMaxPool1d = AdaptiveAvgPool1D, AdaptiveMaxPool1D
AdaptiveAvgPool2d, AdaptiveMaxPool2d = AdaptiveAvgPool2D, AdaptiveMaxPool2D
AdaptiveAvgPool3d, AdaptiveMaxPool3d = AdaptiveAvgPool3D, AdaptiveMaxPool3D

_layer = functools.partial(layer_for, prefix="")
_unpool = functools.partial(_layer, inputs=2, extras="output_size")
_POWER = "norm_type kernel_size stride padding ceil_mode data_format name"
_UNDOING = "kernel_size stride padding data_format output_size name"
_FRACTIONAL = "output_size kernel_size random_u return_mask name"

LPPool1D = LPPool1d = _layer("LPPool1D", pooling.lp_pool1d, _POWER)
LPPool2D = LPPool2d = _layer("LPPool2D", pooling.lp_pool2d, _POWER)
MaxUnPool1D = MaxUnpool1d = _unpool("MaxUnPool1D", pooling.max_unpool1d, _UNDOING)
MaxUnPool2D = MaxUnpool2d = _unpool("MaxUnPool2D", pooling.max_unpool2d, _UNDOING)
MaxUnPool3D = MaxUnpool3d = _unpool("MaxUnPool3D", pooling.max_unpool3d, _UNDOING)
FractionalMaxPool2D = _layer("FractionalMaxPool2D", pooling.fractional_max_pool2d, _FRACTIONAL)
FractionalMaxPool3D = _layer("FractionalMaxPool3D", pooling.fractional_max_pool3d, _FRACTIONAL)
LPPool2D.ksize = MaxUnPool1D.ksize = MaxUnPool2D.ksize = MaxUnPool3D.ksize = _Pool.ksize
