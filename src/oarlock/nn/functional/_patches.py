"""Cutting images into sliding blocks, and adding such blocks back together."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core.errors import ShapeError
from ..._core.shapes import Shape
from ..._core.tensor import Tensor
from ..._ops.arguments import aliases, as_ints
from ..._primitives.windows import Taps, resample
from ._geometry import Sizes, channels_first, per_axis
from ._operands import floating
from ._shuffle import regroup

__all__ = ["fold", "unfold"]


def _block_rule(
    size: int, outputs: int, kernel: int, stride: int, dilation: int, before: int
) -> tuple[Any, Any, Any]:
    """Output `k * count + i` is element `k` of block `i`, or 0 if that is padding."""
    count = outputs // kernel
    sources = np.add.outer(np.arange(kernel) * dilation, np.arange(count) * stride).ravel() - before
    (targets,) = np.nonzero((sources >= 0) & (sources < size))
    return targets, sources[targets], 1


def _blocks(
    name: str, sizes: Shape, kernel_sizes: Sizes, strides: Sizes, paddings: Sizes, dilations: Sizes
) -> tuple[Shape, Shape, tuple[Taps, ...]]:
    """A block's size, the number of blocks, and their taps, for each axis."""
    kernel = per_axis(name, "kernel_sizes", kernel_sizes, 2)
    strides = per_axis(name, "strides", strides, 2)
    dilations = per_axis(name, "dilations", dilations, 2)
    pads = as_ints(name, paddings)
    pads = per_axis(name, "paddings", pads * 2 if len(pads) == 2 else pads, 4, least=0)
    counts = tuple(
        (size + before + after - dilation * (width - 1) - 1) // stride + 1
        for size, width, stride, dilation, before, after in zip(
            sizes, kernel, strides, dilations, pads, pads[2:]
        )
    )
    if any(count < 1 for count in counts):
        raise ShapeError(
            f"{name}: a block of {list(kernel)} with dilations {list(dilations)} does not fit an "
            f"image of {list(sizes)} with paddings {list(pads)}."
        )
    axes = zip(sizes, counts, zip(kernel, strides, dilations, pads))
    return kernel, counts, tuple(Taps(n, each[0] * m, _block_rule, each) for n, m, each in axes)


_spellings: Callable[[Callable[..., Tensor]], Callable[..., Tensor]] = aliases(
    input="x",
    kernel_size="kernel_sizes",
    stride="strides",
    padding="paddings",
    dilation="dilations",
)


@_spellings
def unfold(
    x: Tensor,
    kernel_sizes: Sizes,
    strides: Sizes = 1,
    paddings: Sizes = 0,
    dilations: Sizes = 1,
    name: str | None = None,
) -> Tensor:
    """The sliding blocks of images, as `[batch, channels * block size, blocks]`.

    Four `paddings` are the top, left, bottom and right.
    """
    batch, channels = channels_first("unfold", floating("unfold", x), False, 2)._shape[:2]
    kernel, counts, taps = _blocks(
        "unfold", x._shape[2:], kernel_sizes, strides, paddings, dilations
    )
    parts = (batch, channels, kernel[0], counts[0], kernel[1], counts[1])
    shape = (batch, channels * math.prod(kernel), math.prod(counts))
    return regroup(resample(x, taps=taps), parts, (0, 1, 2, 4, 3, 5), shape)


@_spellings
def fold(
    x: Tensor,
    output_sizes: Sizes,
    kernel_sizes: Sizes,
    strides: Sizes = 1,
    paddings: Sizes = 0,
    dilations: Sizes = 1,
    name: str | None = None,
) -> Tensor:
    """The adjoint of `unfold`: images in which overlapping blocks are added."""
    sizes, shape = per_axis("fold", "output_sizes", output_sizes, 2), floating("fold", x)._shape
    kernel, counts, taps = _blocks("fold", sizes, kernel_sizes, strides, paddings, dilations)
    if len(shape) != 3 or shape[1] % math.prod(kernel) or shape[2] != math.prod(counts):
        raise ShapeError(
            f"fold: the input must be [batch, channels * {math.prod(kernel)}, "
            f"{math.prod(counts)}], but got {list(shape)}."
        )
    front = (shape[0], shape[1] // math.prod(kernel))
    tiled = (*front, *(each.outputs for each in taps))
    tiles = regroup(x, (*front, *kernel, *counts), (0, 1, 2, 4, 3, 5), tiled)
    return resample(tiles, taps=tuple(each.transposed for each in taps))
