"""Padding."""

from __future__ import annotations

from collections.abc import Sequence

from ..._core.dims import larger, same_shape, smaller, surely
from ..._core.errors import ShapeError
from ..._core.shapes import Shape
from ..._core.spans import span
from ..._core.tensor import Tensor, constant
from ..._ops.arguments import aliases, as_ints, tensor_argument
from ..._ops.indexing import positions
from ..._primitives.indexing import gather
from ..._primitives.movement import broadcast, concat, copy, embed, iota, narrow, select
from ._geometry import is_channels_last
from ._operands import check_choice

__all__ = ["pad", "zeropad2d"]


def _margins(
    shape: Shape, amounts: Shape, mode: str, data_format: str | None, from_left: bool
) -> list[tuple[int, int]]:
    """What goes before and after each axis. The count of `amounts` decides which they mean."""
    rank, pairs = len(shape), list(zip(amounts[::2], amounts[1::2]))
    spatial = len(pairs) == rank - 2 and 3 <= rank <= 5
    if len(amounts) % 2 or len(pairs) > rank or not (spatial or mode == "constant"):
        axes = "axis to pad" if mode == "constant" else "position axis of a 3-d, 4-d or 5-d input"
        raise ShapeError(
            f"pad: the mode {mode!r} needs two numbers for each {axes}, but got {list(amounts)} "
            f"for shape {list(shape)}."
        )
    if len(pairs) == rank and from_left:
        return pairs
    if spatial and data_format is not None and is_channels_last("pad", data_format, rank - 2):
        pairs.insert(0, (0, 0))
    return [(0, 0)] * (rank - len(pairs)) + pairs[::-1]


def _extend(x: Tensor, axis: int, before: int, after: int, mode: str, value: float) -> Tensor:
    size = x._shape[axis]
    if mode != "constant" and size <= (larger(before, after) if mode == "reflect" else 0):
        raise ShapeError(
            f"pad: axis {axis} of shape {list(x._shape)} is too short to {mode} by "
            f"{before} and {after}."
        )

    def run(start: int, stop: int, step: int = 1) -> Tensor:
        return narrow(x, axis, span(start, stop, step))

    def repeated(source: Tensor, count: int) -> Tensor:
        return broadcast(source, shape=(*x._shape[:axis], count, *x._shape[axis + 1 :]))

    if mode == "reflect":
        parts = [run(before, 0, -1), x, run(size - 2, size - 2 - after, -1)]
    elif mode == "circular" and surely((before <= size) & (after <= size)):
        parts = [run(size - before, size), x, run(0, after)]
    elif mode == "circular":
        places = (iota(size=before + size + after) - before) % size
        parts = [gather(x, *positions(x._shape[:axis], 1), places)]
    elif mode == "replicate":
        parts = [repeated(run(0, 1), before), x, repeated(run(size - 1, size), after)]
    else:
        fill = constant(value, x.dtype)
        parts = [repeated(fill, before), x, repeated(fill, after)]
    return concat(*(part for part in parts if not surely(part._shape[axis] == 0)), axis=axis)


@aliases(input="x")
def pad(
    x: Tensor,
    pad: Tensor | Sequence[int],
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """`x` with margins, given as (before, after) pairs. A negative margin crops.

    A pair for every axis starts at the first, unless `pad_from_left_axis` is False. A pair for
    every position axis of `data_format` starts at the last of those. Others start at the last axis.
    """
    check_choice("pad", "mode", mode, "constant", "reflect", "replicate", "circular")
    shape, amounts = tensor_argument("pad", x)._shape, as_ints("pad", pad)
    margins = _margins(shape, amounts, mode, data_format, pad_from_left_axis)
    if any(size + before + after < 0 for size, (before, after) in zip(shape, margins)):
        raise ShapeError(f"pad: {list(amounts)} crops more than there is of shape {list(shape)}.")
    growth = [(larger(before, 0), larger(after, 0)) for before, after in margins]
    grown = tuple(size + sum(pair) for size, pair in zip(shape, growth))
    value = value._array().item() if isinstance(value, Tensor) else value
    if same_shape(grown, shape):
        x = copy(x)
    elif mode == "constant" and value == 0:
        region = tuple(span(before, before + size) for size, (before, _) in zip(shape, growth))
        x = embed(x, shape=grown, regions=(region,))
    else:
        for axis, pair in enumerate(growth):
            x = _extend(x, axis, *pair, mode, value) if not same_shape(pair, (0, 0)) else x
    if all(map(same_shape, growth, margins)):
        return x
    kept = (span(-smaller(a, 0), size + smaller(b, 0)) for size, (a, b) in zip(grown, margins))
    return copy(select(x, region=tuple(kept)))


def zeropad2d(
    x: Tensor, padding: Tensor | Sequence[int], data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Images with zeros at their [left, right, top, bottom]."""
    return pad(x, padding, data_format=data_format)
