"""Resizing by interpolation."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core.dims import bounds, computed, is_open, surely
from ..._core.dtypes import INTEGRAL, float64
from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from ..._ops.arguments import aliases, tensor_argument
from ..._ops.hints import RealLike
from ..._primitives.elementwise import astype
from ..._primitives.windows import Taps, repeats, resample
from ._geometry import Sizes, channels_first, is_channels_last, restored
from ._pooling import adaptive_average

__all__ = ["interpolate", "upsample"]

# The numbers of position axes that each mode serves.
_MODES = {
    "nearest": (1, 2, 3),
    "area": (1, 2, 3),
    "linear": (1,),
    "bilinear": (2,),
    "bicubic": (2,),
    "trilinear": (3,),
}


def _triangle(distance: np.ndarray) -> np.ndarray:
    return np.maximum(1 - distance, 0)


def _cubic(distance: np.ndarray, slope: float) -> np.ndarray:
    """Keys's cubic convolution kernel, which has `slope` at a distance of 1."""
    near = ((slope + 2) * distance - (slope + 3)) * distance**2 + 1
    far = slope * (distance - 1) * (distance - 2) ** 2
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


class _Spacing(NamedTuple):
    """What says how far apart two outputs lie in the input."""

    joins_corners: bool
    scale: float | None
    is_same_size: bool  # On every axis. The scale has no say then.

    def step(self, size: int, outputs: int) -> float:
        if self.joins_corners:
            return (size - 1) / (outputs - 1) if outputs > 1 else 0
        if self.scale is None or self.is_same_size:
            return size / outputs
        return 1 / float(np.float32(self.scale))


def _sparse(sources: np.ndarray, weights: np.ndarray) -> tuple[Any, Any, Any]:
    """Taps from one row per output. Zero weights go, so that an infinity does not spread."""
    used = weights != 0
    return used.nonzero()[0], sources[used], weights[used]


def _nearest_rule(size: int, outputs: int, spacing: _Spacing) -> tuple[Any, Any, Any]:
    # In float32, so that a position on the border between two elements falls as it does in Paddle.
    sources = np.float32(spacing.step(size, outputs)) * np.arange(outputs, dtype=np.float32)
    return np.arange(outputs), np.minimum(sources, size - 1), 1


def _nearest_taps(size: int, outputs: int, spacing: _Spacing) -> Taps:
    for count in (2, 4, 8, 16):
        if surely(outputs == size * count) and spacing.scale in (None, count):
            return Taps(size, outputs, repeats, (count,))
    return Taps(size, outputs, _nearest_rule, (spacing,))


def _smooth_rule(
    size: int, outputs: int, spacing: _Spacing, cubic: bool, centred: bool
) -> tuple[Any, Any, Any]:
    targets, step = np.arange(outputs)[:, None], spacing.step(size, outputs)
    positions = (targets + 0.5) * step - 0.5 if centred else targets * step
    if not cubic:
        positions = positions.clip(0, size - 1)
    sources = np.floor(positions) + (np.arange(-1, 3) if cubic else np.arange(2))
    distances = abs(sources - positions)
    weights = _cubic(distances, -0.75) if cubic else _triangle(distances)
    return _sparse(sources.clip(0, size - 1), weights)


def _antialiased_rule(size: int, outputs: int, spacing: _Spacing, cubic: bool) -> tuple[Any, ...]:
    """The kernel is stretched to span a step, and weighs only what lies inside the input."""
    step = spacing.step(size, outputs)
    stretch = max(step, 1)
    reach = int(stretch * (2 if cubic else 1)) + 1
    positions = (np.arange(outputs)[:, None] + 0.5) * step - 0.5
    sources = np.floor(positions) + np.arange(-reach, reach + 1)
    distances = abs(sources - positions) / stretch
    weights = _cubic(distances, -0.5) if cubic else _triangle(distances)
    weights *= (sources >= 0) & (sources < size)
    return _sparse(sources, weights / weights.sum(1, keepdims=True))


def _numbers(what: str, values: Any, axes: int, kind: Callable[[Any], Any]) -> list[Any]:
    """One positive number per axis, from numbers or tensors."""
    parts = values if isinstance(values, (list, tuple)) else [values]
    arrays = [np.ravel(part._array() if isinstance(part, Tensor) else part) for part in parts]
    numbers = [kind(number) for array in arrays for number in array.tolist()]
    if len(numbers) not in (1, axes) or not all(0 < number < np.inf for number in numbers):
        raise ValueError(
            f"interpolate: {what} must be a positive number, or {axes} of them, but got {numbers}."
        )
    return numbers * (axes // len(numbers))


def _rounded_product(size: int, scale: float) -> int:
    return int(np.float32(scale) * np.float32(size))


def scaled(size: int, scale: float) -> int:
    if is_open(size) and scale.is_integer():
        return size * int(scale)
    return computed(_rounded_product, size, scale, low=0, high=bounds(size)[1] * math.ceil(scale))


def _check_mode(mode: str, x: Tensor, align_corners: bool, align_mode: int, smooth: bool) -> None:
    if mode not in _MODES:
        raise ValueError(f"interpolate: mode must be one of {list(_MODES)}, but got {mode!r}.")
    if x.ndim - 2 not in _MODES[mode]:
        ranks = " or ".join(str(axes + 2) for axes in _MODES[mode])
        raise ShapeError(f"interpolate: {mode} needs {ranks} axes, but got {list(x._shape)}.")
    if align_corners and mode in ("nearest", "area"):
        raise ValueError(f"interpolate: align_corners has no meaning for mode {mode!r}.")
    if align_mode not in (0, 1):
        raise ValueError(f"interpolate: align_mode must be 0 or 1, but got {align_mode!r}.")
    if smooth and mode not in ("bilinear", "bicubic"):
        raise ValueError(f"interpolate: antialias needs bilinear or bicubic, but got {mode!r}.")


@aliases(input="x")
def interpolate(
    x: Tensor,
    size: Sizes = None,
    scale_factor: RealLike | Sequence[RealLike] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resize the position axes to `size`, or by `scale_factor`.

    By default the outer edges of input and output coincide. With `align_corners` the centres of
    their first and last elements do; in the linear modes with `align_mode=1`, only the first.
    """
    mode, axes = mode.lower(), tensor_argument("interpolate", x).ndim - 2
    _check_mode(mode, x, align_corners, align_mode, antialias)
    last = data_format is not None and is_channels_last("interpolate", data_format.upper(), axes)
    x = channels_first("interpolate", x, last)
    sizes, scales = x._shape[2:], None
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor.")
    if size is not None:
        if recompute_scale_factor:
            raise ValueError("interpolate: recompute_scale_factor needs scale_factor, not size.")
        outputs = _numbers("size", size, axes, math.trunc)
    else:
        scales = _numbers("scale_factor", scale_factor, axes, float)
        outputs = list(map(scaled, sizes, scales))
    if not (all(sizes) and all(outputs)):
        raise ShapeError(f"interpolate: cannot resize {list(sizes)} positions to {outputs}.")
    if mode == "area":
        return restored(adaptive_average("interpolate", x, outputs), last)

    is_same_size = functools.reduce(operator.and_, map(operator.eq, outputs, sizes))
    factors = [None] * axes if scales is None or recompute_scale_factor else scales
    spacings = [_Spacing(bool(align_corners), factor, is_same_size) for factor in factors]
    plans, cubic = zip(sizes, outputs, spacings), mode == "bicubic"
    if mode == "nearest":
        taps = tuple(_nearest_taps(*plan) for plan in plans)
        if x.dtype._kind in INTEGRAL:  # Such as a map of labels.
            return restored(astype(resample(astype(x, float64), taps=taps), x.dtype), last)
    elif antialias:
        taps = tuple(Taps(n, m, _antialiased_rule, (spacing, cubic)) for n, m, spacing in plans)
    else:
        centred = not align_corners and (cubic or align_mode == 0)
        taps = tuple(Taps(n, m, _smooth_rule, (spacing, cubic, centred)) for n, m, spacing in plans)
    return restored(resample(x, taps=taps), last)


def upsample(
    x: Tensor,
    size: Sizes = None,
    scale_factor: RealLike | Sequence[RealLike] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Another name for `interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)
