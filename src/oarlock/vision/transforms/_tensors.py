"""Operations on CHW and NCHW tensors. They have gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.dtypes import float32
from ..._core.tensor import Tensor, literal
from ..._ops.arithmetic import maximum, minimum
from ..._ops.conversion import loose_tensor
from ..._primitives import reduction
from ..._primitives.elementwise import astype, where
from ...nn.functional import grid_sample, interpolate

RESIZES = ("nearest", "bilinear", "bicubic", "area")
WARPS = RESIZES[:2]


def size(image: Tensor) -> tuple[int, int]:
    return image._shape[-2], image._shape[-1]


def _floats(image: Tensor) -> Tensor:
    return image if image.dtype._kind == "float" else astype(image, float32)


def _restored(values: Tensor, image: Tensor) -> Tensor:
    """`values` in the dtype of `image`. Integers are rounded, and bytes saturate."""
    if image.dtype._kind != "float":
        values = values.round()
        values = values.clip(0, 255) if image.dtype._label == "uint8" else values
    return astype(values, image.dtype)


def _by_channel(values: Any, image: Tensor) -> Tensor:
    return astype(literal(np.array(values, np.float64).reshape(-1, 1, 1)), image.dtype)


def _colour(fill: Any, image: Tensor) -> Tensor:
    return _by_channel(np.ravel(0 if fill is None else fill)[: image._shape[-3]], image)


def _batch(image: Tensor) -> Tensor:
    return _floats(image if image.ndim == 4 else image.unsqueeze(0))


def resize(image: Tensor, shape: tuple[int, int], interpolation: str) -> Tensor:
    result = interpolate(_batch(image), shape, mode=interpolation)
    return _restored(result.reshape([*image._shape[:-2], *shape]), image)


def pad(image: Tensor, sides: tuple[int, ...], fill: Any, mode: Any) -> Tensor:
    left, top, right, bottom = sides
    rule: Any = "edge" if mode == "constant" else mode
    result = image
    for axis, ends in ((-2, (top, bottom)), (-1, (left, right))):
        sources = np.pad(np.arange(image._shape[axis]), ends, rule)
        result = result.index_select(literal(sources), axis)
    if mode != "constant":
        return result
    inside = np.pad(np.ones(size(image), bool), [(top, bottom), (left, right)])
    return where(literal(inside), result, _colour(fill, image))


def crop(image: Tensor, top: int, left: int, height: int, width: int) -> Tensor:
    return image[..., top : top + height, left : left + width]


def flip(image: Tensor, axis: int) -> Tensor:
    return reduction.flip(image, image.ndim - 2 + axis).clone()


def _blend(image: Tensor, other: Any, factor: float) -> Tensor:
    top = 1 if image.dtype._kind == "float" else 255
    return astype((_floats(image) * factor + other * (1 - factor)).clip(0, top), image.dtype)


def _is_grey(image: Tensor) -> bool:
    if image._shape[-3] not in (1, 3):
        raise ValueError(f"Expected 1 or 3 channels, but the CHW image is {list(image._shape)}.")
    return image._shape[-3] == 1


def _luma(image: Tensor) -> Tensor:
    image = _floats(image)
    if _is_grey(image):
        return image
    return (image * _by_channel([0.2989, 0.587, 0.114], image)).sum(-3, keepdim=True)


def brightness(image: Tensor, factor: float) -> Tensor:
    return _blend(image, 0, factor)


def contrast(image: Tensor, factor: float) -> Tensor:
    return _blend(image, _luma(image).mean([-2, -1], keepdim=True), factor)


def saturation(image: Tensor, factor: float) -> Tensor:
    return image if _is_grey(image) else _blend(image, _luma(image), factor)


def hue(image: Tensor, turn: float) -> Tensor:
    if _is_grey(image):
        return image
    red, green, blue = _floats(image).split(3, -3)
    value = maximum(maximum(red, green), blue)
    chroma = value - minimum(minimum(red, green), blue)
    span = chroma + astype(chroma <= 0, chroma.dtype)
    sixths = where(
        value == red,
        (green - blue) / span,
        where(value == green, (blue - red) / span + 2, (red - green) / span + 4),
    )
    phase = (sixths + 6 * turn + _by_channel([5, 3, 1], value)) % 6
    return _restored(value - chroma * minimum(phase, 4 - phase).clip(0, 1), image)


def grey(image: Tensor, channels: int) -> Tensor:
    return _restored(_luma(image), image).tile([channels, 1, 1])


def warp(
    image: Tensor, matrix: np.ndarray, shape: tuple[int, int], interpolation: str, fill: Any
) -> Tensor:
    batch = _batch(image)
    ys, xs = np.indices(shape) + 0.5
    points = np.stack([xs, ys, np.ones(shape)], -1) @ matrix.T
    units = points[..., :2] / points[..., 2:] * 2 / size(image)[::-1] - 1
    grid = literal(units).expand([len(batch), *shape, 2])
    colour = _colour(fill, batch)  # What lies outside is zero, once this is taken away.
    result = grid_sample(batch - colour, grid, interpolation, align_corners=False) + colour
    return _restored(result.reshape([*image._shape[:-2], *shape]), image)


def erase(image: Tensor, rows: slice, columns: slice, value: Any, inplace: bool) -> Tensor:
    result = image if inplace else image.clone()
    value = value if isinstance(value, Tensor) else loose_tensor(value)
    result[..., rows, columns] = astype(value, image.dtype)
    return result
