"""Layers that resize by interpolation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from .._core.tensor import Tensor
from .._ops.hints import RealLike
from ._layer import Layer
from .functional._geometry import Sizes
from .functional._resize import interpolate

__all__ = [
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingBilinear2d",
    "UpsamplingNearest2D",
    "UpsamplingNearest2d",
]


class Upsample(Layer):
    """`interpolate`, with its arguments fixed."""

    _shown: ClassVar[tuple[str, ...]] = ("mode", "align_corners", "align_mode", "data_format")

    def __init__(
        self,
        size: Sizes = None,
        scale_factor: RealLike | Sequence[RealLike] | None = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode.lower()
        self.align_corners, self.align_mode = align_corners, align_mode
        self.data_format, self.recompute_scale_factor = data_format, recompute_scale_factor

    def forward(self, x: Tensor) -> Tensor:
        settings = (self.mode, self.align_corners, self.align_mode, self.data_format)
        return interpolate(x, self.size, self.scale_factor, *settings, self.recompute_scale_factor)

    def extra_repr(self) -> str:
        target = "size" if self.scale_factor is None else "scale_factor"
        return ", ".join(f"{key}={getattr(self, key)}" for key in (target, *self._shown))


class _Upsampling2D(Upsample):
    _shown = ("data_format",)
    _method: ClassVar[tuple[str, bool]]  # The mode, and whether the corners are aligned.

    def __init__(
        self,
        size: Sizes = None,
        scale_factor: RealLike | Sequence[RealLike] | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, *self._method, data_format=data_format)


class UpsamplingNearest2D(_Upsampling2D):
    """Resizes an image by repeating or skipping pixels."""

    _method = ("nearest", False)


class UpsamplingBilinear2D(_Upsampling2D):
    """Resizes an image by bilinear interpolation, with the corners aligned."""

    _method = ("bilinear", True)


UpsamplingNearest2d, UpsamplingBilinear2d = UpsamplingNearest2D, UpsamplingBilinear2D
