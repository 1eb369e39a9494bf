"""Reordering axes, and the elements along them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._core.dims import larger, smaller
from .._core.errors import ShapeError
from .._core.shapes import Shape
from .._core.spans import sliced, span
from .._core.tensor import Tensor
from .._primitives import movement
from .._primitives.movement import between, concat, copy, reshape, select
from .._primitives.strided import windows
from .arguments import aliases, as_axes, as_axis, as_int, as_ints, method, tensor_argument
from .hints import Axes, IntLike
from .reshaping import flatten, rebinding, spread_ints
from .results import synonym

__all__ = [
    "diagonal",
    "flip",
    "matrix_transpose",
    "moveaxis",
    "permute",
    "reverse",
    "roll",
    "rot90",
    "swapaxes",
    "swapdims",
    "t",
    "t_",
    "transpose",
    "transpose_",
    "unfold",
]
__uncast__ = __all__


def _permuted(name: str, x: Tensor, order: Shape) -> Tensor:
    rank = tensor_argument(name, x).ndim
    axes = tuple([axis + rank if axis < 0 else axis for axis in order])
    if sorted(axes) != [*range(len(axes))] or len(axes) > rank:
        raise ShapeError(
            f"{name}: {list(order)} is not an order of the axes of shape {list(x._shape)}."
        )
    return movement.transpose(x, axes=(*axes, *range(len(axes), rank)))


def _swapped(name: str, x: Tensor, first: Any, second: Any) -> Tensor:
    axes = list(range(tensor_argument(name, x).ndim))
    first, second = as_axis(name, first, len(axes)), as_axis(name, second, len(axes))
    if axes:
        axes[first], axes[second] = second, first
    return movement.transpose(x, axes=tuple(axes))


@method
@aliases(input="x", dim0="perm", axis0="perm", axis1="dim1")
def transpose(
    x: Tensor, perm: Axes, dim1: IntLike | None = None, name: str | None = None
) -> Tensor:
    """The view of `x` with its axes in the order `perm`, or with two axes swapped."""
    if dim1 is None or isinstance(dim1, str):  # A string is the name, given by position.
        return _permuted("transpose", x, as_ints("transpose", perm))
    if isinstance(name, int):
        raise TypeError("transpose: give a list of all the axes, or two axes to swap.")
    return _swapped("transpose", x, perm, dim1)


@method
def permute(input: Tensor, dims: Axes, *more: IntLike) -> Tensor:
    """The view of `input` with its axes in the order `dims`."""
    return _permuted("permute", input, spread_ints("permute", dims, more))


def _reversed_axes(x: Tensor) -> Tensor:
    return movement.transpose(x, axes=tuple(range(x.ndim))[::-1])


@method
def t(input: Tensor, name: str | None = None) -> Tensor:
    """The transpose of a matrix. A vector or a scalar stays as it is."""
    if tensor_argument("t", input).ndim > 2:
        raise ShapeError(f"t: shape {list(input._shape)} has more than 2 axes. Use transpose.")
    return _reversed_axes(input)


@method
def matrix_transpose(x: Tensor, name: str | None = None) -> Tensor:
    """The view of `x` with its last two axes swapped."""
    return _swapped("matrix_transpose", x, -2, -1)


@method
@aliases(input="x")
def moveaxis(x: Tensor, source: Axes, destination: Axes, name: str | None = None) -> Tensor:
    """The view of `x` with the axes `source` at `destination`, and the rest in their order."""
    rank = tensor_argument("moveaxis", x).ndim
    old, new = (
        [as_axis("moveaxis", axis, rank) for axis in as_ints("moveaxis", axes)]
        for axes in (source, destination)
    )
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise ValueError(
            f"moveaxis: source {old} and destination {new} must be equally many distinct axes."
        )
    order = [axis for axis in range(rank) if axis not in old]
    for place, axis in sorted(zip(new, old)):
        order.insert(place, axis)
    return movement.transpose(x, axes=tuple(order[:rank]))


def _backwards(x: Tensor, axes: Sequence[int]) -> Tensor:
    region = [sliced(n, slice(None, None, -1 if a in axes else 1)) for a, n in enumerate(x._shape)]
    return select(x, region=tuple(region))


@method
@aliases(input="x", dims="axis")
def flip(x: Tensor, axis: Axes, name: str | None = None) -> Tensor:
    """A copy of `x` that runs backwards along each of `axis`."""
    rank, given = tensor_argument("flip", x).ndim, as_ints("flip", axis)
    return copy(_backwards(x, as_axes("flip", given, rank)) if given else x)


@method
def rot90(x: Tensor, k: int = 1, axes: Sequence[int] = (0, 1), name: str | None = None) -> Tensor:
    """`x` turned `k` quarters, from the first of `axes` towards the second."""
    plane = [as_axis("rot90", a, tensor_argument("rot90", x).ndim) for a in as_ints("rot90", axes)]
    if len(plane) != 2 or plane[0] == plane[1]:
        raise ValueError(f"rot90: expected two distinct axes, but got {list(axes)}.")
    turns = as_int("rot90", k) % 4
    result = _backwards(x, [[], plane[1:], plane, plane[:1]][turns])
    return copy(_swapped("rot90", result, *plane) if turns % 2 else result)


@method
@aliases(input="x", dims="axis")
def roll(x: Tensor, shifts: Axes, axis: Axes | None = None, name: str | None = None) -> Tensor:
    """`x` shifted along each of `axis`, wrapping round. With no axis, as though it were flat."""
    amounts, axes = as_ints("roll", shifts), () if axis is None else as_ints("roll", axis)
    if len(amounts) != max(len(axes), 1):
        raise ValueError(f"roll: got {len(amounts)} shifts for {len(axes)} axes.")
    if not (tensor_argument("roll", x).ndim and axes):
        return reshape(roll(flatten(x), amounts, axes or 0), shape=x._shape)
    for amount, given in zip(amounts, axes):
        along = as_axis("roll", given, x.ndim)
        cut = -amount % larger(x._shape[along], 1)
        x = concat(between(x, along, cut, None), between(x, along, None, cut), axis=along)
    return x


@method
@aliases(input="x", dim1="axis1", dim2="axis2")
def diagonal(
    x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None
) -> Tensor:
    """The view of the diagonals over two axes, as the last axis. A positive offset is above."""
    rank, offset = tensor_argument("diagonal", x).ndim, as_int("diagonal", offset)
    plane = as_axis("diagonal", axis1, rank), as_axis("diagonal", axis2, rank)
    if plane[0] == plane[1]:
        raise ValueError(f"diagonal: the axes {axis1} and {axis2} must be distinct.")
    x = moveaxis(x, plane, (-2, -1))
    top, left = larger(-offset, 0), larger(offset, 0)
    count = larger(smaller(x._shape[-2] - top, x._shape[-1] - left), 0)
    square = (*map(span, x._shape[:-2]), span(top, top + count), span(left, left + count))
    return movement.diagonal(select(x, region=square))


@method
@aliases(dimension="axis")
def unfold(x: Tensor, axis: int, size: int, step: int, name: str | None = None) -> Tensor:
    """A view of the windows of `size`, `step` apart along `axis`. Each is a new last axis."""
    old = tensor_argument("unfold", x)._shape
    axis, size, step = (
        as_axis("unfold", axis, len(old)),
        as_int("unfold", size),
        as_int("unfold", step),
    )
    if not old or not 0 <= size <= old[axis] or step <= 0:
        raise ShapeError(
            f"unfold: axis {axis} of shape {list(old)} has no windows of size {size}, step {step}."
        )
    shape = ((old[axis] - size) // step + 1, size)
    result = windows(moveaxis(x, axis, 0), start=0, shape=shape, steps=(step, 1))
    return moveaxis(result, [0, 1], [axis, len(old)])


reverse = synonym("reverse", flip)
swapaxes = swapdims = transpose
transpose_ = method(rebinding(transpose))
t_ = method(rebinding(t))

for _name, _member in {
    "swapaxes": transpose,
    "swapdims": transpose,
    "T": property(_reversed_axes),
    "mT": property(matrix_transpose),
}.items():
    setattr(Tensor, _name, _member)
