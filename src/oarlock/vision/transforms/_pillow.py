"""Operations on Pillow images."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from . import _arrays

RESIZES = ("nearest", "bilinear", "bicubic", "box", "lanczos", "hamming")
WARPS = RESIZES[:3]


def size(image: Image.Image) -> tuple[int, int]:
    return image.height, image.width


def _colour(image: Image.Image, fill: Any) -> Any:
    """Pillow would take a lone number for a packed colour, so that 255 is red."""
    bands = len(image.getbands())
    if isinstance(fill, (int, float, np.number)):
        return fill if bands == 1 else (int(fill),) * bands
    if isinstance(fill, (list, tuple)) and bands == 1 and image.mode != "P":
        return fill[0]
    return tuple(fill) if isinstance(fill, list) else fill


def _like(image: Image.Image, pixels: np.ndarray) -> Image.Image:
    """`pixels` as an image with the mode and the palette of `image`."""
    if image.mode == "1":
        return Image.fromarray(pixels)
    result = Image.frombytes(image.mode, pixels.shape[1::-1], pixels.tobytes())
    if palette := image.getpalette():
        result.putpalette(palette)
    return result


def resize(image: Image.Image, shape: tuple[int, int], interpolation: str) -> Image.Image:
    return image.resize(shape[::-1], Image.Resampling[interpolation.upper()])


def pad(image: Image.Image, sides: tuple[int, ...], fill: Any, mode: str) -> Image.Image:
    if mode == "constant":
        return ImageOps.expand(image, sides, _colour(image, fill))
    return _like(image, _arrays.pad(np.asarray(image), sides, fill, mode))


def crop(image: Image.Image, top: int, left: int, height: int, width: int) -> Image.Image:
    return image.crop((left, top, left + width, top + height))


def flip(image: Image.Image, axis: int) -> Image.Image:
    return ImageOps.mirror(image) if axis else ImageOps.flip(image)


def brightness(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(factor)


def contrast(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Contrast(image).enhance(factor)


def saturation(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Color(image).enhance(factor)


def hue(image: Image.Image, turn: float) -> Image.Image:
    if image.mode in ("1", "L", "LA", "I", "F"):
        return image
    hues, *rest = image.convert("HSV").split()
    hues = hues.point([(level + int(turn * 255)) % 256 for level in range(256)])
    result = Image.merge("HSV", [hues, *rest]).convert(image.mode)
    if "A" in image.getbands():
        result.putalpha(image.getchannel("A"))
    return result


def grey(image: Image.Image, channels: int) -> Image.Image:
    image = image.convert("L")
    return image if channels == 1 else image.convert("RGB")


def warp(
    image: Image.Image, matrix: np.ndarray, shape: tuple[int, int], interpolation: str, fill: Any
) -> Image.Image:
    projective = matrix[2, :2].any()
    return image.transform(
        shape[::-1],
        Image.Transform.PERSPECTIVE if projective else Image.Transform.AFFINE,
        matrix.ravel()[: 8 if projective else 6].tolist(),
        Image.Resampling[interpolation.upper()],
        fillcolor=_colour(image, fill),
    )


def erase(
    image: Image.Image, rows: slice, columns: slice, value: Any, inplace: bool
) -> Image.Image:
    result = _like(image, _arrays.erase(np.array(image), rows, columns, value, True))
    if inplace:
        image.paste(result)
    return image if inplace else result
