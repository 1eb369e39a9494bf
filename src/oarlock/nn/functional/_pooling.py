"""Maximum and average pooling, over sliding or adaptive windows."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core.dtypes import FLOATING
from ..._core.errors import ShapeError
from ..._core.primitives.reduction import mean
from ..._core.primitives.windows import Taps, max_pool, resample
from ..._core.tensor import Tensor
from ..._ops.arguments import aliases
from ._geometry import (
    Padding,
    Sizes,
    as_pads,
    channels_first,
    is_channels_last,
    is_named,
    per_axis,
    restored,
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
]


def _averages(size: int, starts: np.ndarray, ends: np.ndarray, divisors: Any) -> Taps:
    """Output `i` is the sum from `starts[i]` up to `ends[i]`, over `divisors[i]`."""
    targets, offsets = np.nonzero(np.arange((ends - starts).max()) < (ends - starts)[:, None])
    weights = 1 / np.broadcast_to(divisors, starts.shape)[targets]
    return Taps(size, len(starts), targets, starts[targets] + offsets, weights)


@functools.lru_cache(maxsize=1024)
def _sliding_taps(
    size: int,
    kernel: int,
    stride: int,
    pads: tuple[int, int],
    ceil_mode: bool,
    exclusive: bool,
    divisor: float | None,
) -> Taps | None:
    """The windows along one axis, or None if there is none, or one that holds only padding."""
    room = size + sum(pads) - kernel + (stride - 1 if ceil_mode else 0)
    # Rounding towards zero grants one window to an input that is a little smaller than the kernel.
    starts = np.arange(int(room / stride) + 1) * stride - pads[0]
    if ceil_mode:
        starts = starts[starts < size]
    ends = np.minimum(starts + kernel, size + pads[1])
    first, last = np.maximum(starts, 0), np.minimum(ends, size)
    if not len(starts) or (last <= first).any():
        return None
    counts = last - first if exclusive else ends - starts
    return _averages(size, first, last, counts if divisor is None else divisor)


@functools.lru_cache(maxsize=1024)
def _adaptive_taps(size: int, outputs: int) -> Taps:
    bounds = np.arange(outputs + 1) * size
    starts, ends = bounds[:-1] // outputs, -(-bounds[1:] // outputs)
    return _averages(size, starts, ends, ends - starts)


def _sliding(
    name: str,
    x: Tensor,
    last: bool,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Padding,
    ceil_mode: bool,
    exclusive: bool = True,
    divisor: float | None = None,
) -> tuple[Taps | None, ...]:
    sizes = x._shape[2:]
    kernel = per_axis(name, "kernel_size", kernel_size, len(sizes))
    strides = kernel if stride is None else per_axis(name, "stride", stride, len(sizes))
    pads = as_pads(name, padding, sizes, kernel, strides, last)
    if ceil_mode and is_named(padding, "VALID"):
        raise ValueError(f"{name}: ceil_mode cannot be combined with 'VALID' padding.")
    if divisor is not None and divisor <= 0:
        raise ValueError(f"{name}: divisor_override must be positive, but got {divisor}.")
    divisors = [None] * len(sizes) if divisor is None else [divisor, 1, 1]
    taps = tuple(
        _sliding_taps(size, width, step, ends, bool(ceil_mode), bool(exclusive), share)
        for size, width, step, ends, share in zip(sizes, kernel, strides, pads, divisors)
    )
    if None in taps:
        raise ShapeError(
            f"{name}: windows of {list(kernel)} do not fit an input of size {list(sizes)} with "
            f"padding {padding!r}. There must be one, and each must cover part of the input."
        )
    return taps


def _adaptive(name: str, x: Tensor, output_size: Sizes) -> tuple[Taps, ...]:
    sizes = x._shape[2:]
    if not all(sizes):
        raise ShapeError(f"{name}: the input has no positions to pool; its size is {list(sizes)}.")
    if isinstance(output_size, Sequence) and len(output_size) == len(sizes):
        output_size = [size if each is None else each for size, each in zip(sizes, output_size)]
    return tuple(map(_adaptive_taps, sizes, per_axis(name, "output_size", output_size, len(sizes))))


def _max_pooling(axes: int, default_format: str) -> Callable[..., Any]:
    label = f"max_pool{axes}d"

    def pool(
        x: Tensor,
        kernel_size: Sizes,
        stride: Sizes = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = default_format,
        name: str | None = None,
    ) -> Any:
        """Each window's largest value and, with `return_mask`, its flat place in the channel."""
        last = is_channels_last(label, data_format, axes)
        x = channels_first(label, x, last, axes)
        taps = _sliding(label, x, last, kernel_size, stride, padding, ceil_mode)
        values, places = max_pool(x, taps=taps)
        values = restored(values, last)
        return (values, restored(places, last)) if return_mask else values

    pool.__name__ = pool.__qualname__ = label
    return pool


def _average_pooling(axes: int, default_format: str) -> Callable[..., Tensor]:
    label = f"avg_pool{axes}d"

    def pool(
        x: Tensor,
        kernel_size: Sizes,
        stride: Sizes = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = default_format,
        name: str | None = None,
    ) -> Tensor:
        """Each window's mean. With `exclusive`, padding does not count towards the divisor."""
        last = is_channels_last(label, data_format, axes)
        x = channels_first(label, x, last, axes)
        settings = (kernel_size, stride, padding, ceil_mode, exclusive, divisor_override)
        return restored(resample(x, taps=_sliding(label, x, last, *settings)), last)

    pool.__name__ = pool.__qualname__ = label
    return pool


def _adaptive_max_pooling(axes: int) -> Callable[..., Any]:
    label = f"adaptive_max_pool{axes}d"

    def pool(
        x: Tensor, output_size: Sizes, return_mask: bool = False, name: str | None = None
    ) -> Any:
        """Maxima over windows chosen to give `output_size`, in which None keeps an axis's size."""
        x = channels_first(label, x, False, axes)
        values, places = max_pool(x, taps=_adaptive(label, x, output_size))
        return (values, places) if return_mask else values

    pool.__name__ = pool.__qualname__ = label
    return aliases(input="x", return_indices="return_mask")(pool)


def adaptive_average(name: str, x: Tensor, output_size: Sizes) -> Tensor:
    taps = _adaptive(name, x, output_size)
    if (
        all(each.outputs == 1 for each in taps)
        and x.dtype._kind in FLOATING
        and not x.dtype._narrow
    ):
        return mean(x, tuple(range(2, x.ndim)))  # A 16-bit sum could overflow before the division.
    return resample(x, taps=taps)


def _adaptive_average_pooling(axes: int, default_format: str) -> Callable[..., Tensor]:
    label = f"adaptive_avg_pool{axes}d"

    def pool(
        x: Tensor, output_size: Sizes, data_format: str = default_format, name: str | None = None
    ) -> Tensor:
        """Means over windows chosen to give `output_size`, in which None keeps an axis's size."""
        last = is_channels_last(label, data_format, axes)
        x = channels_first(label, x, last, axes)
        return restored(adaptive_average(label, x, output_size), last)

    pool.__name__ = pool.__qualname__ = label
    return aliases(input="x")(pool)


max_pool2d = _max_pooling(2, "NCHW")
max_pool3d = _max_pooling(3, "NCDHW")
avg_pool2d = _average_pooling(2, "NCHW")
avg_pool3d = _average_pooling(3, "NCDHW")
adaptive_max_pool1d = _adaptive_max_pooling(1)
adaptive_max_pool2d = _adaptive_max_pooling(2)
adaptive_max_pool3d = _adaptive_max_pooling(3)
adaptive_avg_pool2d = _adaptive_average_pooling(2, "NCHW")
adaptive_avg_pool3d = _adaptive_average_pooling(3, "NCDHW")

# Over one axis, Paddle's signatures have no data format, and order their arguments differently.


def max_pool1d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """Each window's largest value and, with `return_mask`, its position."""
    x = channels_first("max_pool1d", x, False, 1)
    taps = _sliding("max_pool1d", x, False, kernel_size, stride, padding, ceil_mode)
    values, places = max_pool(x, taps=taps)
    return (values, places) if return_mask else values


def avg_pool1d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Tensor:
    """Each window's mean. With `exclusive`, padding does not count towards the divisor."""
    x = channels_first("avg_pool1d", x, False, 1)
    taps = _sliding("avg_pool1d", x, False, kernel_size, stride, padding, ceil_mode, exclusive)
    return resample(x, taps=taps)


@aliases(input="x")
def adaptive_avg_pool1d(x: Tensor, output_size: Sizes, name: str | None = None) -> Tensor:
    """Means over windows chosen to give `output_size`."""
    x = channels_first("adaptive_avg_pool1d", x, False, 1)
    return adaptive_average("adaptive_avg_pool1d", x, output_size)
