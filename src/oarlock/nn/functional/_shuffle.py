"""Moving elements between the channels, the pixels and the frames of images."""

from __future__ import annotations

import numpy as np

from ..._core.errors import ShapeError
from ..._core.shapes import Shape
from ..._core.spans import span
from ..._core.tensor import Tensor
from ..._ops.arguments import as_int
from ..._primitives.movement import copy, embed, reshape, select, transpose
from ._geometry import channels_first, is_channels_last, restored

__all__ = ["channel_shuffle", "pixel_shuffle", "pixel_unshuffle", "temporal_shift"]


def _images(name: str, x: Tensor, data_format: str, factor: int) -> tuple[Tensor, bool, int]:
    last, factor = is_channels_last(name, data_format, 2), as_int(name, factor)
    if factor < 1:
        raise ValueError(f"{name}: the factor must be positive, but got {factor}.")
    return channels_first(name, x, last, 2), last, factor


def _quotient(name: str, what: str, size: int, divisor: int) -> int:
    if size % divisor:
        raise ShapeError(f"{name}: the input's {what} ({size}) must divide by {divisor}.")
    return size // divisor


def regroup(x: Tensor, parts: Shape, order: Shape, shape: Shape) -> Tensor:
    return reshape(copy(transpose(reshape(x, shape=parts), axes=order)), shape=shape)


def pixel_shuffle(
    x: Tensor, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Larger images, in which every `upscale_factor ** 2` channels have become a square."""
    x, last, k = _images("pixel_shuffle", x, data_format, upscale_factor)
    n, c, h, w = x._shape
    c = _quotient("pixel_shuffle", "channel count", c, k * k)
    return restored(regroup(x, (n, c, k, k, h, w), (0, 1, 4, 2, 5, 3), (n, c, h * k, w * k)), last)


def pixel_unshuffle(
    x: Tensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    x, last, k = _images("pixel_unshuffle", x, data_format, downscale_factor)
    n, c, h, w = x._shape
    h, w = _quotient("pixel_unshuffle", "height", h, k), _quotient("pixel_unshuffle", "width", w, k)
    return restored(regroup(x, (n, c, h, k, w, k), (0, 1, 3, 5, 2, 4), (n, c * k * k, h, w)), last)


def channel_shuffle(
    x: Tensor, groups: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Interleave the channels of `groups` equal groups."""
    x, last, groups = _images("channel_shuffle", x, data_format, groups)
    n, c, h, w = x._shape
    size = _quotient("channel_shuffle", "channel count", c, groups)
    return restored(regroup(x, (n, groups, size, h, w), (0, 2, 1, 3, 4), x._shape), last)


def temporal_shift(
    x: Tensor,
    seg_num: int,
    shift_ratio: float = 0.25,
    name: str | None = None,
    data_format: str = "NCHW",
) -> Tensor:
    """In clips of `seg_num` frames, delay a share of the channels and advance the next share."""
    x, last, frames = _images("temporal_shift", x, data_format, seg_num)
    if not 0 <= shift_ratio <= 0.5:
        raise ValueError(f"temporal_shift: shift_ratio must be 0 to 0.5, but got {shift_ratio}.")
    count, channels = _quotient("temporal_shift", "batch", x._shape[0], frames), x._shape[1]
    clips = reshape(x, shape=(count, frames, *x._shape[1:]))
    one, two = (int(np.float32(channels * k) * np.float32(shift_ratio)) for k in (1, 2))
    early, late, whole = range(frames - 1), range(1, frames), range(frames)
    moves = [(early, late, range(one)), (late, early, range(one, two))]
    moves.append((whole, whole, range(two, channels)))
    parts = [select(clips, region=(span(count), source, band)) for source, _, band in moves]
    regions = tuple((span(count), target, band) for _, target, band in moves)
    return restored(
        reshape(embed(*parts, shape=clips._shape, regions=regions), shape=x._shape), last
    )
