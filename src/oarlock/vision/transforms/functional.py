"""Transforms of images, as functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.dtypes import float32
from ..._core.primitives.elementwise import astype
from ..._core.primitives.movement import transpose
from ..._core.primitives.reduction import flip
from ..._core.tensor import Tensor
from ..._ops import conversion

__all__ = ["normalize", "to_tensor"]


def _pixels(name: str, image: Any) -> Any:
    """`image` as an array or a tensor."""
    if isinstance(image, (np.ndarray, Tensor)):
        return image
    if not hasattr(image, "getbands"):  # Asking Pillow itself would mean importing it.
        raise TypeError(f"{name}: expected an image, but got {type(image).__name__}.")
    return np.asarray(image.convert("L") if image.mode == "1" else image)


def _channels_first(name: str, data_format: str) -> bool:
    if data_format.upper() not in ("CHW", "HWC"):
        raise ValueError(f"{name}: data_format must be 'CHW' or 'HWC', but it is {data_format!r}.")
    return data_format.upper() == "CHW"


def to_tensor(pic: Any, data_format: str = "CHW") -> Tensor:
    """A tensor from an HW or HWC image. uint8 values become float32 ones in [0, 1]."""
    pixels, first = _pixels("to_tensor", pic), _channels_first("to_tensor", data_format)
    if isinstance(pixels, Tensor):  # It is CHW already.
        return pixels if first else transpose(pixels, axes=(1, 2, 0))
    if pixels.ndim not in (2, 3):
        raise ValueError(f"to_tensor: an image has 2 or 3 axes, not shape {list(pixels.shape)}.")
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.dtype == np.uint8:
        pixels = pixels / np.float32(255)
    elif pixels.dtype == np.uint16:  # In a tensor, it would be taken for bfloat16.
        pixels = pixels.astype(np.int32)
    return conversion.to_tensor(pixels.transpose(2, 0, 1) if first else pixels)


def normalize(img: Any, mean: Any, std: Any, data_format: str = "CHW", to_rgb: bool = False) -> Any:
    """`(img - mean) / std` by channel, after reversing the channels if `to_rgb`."""
    pixels, first = _pixels("normalize", img), _channels_first("normalize", data_format)
    shape = (-1, 1, 1) if first else (1, 1, -1)
    mean, std = (np.array(values, np.float32).reshape(shape) for values in (mean, std))
    axis = pixels.ndim - (3 if first else 1)
    channels = pixels.shape[axis] if axis >= 0 else 1
    if len({channels, mean.size, std.size} - {1}) > 1:
        raise ValueError(
            f"normalize: a {data_format} image of shape {list(pixels.shape)} does not go with "
            f"{mean.size} means and {std.size} deviations."
        )
    reverses = to_rgb and pixels.ndim > 2
    if not isinstance(pixels, Tensor):
        return ((np.flip(pixels, axis) if reverses else pixels) - mean) / std
    pixels = pixels if pixels.dtype._kind == "float" else astype(pixels, float32)
    return ((flip(pixels, axis) if reverses else pixels) - mean) / std
