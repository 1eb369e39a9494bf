"""Pooling over sliding, adaptive or fractional windows, and undoing it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core.dims import larger, smaller, surely
from ..._core.dtypes import FLOATING, float32
from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from ..._ops.arguments import aliases, as_ints
from ..._ops.operands import widen
from ..._primitives.composite import Formula
from ..._primitives.elementwise import astype, keep, like, where
from ..._primitives.indexing import along, scatter
from ..._primitives.movement import broadcast, reshape
from ..._primitives.random import generator
from ..._primitives.reduction import mean
from ..._primitives.windows import Taps, max_pool, resample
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
from ._operands import floating, in_range, integers, number

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "fractional_max_pool2d", "fractional_max_pool3d", "lp_pool1d", "lp_pool2d", "max_pool1d",
    "max_pool2d", "max_pool3d", "max_unpool1d", "max_unpool2d", "max_unpool3d",
]  # fmt: skip

_root = Formula(  # At 0, where a root's slope is infinite, the gradient is 0.
    "lp_root", lambda x, power: keep(x != 0, where(x == 0, like(x, 1), x) ** power)
)


def _averages(starts: np.ndarray, ends: np.ndarray, divisors: Any) -> tuple[Any, Any, Any]:
    """Output `i` is the sum from `starts[i]` up to `ends[i]`, over `divisors[i]`."""
    targets, offsets = np.nonzero(np.arange((ends - starts).max()) < (ends - starts)[:, None])
    return targets, starts[targets] + offsets, 1 / np.broadcast_to(divisors, starts.shape)[targets]


def _sliding_rule(
    size: int,
    count: int,
    kernel: int,
    stride: int,
    pads: tuple[int, int],
    exclusive: bool,
    divisor: float | None,
) -> tuple[Any, Any, Any]:
    starts = np.arange(count) * stride - pads[0]
    ends = np.minimum(starts + kernel, size + pads[1])
    first, last = np.maximum(starts, 0), np.minimum(ends, size)
    counts = last - first if exclusive else ends - starts
    return _averages(first, last, counts if divisor is None else divisor)


def _window_count(
    size: int, kernel: int, stride: int, pads: tuple[int, int], ceil_mode: bool
) -> int | None:
    """None if there is no window, or one that holds only padding."""
    room = size + sum(pads) - kernel + (stride - 1 if ceil_mode else 0)
    count = larger(room, 0) // stride + 1  # An input a little smaller than the kernel has one.
    if ceil_mode:
        count = smaller(count, -(-(size + pads[0]) // stride))
    fits = room > -stride and size > 0 and kernel > pads[0]
    return count if fits and (ceil_mode or (count - 1) * stride - pads[0] < size) else None


def _adaptive_rule(size: int, outputs: int) -> tuple[Any, Any, Any]:
    bounds = np.arange(outputs + 1) * size
    starts, ends = bounds[:-1] // outputs, -(-bounds[1:] // outputs)
    return _averages(starts, ends, ends - starts)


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
) -> tuple[Taps, ...]:
    sizes = x._shape[2:]
    kernel = per_axis(name, "kernel_size", kernel_size, len(sizes))
    strides = kernel if stride is None else per_axis(name, "stride", stride, len(sizes))
    pads = as_pads(name, padding, sizes, kernel, strides, last)
    if ceil_mode and is_named(padding, "VALID"):
        raise ValueError(f"{name}: ceil_mode cannot be combined with 'VALID' padding.")
    if divisor is not None and divisor <= 0:
        raise ValueError(f"{name}: divisor_override must be positive, but got {divisor}.")
    divisors = [None] * len(sizes) if divisor is None else [divisor, 1, 1]
    counts = [_window_count(*axis, bool(ceil_mode)) for axis in zip(sizes, kernel, strides, pads)]
    if any(count is None for count in counts):
        raise ShapeError(
            f"{name}: windows of {list(kernel)} do not fit an input of size {list(sizes)} with "
            f"padding {padding!r}. There must be one, and each must cover part of the input."
        )
    return tuple(
        Taps(size, count, _sliding_rule, (*window, bool(exclusive), share))
        for size, count, share, *window in zip(sizes, counts, divisors, kernel, strides, pads)
    )


def _adaptive(name: str, x: Tensor, output_size: Sizes) -> tuple[Taps, ...]:
    sizes = x._shape[2:]
    if not all(sizes):
        raise ShapeError(f"{name}: the input has no positions to pool; its size is {list(sizes)}.")
    if isinstance(output_size, Sequence) and len(output_size) == len(sizes):
        output_size = [size if each is None else each for size, each in zip(sizes, output_size)]
    outputs = per_axis(name, "output_size", output_size, len(sizes))
    return tuple(Taps(*pair, _adaptive_rule) for pair in zip(sizes, outputs))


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
        all(surely(each.outputs == 1) for each in taps)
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


def _power_pooling(axes: int, default_format: str) -> Callable[..., Tensor]:
    label = f"lp_pool{axes}d"

    def pool(
        x: Tensor,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        data_format: str = default_format,
        name: str | None = None,
    ) -> Tensor:
        """`sum(x ** p) ** (1 / p)` of each window, where `p` is `norm_type`."""
        if norm_type == 0:
            raise ValueError(f"{label}: norm_type must not be 0.")
        last = is_channels_last(label, data_format, axes)
        x = channels_first(label, floating(label, x), last, axes)
        taps = _sliding(label, x, last, kernel_size, stride, padding, ceil_mode, divisor=1)
        if norm_type == math.inf:
            return restored(max_pool(x, taps=taps)[0], last)
        sums = resample(widen(x) ** norm_type, taps=taps)
        return restored(astype(_root(sums, number(x, 1 / norm_type)), x.dtype), last)

    pool.__name__ = pool.__qualname__ = label
    return aliases(input="x")(pool)


def _fractional_rule(size: int, outputs: int, kernel: int, u: float) -> tuple[Any, Any, Any]:
    """Windows at multiples of a fractional stride, offset by `u` (Graham, 2014).

    With a `kernel` of 0 they tile the axis. Positions are float32, to round as Paddle's do.
    """
    stride = np.float32((size - kernel) / max(outputs - (kernel > 0), 1))
    offset = np.float32(u)
    if not kernel:  # This keeps the first and the last window as wide as some other.
        base = size // outputs
        offset *= min((base + 2) / stride - 1, (size + 1 - base) / stride - (outputs - 1))
    marks = ((np.arange(outputs + 1, dtype=np.float32) + offset) * stride).astype(int)
    marks -= marks[0]
    starts = np.minimum(marks[:-1], size - 1)
    ends = np.clip(starts + kernel if kernel else marks[1:], starts + 1, size)
    return _averages(starts, ends, 1)


def _fractional_pooling(axes: int) -> Callable[..., Any]:
    label = f"fractional_max_pool{axes}d"

    def pool(
        x: Tensor,
        output_size: Sizes,
        kernel_size: Sizes = None,
        random_u: float | None = None,
        return_mask: bool = False,
        name: str | None = None,
    ) -> Any:
        """Maxima over unevenly spaced windows, which `random_u` or else a random number places."""
        sizes = channels_first(label, x, False, axes)._shape[2:]
        outputs = [each.outputs for each in _adaptive(label, x, output_size)]
        kernel = per_axis(label, "kernel_size", kernel_size or 0, axes, least=0)
        if any(count + max(k - 1, 0) > size for count, k, size in zip(outputs, kernel, sizes)):
            raise ShapeError(f"{label}: {outputs} windows do not fit an input of {list(sizes)}.")
        if random_u is not None and not 0 < random_u < 1:
            raise ValueError(f"{label}: random_u must be between 0 and 1, but got {random_u}.")
        u = float(generator.uniform((), float32)) if random_u is None else random_u
        taps = (Taps(n, m, _fractional_rule, (k, u)) for n, m, k in zip(sizes, outputs, kernel))
        values, places = max_pool(x, taps=tuple(taps))
        return (values, places) if return_mask else values

    pool.__name__ = pool.__qualname__ = label
    return pool


def _unpooling(axes: int, default_format: str) -> Callable[..., Tensor]:
    label = f"max_unpool{axes}d"

    def unpool(
        x: Tensor,
        indices: Tensor,
        kernel_size: Sizes,
        stride: Sizes = None,
        padding: Sizes = 0,
        data_format: str = default_format,
        output_size: Sizes = None,
        name: str | None = None,
    ) -> Tensor:
        """Zeros, with each value of `x` back at the place from which maximum pooling took it."""
        if integers(label, "index", indices)._shape != floating(label, x)._shape:
            raise ShapeError(
                f"{label}: the input and the indices must have one shape, but got "
                f"{list(x._shape)} and {list(indices._shape)}."
            )
        last = is_channels_last(label, data_format, axes)
        x, indices = (channels_first(label, each, last, axes) for each in (x, indices))
        kernel = per_axis(label, "kernel_size", kernel_size, axes)
        strides = kernel if stride is None else per_axis(label, "stride", stride, axes)
        pads = per_axis(label, "padding", padding, axes, least=0)
        sizes = [(n - 1) * s + k - 2 * p for n, s, k, p in zip(x._shape[2:], strides, kernel, pads)]
        wanted = as_ints(label, sizes if output_size is None else output_size)
        if len(wanted) == axes + 2:
            wanted = wanted[1:-1] if last else wanted[2:]
        wanted = per_axis(label, "output_size", wanted, axes)
        rows, area = math.prod(x._shape[:2]), math.prod(wanted)
        values, places = (
            reshape(each, shape=(rows, math.prod(x._shape[2:]))) for each in (x, indices)
        )
        picks = along(in_range(label, "index", places, area), 1)
        result = scatter(broadcast(like(x, 0), shape=(rows, area)), values, *picks, add=False)
        return restored(reshape(result, shape=(*x._shape[:2], *wanted)), last)

    unpool.__name__ = unpool.__qualname__ = label
    return aliases(input="x")(unpool)


lp_pool1d = _power_pooling(1, "NCL")
lp_pool2d = _power_pooling(2, "NCHW")
fractional_max_pool2d = _fractional_pooling(2)
fractional_max_pool3d = _fractional_pooling(3)
max_unpool1d = _unpooling(1, "NCL")
max_unpool2d = _unpooling(2, "NCHW")
max_unpool3d = _unpooling(3, "NCDHW")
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
