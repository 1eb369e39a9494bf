"""Transforms that do the same to every image."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

from ..._core.tensor import Tensor
from . import functional as F
from ._base import BaseTransform, Keys

__all__ = ["CenterCrop", "Grayscale", "Normalize", "Pad", "Resize", "ToTensor", "Transpose"]


class ToTensor(BaseTransform):
    """`to_tensor`, as a transform."""

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, image: Any) -> Tensor:
        return F.to_tensor(image, self.data_format)


class Normalize(BaseTransform):
    """`normalize`, as a transform. As in Paddle, a lone number stands for three channels."""

    def __init__(
        self,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = ([x] * 3 if isinstance(x, numbers.Real) else x for x in (mean, std))
        self.data_format = data_format
        self.to_rgb = to_rgb

    def _apply_image(self, image: Any) -> Any:
        return F.normalize(image, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """Reorders an image's axes, by default from HWC to CHW."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, image: Any) -> Any:
        pixels = F._pixels("Transpose", image)
        return (pixels[..., None] if pixels.ndim == 2 else pixels).transpose(list(self.order))


class Resize(BaseTransform):
    """`resize`, as a transform."""

    def __init__(self, size: F.Size, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        F._pair("Resize", size)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, image: Any) -> Any:
        return F.resize(image, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    """`center_crop`, as a transform."""

    def __init__(self, size: F.Size, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = F._pair("CenterCrop", size)

    def _apply_image(self, image: Any) -> Any:
        return F.center_crop(image, self.size)


class Pad(BaseTransform):
    """`pad`, as a transform."""

    def __init__(
        self, padding: F.Size, fill: Any = 0, padding_mode: str = "constant", keys: Keys = None
    ) -> None:
        super().__init__(keys)
        F._sides("Pad", padding)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, image: Any) -> Any:
        return F.pad(image, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    """`to_grayscale`, as a transform."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, image: Any) -> Any:
        return F.to_grayscale(image, self.num_output_channels)
