"""Primitives that rearrange elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.dims import larger, surely
from .._core.dtypes import ANY, BY_NUMPY, DType, int64
from .._core.layouts import Layout
from .._core.primitive import Primitive
from .._core.shapes import (
    Shape,
    Spec,
    are_sizes,
    broadcasts_to,
    common_dtype,
    require,
    require_axes,
)
from .._core.spans import RANGES, Span, as_range, length, sliced, span
from .._core.tensor import Tensor, constant
from .._core.views import ViewPrimitive, copy, reshape
from .elementwise import equal, keep

__all__ = ["copy", "reshape"]

# For each leading axis, one position (the axis goes) or a range of them. None is negative.
Region: TypeAlias = "tuple[int | range, ...]"


class Patch(NamedTuple):
    """A gradient that is zero outside `region`. The backward pass lays all of them out at once."""

    values: Tensor
    region: Region


def as_slices(region: Sequence[Any]) -> tuple[Any, ...]:
    index: list[Any] = []
    for part in region:
        if type(part) is Span:
            part = as_range(part)
        if not isinstance(part, range):
            index.append(part)
        elif part:
            index.append(slice(part.start, part.stop if part.stop >= 0 else None, part.step))
        else:
            index.append(slice(0))
    return (*index, ...)


def _region_shape(shape: Shape, region: Any) -> Shape:
    require(len(region) <= len(shape), f"the input needs {len(region)} axes")
    for part, size in zip(region, shape):
        is_range = type(part) in RANGES
        first, count, step = (part.start, length(part), part.step) if is_range else (part, 1, 0)
        inside = are_sizes(
            n for end in (first, first + (count - 1) * step) for n in (end, size - 1 - end)
        )
        require((count == 0) | inside, f"{part} must lie within {size} elements")
    return (*(length(part) for part in region if type(part) in RANGES), *shape[len(region) :])


def _restride_region(x: Layout, *, region: Any) -> tuple[Shape, int]:
    pairs = list(zip(region, x.strides))
    kept = (part.step * stride for part, stride in pairs if type(part) in RANGES)
    shift = sum((part.start if type(part) in RANGES else part) * stride for part, stride in pairs)
    return (*kept, *x.strides[len(region) :]), shift


def _restride_broadcast(x: Layout, *, shape: Shape) -> tuple[Shape, int]:
    own = (0 if size == 1 else stride for size, stride in zip(x.shape, x.strides))
    return (*[0] * (len(shape) - len(x.shape)), *own), 0


def _infer_transpose(x: Spec, *, axes: Shape) -> Spec:
    require(sorted(axes) == [*range(len(x.shape))], f"{list(axes)} must be an order of the axes")
    return Spec(tuple(x.shape[axis] for axis in axes), x.dtype)


def _infer_broadcast(x: Spec, *, shape: Shape) -> Spec:
    fits = are_sizes(shape) & broadcasts_to(x.shape, shape)
    require(fits, f"the input must broadcast to {list(shape)}")
    return Spec(shape, x.dtype)


def _look_broadcast(x: np.ndarray, *, shape: Shape) -> np.ndarray:
    try:
        if not x.ndim and x.dtype.kind == "f" and x.itemsize > 2 and min(shape, default=0) > 0:
            view = np.ndarray(shape, x.dtype, x, 0, (0,) * len(shape))  # Several times as fast.
            view.flags.writeable = False
            return view
        return np.broadcast_to(x, shape)
    except (ValueError, OverflowError):
        broadcast.check([Spec(x.shape, BY_NUMPY[x.dtype])], {"shape": shape})
        raise MemoryError(f"Cannot allocate a tensor of shape {list(shape)}.") from None


def _infer_diagonal(x: Spec) -> Spec:
    require(len(x.shape) >= 2 and x.shape[-1] == x.shape[-2], "the last two axes must be square")
    return Spec(x.shape[:-1], x.dtype)


def _diagonal_vjp(g: Tensor) -> Tensor:
    positions = iota(size=g._shape[-1])
    on_diagonal = equal(reshape(positions, shape=(g._shape[-1], 1)), positions)
    return keep(on_diagonal, reshape(g, shape=(*g._shape, 1)))


def _infer_embed(*parts: Spec, shape: Shape, regions: tuple[Region, ...]) -> Spec:
    require((len(parts) == len(regions)) & are_sizes(shape), "each part needs a region")
    for part, region in zip(parts, regions):
        require(part.shape == _region_shape(shape, region), "each part must fill its region")
    return Spec(shape, common_dtype(ANY, *parts))


def _embed(*parts: np.ndarray, shape: Shape, regions: tuple[Region, ...]) -> np.ndarray:
    result = np.zeros(shape, parts[0].dtype)
    for part, region in zip(parts, regions):
        result[as_slices(region)] += part
    return result


def _infer_concat(*parts: Spec, axis: int) -> Spec:
    first = parts[0].shape
    require_axes([axis], len(first))
    for part in parts:
        others = [size for i, size in enumerate(part.shape) if i != axis]
        matches = len(part.shape) == len(first) and others == [*first[:axis], *first[axis + 1 :]]
        require(matches, f"the shapes must be equal on every axis but {axis}")
    total = sum(part.shape[axis] for part in parts)
    return Spec((*first[:axis], total, *first[axis + 1 :]), common_dtype(ANY, *parts))


def _concat_vjp(g: Tensor, shapes: Sequence[Shape], needs: Sequence[bool], axis: int) -> list[Any]:
    bounds = itertools.pairwise(itertools.accumulate((s[axis] for s in shapes), initial=0))
    return [narrow(g, axis, span(*ends)) if need else None for ends, need in zip(bounds, needs)]


transpose: ViewPrimitive = ViewPrimitive(
    "transpose",
    infer=_infer_transpose,
    look=lambda x, *, axes: x.transpose(axes),
    restride=lambda x, *, axes: ([x.strides[axis] for axis in axes], 0),
    vjp=[lambda g, axes: transpose(g, axes=tuple(map(axes.index, range(len(axes)))))],
)
select = ViewPrimitive(
    "slice",
    infer=lambda x, *, region: Spec(_region_shape(x.shape, region), x.dtype),
    look=lambda x, *, region: x[as_slices(region)],
    restride=_restride_region,
    vjp=[lambda g, region: Patch(g, region)],
)
broadcast: ViewPrimitive = ViewPrimitive(  # Read-only, so the API copies it for users.
    "broadcast",
    infer=_infer_broadcast,
    look=_look_broadcast,
    restride=_restride_broadcast,
    vjp=[lambda g: g],
)
diagonal = ViewPrimitive(  # Of the last two axes.
    "diagonal",
    infer=_infer_diagonal,
    look=lambda x: np.einsum("...ii->...i", x),
    restride=lambda x: ((*x.strides[:-2], sum(x.strides[-2:])), 0),
    vjp=[_diagonal_vjp],
)
embed = Primitive(  # Zeros, with each part added into its region.
    "embed",
    infer=_infer_embed,
    reference=_embed,
    vjp=lambda g, regions: [select(g, region=region) for region in regions],
)
concat = Primitive(
    "concat",
    infer=_infer_concat,
    reference=lambda *parts, axis: np.concatenate(parts, axis),
    vjp=_concat_vjp,
    moves_only=True,
)
iota = Primitive(
    "iota",
    infer=lambda *, size: Spec((larger(size, 0),), int64),
    reference=lambda *, size: np.arange(size, dtype=np.int64),
)


def narrow(x: Tensor, axis: int, part: int | range) -> Tensor:
    """The view of `x` at one position, or a range of them, along `axis`."""
    return select(x, region=(*map(span, x._shape[:axis]), part))


def filled(shape: Shape, value: complex, dtype: DType) -> Tensor:
    """A new tensor in which every element is `value`."""
    return copy(broadcast(constant(value, dtype), shape=shape))


def rows_and_columns(rows: int, columns: int, offset: int = 0) -> tuple[Tensor, Tensor]:
    """Positions that broadcast to a matrix, and are equal on the diagonal `offset`."""
    row = reshape(iota(size=rows), shape=(rows, 1))
    return row if surely(offset == 0) else row + offset, iota(size=columns)


def between(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    """The view of `x` that `[start:stop]` gives along `axis`."""
    return narrow(x, axis, sliced(x._shape[axis], slice(start, stop)))
