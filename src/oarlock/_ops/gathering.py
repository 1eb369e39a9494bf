"""Reading the elements that indices, masks or ranges name."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.dims import chosen, larger
from .._core.dtypes import bool_
from .._core.errors import DTypeError, OutOfRangeError, ShapeError
from .._core.spans import sliced, span
from .._core.tensor import Tensor, literal
from .._primitives import indexing, movement
from .._primitives.elementwise import like, maximum, minimum
from .._primitives.movement import broadcast, reshape
from .arguments import (
    Function,
    aliases,
    as_axis,
    as_int,
    as_ints,
    method,
    named_in_errors,
    tensor_argument,
)
from .broadcasting import common_shape, repeated
from .families import Operation
from .hints import Axes, IntLike, ShapeLike
from .indexing import as_index, positions, true_positions
from .joining import stack
from .reshaping import flatten
from .results import deliver, synonym

__all__ = [
    "crop",
    "gather",
    "gather_nd",
    "index_sample",
    "index_select",
    "masked_select",
    "multiplex",
    "narrow",
    "repeat_interleave",
    "slice",
    "strided_slice",
    "take",
    "take_along_axis",
    "take_along_dim",
]
__uncast__ = __all__


def or_with_dim_first(other: Operation) -> Callable[[Function], Function]:
    """Let `other` serve the calls that put an axis before the index, as PyTorch does."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def either(*args: Any, **kwargs: Any) -> Tensor:
            dim_first = isinstance(args[1], (int, np.integer)) if len(args) > 1 else "dim" in kwargs
            return (other if dim_first else function)(*args, **kwargs)

        return either  # type: ignore[return-value]

    return decorate


def slices_at(name: str, x: Tensor, index: Tensor, axis: Any) -> list[Tensor]:
    """Indices for the whole slices of `x` that a scalar, a vector or a column names on `axis`."""
    index = as_index(name, index)
    if index.ndim == 2 and index._shape[1] == 1:
        index = flatten(index)
    if index.ndim > 1 or not tensor_argument(name, x).ndim:
        raise ShapeError(
            f"{name}: expected a tensor with axes and an index of shape [], [n] or [n, 1], but got "
            f"shapes {list(x._shape)} and {list(index._shape)}."
        )
    axis = as_axis(name, axis, x.ndim)
    return [*positions(x._shape[:axis], index.ndim), index] if axis else [index]


def elements_at(name: str, x: Tensor, index: Tensor, axis: Any, broadcast: bool) -> list[Tensor]:
    """Indices for the elements of `x` at `index` on `axis`, and at their own place on others."""
    index, old = as_index(name, index), tensor_argument(name, x)._shape
    axis = as_axis(name, axis, len(old))
    others = [pair for i, pair in enumerate(zip(old, index._shape)) if i != axis]
    fits = all((a == b) | (a == 1) | (b == 1) if broadcast else b <= a for a, b in others)
    if index.ndim != len(old) or not old or not fits:
        raise ShapeError(
            f"{name}: an index of shape {list(index._shape)} does not fit shape {list(old)} on the "
            f"axes other than {axis}."
        )
    sizes = old if broadcast else index._shape
    return [*positions(sizes[:axis], len(old) - axis), index, *positions(sizes[axis + 1 :], 0)]


def coordinates(name: str, x: Tensor, index: Tensor) -> tuple[Tensor, list[Tensor]]:
    """A tensor and indices for its leading axes, from points listed along the last of `index`."""
    index, old = as_index(name, index), tensor_argument(name, x)._shape
    if not index.ndim or index._shape[-1] > len(old):
        raise ShapeError(
            f"{name}: the last axis of an index of shape {list(index._shape)} does not hold "
            f"coordinates in shape {list(old)}."
        )
    if not index._shape[-1]:  # Each point names all of `x`.
        return reshape(x, shape=(1, *old)), [literal(np.zeros(index._shape[:-1], np.int64))]
    return x, [movement.narrow(index, index.ndim - 1, i) for i in range(index._shape[-1])]


@method
@named_in_errors
@aliases(input="arr", dim="axis")
def take_along_axis(
    arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True, *, out: Tensor | None = None
) -> Tensor:
    """One element per entry of `indices`, which gives its position along `axis`."""
    picks = elements_at("take_along_axis", arr, indices, axis, broadcast)
    return deliver(indexing.gather(arr, *picks), out)


def _gather_elements(input: Tensor, dim: int, index: Tensor, out: Tensor | None = None) -> Tensor:
    return deliver(indexing.gather(input, *elements_at("gather", input, index, dim, False)), out)


@method
@or_with_dim_first(_gather_elements)
def gather(
    x: Tensor,
    index: Tensor,
    axis: IntLike | None = None,
    name: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The slices of `x` at `index` along `axis`. `gather(x, dim, index)` picks single elements."""
    picks = slices_at("gather", x, index, 0 if axis is None else axis)
    return deliver(indexing.gather(x, *picks), out)


def _select_dim_first(
    input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None
) -> Tensor:
    return index_select(input, index, dim, out=out)


@method
@named_in_errors
@or_with_dim_first(_select_dim_first)
@aliases(input="x", dim="axis")
def index_select(
    x: Tensor, index: Tensor, axis: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The slices of `x` at `index` along `axis`."""
    if not as_index("index_select", index).ndim:
        index = flatten(index)
    return deliver(indexing.gather(x, *slices_at("index_select", x, index, axis)), out)


@method
@named_in_errors
def gather_nd(x: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """The elements or slices of `x` whose coordinates the last axis of `index` lists."""
    source, picks = coordinates("gather_nd", x, index)
    return indexing.gather(source, *picks)


@method
@named_in_errors
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """From each row of the matrix `x`, the elements that the same row of `index` names."""
    if tensor_argument("index_sample", x).ndim != 2:
        raise ShapeError(f"index_sample: expected a matrix, but got shape {list(x._shape)}.")
    return indexing.gather(x, *elements_at("index_sample", x, index, 1, True))


@method
@named_in_errors
def take(x: Tensor, index: Tensor, mode: str = "raise", name: str | None = None) -> Tensor:
    """The elements at flat positions. One out of range can `raise`, `wrap` or `clip`."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"take: mode must be 'raise', 'wrap' or 'clip', but got {mode!r}.")
    flat, index = flatten(tensor_argument("take", x)), as_index("take", index)
    if mode == "wrap":
        index = index % larger(flat._shape[0], 1)
    elif mode == "clip":
        index = minimum(maximum(index, like(index, 0)), like(index, flat._shape[0] - 1))
    return indexing.gather(flat, index)


def as_mask(name: str, mask: Tensor) -> Tensor:
    if tensor_argument(name, mask).dtype is not bool_:
        raise DTypeError(f"{name}: the mask must be bool, but is {mask.dtype._label}.")
    return mask


@method
@aliases(input="x")
def masked_select(
    x: Tensor, mask: Tensor, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """A vector of the elements where `mask` is true. The two broadcast together."""
    shapes = tensor_argument("masked_select", x)._shape, as_mask("masked_select", mask)._shape
    shape = common_shape("masked_select", *shapes)
    flat, wanted = (flatten(broadcast(each, shape=shape)) for each in (x, mask))
    return deliver(indexing.gather(flat, *true_positions(wanted)), out)


def _sliced(name: str, x: Tensor, axes: Any, *bounds: Any) -> Tensor:
    lists = [as_ints(name, each) for each in (axes, *bounds)]
    if len(set(map(len, lists))) != 1:
        raise ValueError(f"{name}: each axis needs its own bounds, but got {[*map(list, lists)]}.")
    if not tensor_argument(name, x).ndim and lists[0]:
        raise ShapeError(f"{name}: a 0-d tensor has no axis to slice.")
    region = list(map(span, x._shape))
    axes = [as_axis(name, given, x.ndim) for given in lists[0]]
    for position, (axis, *ends) in enumerate(zip(axes, *lists[1:])):
        if axis in axes[:position]:
            x = movement.select(x, region=tuple(region))
            region = list(map(span, x._shape))
        region[axis] = sliced(x._shape[axis], builtins.slice(*ends))
    return movement.select(x, region=tuple(region))


@method
def slice(input: Tensor, axes: Sequence[int], starts: Axes, ends: Axes) -> Tensor:
    """The view of `start:end` on each of `axes`."""
    return _sliced("slice", input, axes, starts, ends)


@method
def strided_slice(
    x: Tensor, axes: Sequence[int], starts: Axes, ends: Axes, strides: Axes, name: str | None = None
) -> Tensor:
    """The view of `start:end:stride` on each of `axes`."""
    return _sliced("strided_slice", x, axes, starts, ends, strides)


def crop(
    x: Tensor, shape: ShapeLike | None = None, offsets: Axes | None = None, name: str | None = None
) -> Tensor:
    """A copy of the block of `shape` that starts at `offsets`. A size of -1 takes the rest."""
    old = tensor_argument("crop", x)._shape
    starts = (0,) * len(old) if offsets is None else as_ints("crop", offsets)
    sizes = (-1,) * len(old) if shape is None else as_ints("crop", shape)
    ends = [chosen(n == -1, whole, a + n) for a, n, whole in zip(starts, sizes, old)]
    fits = all(0 <= start <= end <= whole for start, end, whole in zip(starts, ends, old))
    if not fits or not len(starts) == len(sizes) == len(old):
        raise ShapeError(f"crop: shape {list(old)} has no block {[*sizes]} at {[*starts]}.")
    return movement.copy(movement.select(x, region=tuple(map(span, starts, ends))))


@method
@named_in_errors
def multiplex(inputs: Sequence[Tensor], index: Tensor, name: str | None = None) -> Tensor:
    """Each row from the input that the same row of `index` names."""
    choices, index = stack(inputs), flatten(as_index("multiplex", index))
    return indexing.gather(choices, index, movement.iota(size=index._shape[0]))


@method
def narrow(input: Tensor, dim: int, start: IntLike, length: int) -> Tensor:
    """The view of `length` positions from `start` along `dim`."""
    old = tensor_argument("narrow", input)._shape
    axis, start, length = (
        as_axis("narrow", dim, len(old)),
        as_int("narrow", start),
        as_int("narrow", length),
    )
    first = start + old[axis] if old and start < 0 else start
    if not old or not 0 <= first <= first + length <= old[axis]:
        raise OutOfRangeError(
            f"narrow: axis {axis} of shape {list(old)} has no {length} positions from {start}."
        )
    return movement.narrow(input, axis, span(first, first + length))


@method
@aliases(input="x", dim="axis")
def repeat_interleave(
    x: Tensor,
    repeats: int | Tensor,
    axis: int | None = None,
    name: str | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each slice along `axis` repeated, by one count or its own. With no axis, `x` is flattened."""
    if not tensor_argument("repeat_interleave", x).ndim or axis is None:
        x = flatten(x)
    axis = as_axis("repeat_interleave", 0 if axis is None else axis, x.ndim)
    counts, size = as_ints("repeat_interleave", repeats), x._shape[axis]
    if (len(counts) != 1 and len(counts) != size) or min(counts, default=0) < 0:
        raise ValueError(
            f"repeat_interleave: axis {axis} of shape {list(x._shape)} needs 1 or {size} counts, "
            f"none negative, but got {len(counts)} with a minimum of {min(counts, default=0)}."
        )
    if len(counts) == 1:
        inner = tuple([counts[0] if i == axis else 1 for i in range(x.ndim)])
        result = repeated(x, (1,) * x.ndim, inner)
    else:
        result = gather(x, literal(np.repeat(np.arange(size), counts)), axis)
    if output_size not in (None, -1, result._shape[axis]):
        raise ValueError(
            f"repeat_interleave: output_size is {output_size}, but the counts give "
            f"{result._shape[axis]}."
        )
    return result


take_along_dim = take_along_axis
synonym("take_along_dim", take_along_axis)
