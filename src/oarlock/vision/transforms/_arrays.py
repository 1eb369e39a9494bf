"""Operations on HW and HWC arrays. OpenCV resamples them if installed, and else tensors do."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core.tensor import Tensor
from ..._ops.conversion import to_tensor
from . import _tensors

_OPENCV_FLAGS = {"nearest": 0, "bilinear": 1, "bicubic": 2, "area": 3, "lanczos": 4}
RESIZES = WARPS = tuple(_OPENCV_FLAGS)

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CONTRAST_PIVOT = 74  # For arrays, Paddle stretches about this level and not about the mean.


@functools.cache
def _opencv() -> Any:
    try:
        import cv2
    except ImportError:
        return None
    return cv2


def _require_opencv(interpolation: str) -> None:
    raise ImportError(
        f"interpolation={interpolation!r} on an array needs OpenCV. "
        "Run `pip install opencv-python-headless`."
    )


def _stored(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`values` in `dtype`. Integers saturate."""
    if dtype.kind in "iu":
        values = values.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def _rounded(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return _stored(values if dtype.kind == "f" else np.rint(values), dtype)


def _as_tensor(function: Callable[..., Tensor], image: np.ndarray, *args: Any) -> np.ndarray:
    planes = np.atleast_3d(image).transpose(2, 0, 1).astype(np.result_type(image, np.float32))
    result = _rounded(function(to_tensor(planes, place="cpu"), *args).numpy(), image.dtype)
    return result[0] if image.ndim == 2 else np.ascontiguousarray(result.transpose(1, 2, 0))


def size(image: np.ndarray) -> tuple[int, int]:
    return image.shape[0], image.shape[1]


def resize(image: np.ndarray, shape: tuple[int, int], interpolation: str) -> np.ndarray:
    if cv2 := _opencv():
        result = cv2.resize(image, shape[::-1], interpolation=_OPENCV_FLAGS[interpolation])
        return result.reshape(shape + image.shape[2:])
    if interpolation in ("area", "lanczos"):
        _require_opencv(interpolation)
    return _as_tensor(_tensors.resize, image, shape, interpolation)


def pad(image: np.ndarray, sides: tuple[int, ...], fill: Any, mode: Any) -> np.ndarray:
    left, top, right, bottom = sides
    if mode != "constant":
        return np.pad(image, [(top, bottom), (left, right), (0, 0)][: image.ndim], mode)
    height, width, *channels = image.shape
    fill = np.ravel(fill)[: channels[0] if channels else 1]  # A grey image takes the first.
    result = np.full((top + height + bottom, left + width + right, *channels), fill, image.dtype)
    result[top : top + height, left : left + width] = image
    return result


def crop(image: np.ndarray, top: int, left: int, height: int, width: int) -> np.ndarray:
    return image[top : top + height, left : left + width]


def flip(image: np.ndarray, axis: int) -> np.ndarray:
    if axis and image.dtype == np.uint8 and (cv2 := _opencv()):  # NumPy is slow across channels.
        return cv2.flip(image, 1).reshape(image.shape)
    return np.flip(image, axis).copy()


def _levels(image: np.ndarray, change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    if image.dtype == np.uint8:
        return _stored(change(np.arange(256)), image.dtype).take(image)
    return _stored(change(image), image.dtype)


def brightness(image: np.ndarray, factor: float) -> np.ndarray:
    return _levels(image, lambda level: level * float(factor))


def contrast(image: np.ndarray, factor: float) -> np.ndarray:
    pivot = float(_CONTRAST_PIVOT if image.dtype == np.uint8 else _luma(image).mean())
    return _levels(image, lambda level: (level - pivot) * factor + pivot)


def _luma(image: np.ndarray) -> np.ndarray:
    """The brightness of each pixel, as one channel."""
    image = np.atleast_3d(image)
    if image.shape[2] not in (1, 3):
        raise ValueError(f"Expected 1 or 3 channels, but the HWC image is {list(image.shape)}.")
    return image if image.shape[2] == 1 else (image @ _LUMA)[..., None]


def saturation(image: np.ndarray, factor: float) -> np.ndarray:
    luma = _luma(image)
    if luma.size == image.size:
        return image
    return _stored(image * np.float32(factor) + luma * (1 - factor), image.dtype)


def hue(image: np.ndarray, turn: float) -> np.ndarray:
    """As in Paddle, the channels are taken to be in BGR order."""
    if image.dtype == np.uint8 and image.shape[2:] == (3,) and (cv2 := _opencv()):
        hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV_FULL)
        hsv[..., 0] += int(turn * 255) % 256
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR_FULL)
    return _as_tensor(_tensors.hue, image, -turn)


def grey(image: np.ndarray, channels: int) -> np.ndarray:
    return _rounded(_luma(image), image.dtype).repeat(channels, 2)


def warp(
    image: np.ndarray, matrix: np.ndarray, shape: tuple[int, int], interpolation: str, fill: Any
) -> np.ndarray:
    cv2 = _opencv()
    if cv2 is None:
        if interpolation not in _tensors.WARPS:
            _require_opencv(interpolation)
        return _as_tensor(_tensors.warp, image, matrix, shape, interpolation, fill)
    half = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # OpenCV counts from a pixel's centre.
    result = cv2.warpPerspective(
        image,
        np.linalg.solve(half, matrix @ half),
        shape[::-1],
        flags=_OPENCV_FLAGS[interpolation] | cv2.WARP_INVERSE_MAP,
        borderValue=np.resize(np.array(fill or 0, float), 4).tolist(),
    )
    return result.reshape(shape + image.shape[2:])


def erase(image: np.ndarray, rows: slice, columns: slice, value: Any, inplace: bool) -> np.ndarray:
    result = image if inplace else image.copy()
    np.atleast_3d(result)[rows, columns] = np.atleast_3d(value) if np.ndim(value) == 2 else value
    return result
