"""Transforms of images, as functions. Each takes a Pillow image, an HWC array or a CHW tensor."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from ..._core.dtypes import float32
from ..._core.tensor import Tensor
from ..._ops import conversion
from ..._ops.arguments import as_ints
from ..._primitives.elementwise import astype
from ..._primitives.movement import transpose
from ..._primitives.reduction import flip
from ...nn.functional._operands import check_choice
from . import _arrays, _geometry, _tensors

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_hue", "adjust_saturation", "affine",
    "center_crop", "crop", "erase", "hflip", "normalize", "pad", "perspective", "resize", "rotate",
    "to_grayscale", "to_tensor", "vflip",
]  # fmt: skip

Size = int | Sequence[int]


def _is_pil_image(image: Any) -> bool:
    return hasattr(image, "getbands")  # Asking Pillow itself would mean importing it.


def _is_numpy_image(image: Any) -> bool:  # Custom transforms use these, as Paddle's guide shows.
    return isinstance(image, np.ndarray) and image.ndim in (2, 3)


def _is_tensor_image(image: Any) -> bool:
    return isinstance(image, Tensor)


def _kind(name: str, image: Any) -> Any:
    """The module that has the operations for this kind of image."""
    if isinstance(image, (np.ndarray, Tensor)):
        kind, ranks = (_tensors, (3, 4)) if isinstance(image, Tensor) else (_arrays, (2, 3))
        if image.ndim not in ranks:
            raise ValueError(
                f"{name}: an image is an HW or HWC array, or a CHW or NCHW tensor, but got "
                f"{type(image).__name__} of shape {list(image.shape)}."
            )
        return kind
    if not _is_pil_image(image):
        raise TypeError(f"{name}: expected an image, but got {type(image).__name__}.")
    return import_module("._pillow", __package__)


def _size(name: str, image: Any) -> tuple[int, int]:
    """The height and the width."""
    return _kind(name, image).size(image)


def _pair(name: str, size: Size) -> tuple[int, int]:
    sizes = as_ints(name, size)
    if len(sizes) not in (1, 2) or min(sizes) < 1:
        raise ValueError(f"{name}: a size is one or two positive integers, but got {size!r}.")
    return sizes[0], sizes[-1]


def _pixels(name: str, image: Any) -> Any:
    """`image` as an array or a tensor."""
    if isinstance(image, (np.ndarray, Tensor)):
        return image
    _kind(name, image)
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


def resize(img: Any, size: Size, interpolation: str = "bilinear") -> Any:
    """Resize to `(height, width)`. A lone number is the shorter side, and keeps the proportions."""
    kind, shape = _kind("resize", img), _pair("resize", size)
    check_choice("resize", "interpolation", interpolation.lower(), *kind.RESIZES)
    if not isinstance(size, Sequence) and len(as_ints("resize", size)) == 1:
        sides = kind.size(img)
        if min(sides) == shape[0]:
            return img
        shape = tuple(shape[0] * side // min(sides) for side in sides)
    return kind.resize(img, shape, interpolation.lower())


def _sides(name: str, padding: Size) -> tuple[int, ...]:
    sides = as_ints(name, padding)
    if len(sides) not in (1, 2, 4):
        raise ValueError(f"{name}: padding must be 1, 2 or 4 integers, but got {padding!r}.")
    return sides * (4 // len(sides))


def pad(img: Any, padding: Size, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """Add a border of `(left, top, right, bottom)`, or of `(x, y)`. A negative side is cut off."""
    kind, sides = _kind("pad", img), _sides("pad", padding)
    check_choice("pad", "padding_mode", padding_mode, "constant", "edge", "reflect", "symmetric")
    if min(sides) < 0:
        left, top, right, bottom = (max(-side, 0) for side in sides)
        height, width = kind.size(img)
        img = crop(img, top, left, height - top - bottom, width - left - right)
    return kind.pad(img, tuple(max(side, 0) for side in sides), fill, padding_mode)


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """The given rectangle. Past the far edges, a Pillow image is black and the others end."""
    kind = _kind("crop", img)
    if min(height, width) < 0:
        raise ValueError(f"crop: the size must not be negative, but got {height} by {width}.")
    if min(top, left) < 0 and kind in (_arrays, _tensors):  # A slice would count from the end.
        img = pad(img, (max(-left, 0), max(-top, 0), 0, 0))
        top, left = max(top, 0), max(left, 0)
    return kind.crop(img, top, left, height, width)


def center_crop(img: Any, output_size: Size) -> Any:
    """The middle of the image, on black if the image is too small."""
    shape, sides = _pair("center_crop", output_size), _size("center_crop", img)
    top, left = (round((side - wanted) / 2) for side, wanted in zip(sides, shape))
    below, beside = (max(a + b - c, 0) for a, b, c in zip((top, left), shape, sides))
    return crop(pad(img, (0, 0, beside, below)) if below or beside else img, top, left, *shape)


def hflip(img: Any) -> Any:
    """Swap left and right."""
    return _kind("hflip", img).flip(img, 1)


def vflip(img: Any) -> Any:
    """Swap top and bottom."""
    return _kind("vflip", img).flip(img, 0)


def _adjusted(quality: str, image: Any, factor: float) -> Any:
    if factor < 0:
        raise ValueError(f"adjust_{quality}: the factor must not be negative, but got {factor}.")
    return getattr(_kind(f"adjust_{quality}", image), quality)(image, factor)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """A factor of 0 gives black, and 1 the image itself."""
    return _adjusted("brightness", img, brightness_factor)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """A factor of 0 gives an even grey, and 1 the image itself."""
    return _adjusted("contrast", img, contrast_factor)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """A factor of 0 gives shades of grey, and 1 the image itself."""
    return _adjusted("saturation", img, saturation_factor)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Move each hue by this fraction of the colour circle, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: the factor must be in [-0.5, 0.5], but got {hue_factor}.")
    return _kind("adjust_hue", img).hue(img, hue_factor)


def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The brightness of each pixel, in one channel or in three equal ones."""
    check_choice("to_grayscale", "num_output_channels", num_output_channels, 1, 3)
    return _kind("to_grayscale", img).grey(img, num_output_channels)


def _warped(
    name: str, image: Any, matrix: np.ndarray, shape: tuple[int, int], interpolation: str, fill: Any
) -> Any:
    kind = _kind(name, image)
    check_choice(name, "interpolation", interpolation.lower(), *kind.WARPS)
    return kind.warp(image, matrix, shape, interpolation.lower(), fill)


def _points(name: str, what: str, values: Any, *shape: int) -> np.ndarray:
    points = np.array(values, float)
    if points.shape != shape:
        raise ValueError(f"{name}: {what} must have the shape {list(shape)}, but got {values!r}.")
    return points


def _located(image: Any, points: np.ndarray) -> np.ndarray:
    """`points`, measured from the corner. In an array, as in OpenCV, they are pixels' centres."""
    return points + 0.5 if isinstance(image, np.ndarray) else points


def _center(name: str, image: Any, center: Any) -> Any:
    if center is None:
        return np.array(_size(name, image)[::-1]) / 2
    return _located(image, _points(name, "center", center, 2))


def affine(
    img: Any,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: str = "nearest",
    fill: Any = 0,
    center: Sequence[float] | None = None,
) -> Any:
    """Shear, scale and turn clockwise about `center`, and then move. Angles are in degrees."""
    if scale <= 0:
        raise ValueError(f"affine: scale must be positive, but got {scale}.")
    shape, shears = _size("affine", img), np.ravel(shear).tolist()
    if len(shears) == 1:
        shears = shears * 2 if isinstance(shear, Sequence) else [shear, 0]
    matrix = _geometry.affine(
        _center("affine", img, center),
        angle,
        _points("affine", "translate", translate, 2).tolist(),
        scale,
        _points("affine", "shear", shears, 2).tolist(),
    )
    return _warped("affine", img, matrix, shape, interpolation, fill)


def rotate(
    img: Any,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Any = 0,
) -> Any:
    """Turn anticlockwise by `angle` degrees. With `expand`, the result holds the whole image."""
    shape = _size("rotate", img)
    matrix = _geometry.affine(_center("rotate", img, center), -angle)
    if expand:
        matrix, shape = _geometry.expanded(matrix, shape)
    return _warped("rotate", img, matrix, shape, interpolation, fill)


def perspective(
    img: Any, startpoints: Any, endpoints: Any, interpolation: str = "nearest", fill: Any = 0
) -> Any:
    """Distort the image so that each of four points `(x, y)` moves from its start to its end."""
    matrix = _geometry.projective(
        _located(img, _points("perspective", "startpoints", startpoints, 4, 2)),
        _located(img, _points("perspective", "endpoints", endpoints, 4, 2)),
    )
    return _warped("perspective", img, matrix, _size("perspective", img), interpolation, fill)


def erase(img: Any, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Any:
    """Write `v` over the `h` rows from row `i` and the `w` columns from column `j`."""
    return _kind("erase", img).erase(img, slice(i, i + h), slice(j, j + w), v, inplace)
