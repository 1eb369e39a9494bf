"""Transforms of images, which may be Pillow images, arrays or tensors."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.dtypes import float32
from .._core.primitives.elementwise import astype
from .._core.primitives.movement import transpose
from .._core.primitives.reduction import flip
from .._core.tensor import Tensor
from .._ops import conversion

__all__ = [
    "BaseTransform",
    "Compose",
    "Normalize",
    "ToTensor",
    "Transpose",
    "normalize",
    "to_tensor",
]

Keys = Sequence[str] | None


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


class Compose:
    """Applies `transforms` one after another."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data


class BaseTransform:
    """Applies the method `_apply_<key>` to the field of a tuple that each of `keys` names."""

    def __init__(self, keys: Keys = None) -> None:
        self.keys = ("image",) if keys is None else keys
        self.params: Any = None

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        """What the fields of one sample share, such as a random choice."""

    def _apply_image(self, image: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_image.")

    def __call__(self, inputs: Any) -> Any:
        fields = list(inputs) if isinstance(inputs, tuple) else [inputs]
        self.params = self._get_params(tuple(fields))
        for i, key in enumerate(self.keys[: len(fields)]):
            if apply := getattr(self, f"_apply_{key}", None):
                fields[i] = apply(fields[i])
        return fields[0] if len(fields) == 1 else tuple(fields)


class ToTensor(BaseTransform):
    """`to_tensor`, as a transform."""

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, image: Any) -> Tensor:
        return to_tensor(image, self.data_format)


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
        return normalize(image, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """Reorders an image's axes, by default from HWC to CHW."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, image: Any) -> Any:
        pixels = _pixels("Transpose", image)
        return (pixels[..., None] if pixels.ndim == 2 else pixels).transpose(list(self.order))
