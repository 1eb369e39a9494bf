"""Choosing elements by a condition, finding them, and putting them in order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .._autograd.writes import apply_in_place
from .._core import dtypes
from .._core.dims import smaller, surely
from .._core.dtypes import DTypeLike, bool_, int32, int64
from .._core.errors import ShapeError
from .._core.spans import span
from .._core.tensor import Tensor, constant
from .._core.views import detach
from .._primitives import elementwise, reduction
from .._primitives.checks import ensure_all
from .._primitives.elementwise import astype, like, promoted
from .._primitives.indexing import gather, scatter, take_along
from .._primitives.movement import concat, copy, filled, iota, narrow, reshape, transpose
from .._primitives.ordering import first_positions, in_order
from .arguments import aliases, as_axes, as_int, in_place, method, named_in_errors, tensor_argument
from .bisection import count_before
from .families import Operation, published
from .hints import IntLike, ScalarLike, TensorLike
from .operands import along_axis, as_scalar, flattened, index_dtype, widen
from .results import Indexed, deliver, deliver_pair, reduced, with_rank_of

__all__ = [
    "argmax", "argmin", "argsort", "argwhere", "bucketize", "isin", "kthvalue", "masked_fill",
    "masked_fill_", "msort", "nonzero", "searchsorted", "shard_index", "sort", "topk", "unique",
    "unique_consecutive", "where", "where_",
]  # fmt: skip


@method
@aliases(input="x")
def nonzero(x: Tensor, as_tuple: bool = False, *, out: Tensor | None = None) -> Tensor | Any:
    """The positions of the elements that are not zero: one row each, or one vector per axis."""
    positions = reduction.nonzero(tensor_argument("nonzero", x))
    if not as_tuple:
        return deliver(positions, out)
    if out is not None:
        raise ValueError("nonzero: out cannot hold the result of as_tuple=True.")
    return tuple(copy(narrow(positions, 1, axis)) for axis in range(x.ndim))


@method
def argwhere(input: Tensor) -> Tensor:
    """One row with the position of each element that is not zero."""
    return reduction.nonzero(tensor_argument("argwhere", input))


@method
@aliases(input="x", other="y")
def where(
    condition: Tensor,
    x: TensorLike | None = None,
    y: TensorLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor | Any:
    """`x` where `condition` holds and `y` elsewhere. Without them, the positions where it holds."""
    if x is None and y is None:
        return nonzero(condition, as_tuple=True, out=out)
    if x is None or y is None:
        raise ValueError("where: give both x and y, or neither.")
    x, y = elementwise.as_operand(x), elementwise.as_operand(y)
    if isinstance(x, (int, float, complex)) and not isinstance(y, Tensor):
        x = constant(x, dtypes.promote_scalar(bool_, x))
    if isinstance(x, float) or isinstance(y, float):  # Unlike in arithmetic, it counts as float32.
        x, y = (widen(each) if isinstance(each, Tensor) else each for each in (x, y))
    return deliver(
        elementwise.where(tensor_argument("where", condition), *promoted("where", x, y)), out
    )


@method
def where_(condition: Tensor, x: Tensor, y: TensorLike, name: str | None = None) -> Tensor:
    """`where`, stored in `x`."""

    def choose(x: Tensor, y: Any, condition: Tensor) -> Tensor:
        return where(condition, x, y)

    choose.__name__ = "where"
    return apply_in_place(choose, tensor_argument("where_", x), y, condition)


@method
@named_in_errors
def masked_fill(x: Tensor, mask: Tensor, value: ScalarLike, name: str | None = None) -> Tensor:
    """`x` with `value` where `mask` holds. All three broadcast, and the dtype is that of `x`."""
    dtype = tensor_argument("masked_fill", x).dtype
    if not isinstance(value, Tensor):
        value = as_scalar("masked_fill", value, dtype)
    mask = astype(tensor_argument("masked_fill", mask), bool_)
    return elementwise.where(mask, astype(value, dtype), x)


masked_fill_ = method(in_place(masked_fill))


def _position_of(label: str, find: Operation, extreme: str) -> Operation:
    def function(
        x: Tensor,
        axis: int | None = None,
        keepdim: bool = False,
        dtype: DTypeLike = "int64",
        name: str | None = None,
    ) -> Tensor:
        rows, position = along_axis(label, x, axis)
        found = astype(find(rows, axis=position), index_dtype(label, dtype))
        return reduced(found, x._shape, as_axes(label, axis, x.ndim), keepdim)

    doc = f"The position of the first {extreme} value along `axis`, or in the flattened `x`."
    return published(function, label, doc, input="x", dim="axis")


argmax = _position_of("argmax", reduction.argmax, "largest")
argmin = _position_of("argmin", reduction.argmin, "smallest")


def _order(name: str, x: Tensor, axis: Any, descending: bool) -> tuple[Tensor, Tensor, int]:
    """`x` with at least one axis, the positions that sort it, and the axis."""
    rows, position = along_axis(name, x, -1 if axis is None else axis)
    return rows, reduction.argsort(rows, axis=position, descending=bool(descending)), position


@method
@aliases(input="x", dim="axis")
def argsort(
    x: Tensor,
    axis: int = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The positions that sort `x` along `axis`. It is always stable, and NaN counts as largest."""
    return with_rank_of(x, _order("argsort", x, axis, descending)[1])


@method
def sort(
    x: Tensor,
    axis: int = -1,
    descending: bool = False,
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """The values of `x` in the order of `argsort`."""
    rows, position = along_axis("sort", x, -1 if axis is None else axis)
    return with_rank_of(x, in_order(rows, position, bool(descending)))


@method
def msort(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`sort` along the first axis."""
    return deliver(sort(input, 0), out)


def _rank(name: str, k: Any, x: Tensor, axis: int, least: int) -> int:
    k, size = as_int(name, k), x._shape[axis]
    if not least <= k <= size:
        raise ShapeError(
            f"{name}: k must lie between {least} and {size} for axis {axis} of shape "
            f"{list(x._shape)}, but got {k}."
        )
    return k


@method
@aliases(input="x", dim="axis")
def topk(
    x: Tensor,
    k: IntLike,
    axis: int | None = None,
    largest: bool = True,
    sorted: bool = True,
    name: str | None = None,
    *,
    out: Sequence[Tensor] | None = None,
) -> Indexed:
    """The `k` largest or smallest values along `axis` (the last), in order, and their positions."""
    rows, position = along_axis("topk", x, -1 if axis is None else axis)
    k = _rank("topk", k, rows, position, 0 if x.ndim else 1)
    if surely(k == 1) and largest:
        indices = reduction.argmax(rows, axis=position)
    else:
        indices = first_positions(rows, axis=position, k=k, descending=bool(largest))
    values = take_along(rows, indices, position)
    # The tape keeps `indices`, so the user gets a copy to change.
    return deliver_pair(with_rank_of(x, values), with_rank_of(x, copy(indices)), out)


@method
def kthvalue(
    x: Tensor, k: int, axis: int | None = None, keepdim: bool = False, name: str | None = None
) -> Indexed:
    """The `k`th smallest value along `axis` (the last), counting from 1, and its position."""
    rows, order, position = _order("kthvalue", x, axis, False)
    k = _rank("kthvalue", k, rows, position, 1)
    index = narrow(order, position, span(k - 1, k))
    pair = take_along(rows, index, position), copy(index)
    return Indexed(*(reduced(each, x._shape, (position,), keepdim) for each in pair))


def _row_order(rows: Tensor) -> Tensor:
    """The stable order of a matrix's rows."""
    order = iota(size=rows._shape[0])
    for column in reversed(range(rows._shape[1])):
        keys = gather(narrow(rows, 1, column), order)
        order = gather(order, reduction.argsort(keys, axis=0, descending=False))
    return order


def _runs(
    name: str, x: Tensor, axis: Any, ordered: bool, wanted: Sequence[bool], dtype: DTypeLike
) -> Any:
    """One slice for each run of equal ones, and the `wanted` of: positions, inverse and counts."""
    dtype = index_dtype(name, dtype)
    x, position = along_axis(name, x, axis)
    axes = (position, *(other for other in range(x.ndim) if other != position))
    slices, count = transpose(detach(x), axes=axes), x._shape[position]
    rows = reshape(slices, shape=(count, math.prod(slices._shape[1:])))
    order = _row_order(rows) if ordered else iota(size=count)
    rows = gather(rows, order) if ordered else rows
    changes = elementwise.not_equal(
        narrow(rows, 0, span(smaller(count, 1), count)), narrow(rows, 0, span(count - 1))
    )
    opening = filled((smaller(count, 1), 1), True, bool_)
    is_new = flattened(concat(opening, reduction.reduce_sum(changes, axes=(1,)), axis=0))
    starts = flattened(reduction.nonzero(is_new))
    first = gather(order, starts)
    values = gather(slices, first)
    if position:
        values = copy(transpose(values, axes=tuple(map(axes.index, range(x.ndim)))))
    extras = [first] if wanted[0] else []
    if wanted[1]:
        groups = reduction.cumsum(astype(is_new, int64), axis=0) - 1
        extras.append(scatter(groups, groups, order, add=False))
    if wanted[2]:
        bounds = concat(starts, filled((1,), count, int64), axis=0)
        extras.append(narrow(bounds, 0, span(1, bounds._shape[0])) - starts)
    return (values, *(astype(extra, dtype) for extra in extras)) if extras else values


@method
@aliases(input="x", dim="axis")
def unique(
    x: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    sorted: bool = True,
    name: str | None = None,
) -> Any:
    """The distinct elements of `x`, or its distinct slices along `axis`, in ascending order.

    On request they are followed by where each first occurs, which of them each element of `x` is,
    and how often each occurs.
    """
    wanted = return_index, return_inverse, return_counts
    if axis is None and not (return_index or return_inverse):  # No position is needed.
        values = in_order(flattened(detach(tensor_argument("unique", x))), 0)
        return _runs("unique", values, None, False, wanted, dtype)
    return _runs("unique", x, axis, True, wanted, dtype)


@method
@aliases(input="x", dim="axis")
def unique_consecutive(
    x: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> Any:
    """`unique` that keeps the order, and merges only neighbours."""
    wanted = False, return_inverse, return_counts
    return _runs("unique_consecutive", x, axis, False, wanted, dtype)


@aliases(input="values")
def searchsorted(
    sorted_sequence: Tensor,
    values: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    side: str | None = None,
    out: Tensor | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in its sorted row: before its equals, or after them if `right`."""
    if side not in (None, "left", "right") or (side == "left" and right):
        raise ValueError(f"searchsorted: side={side!r} does not go with right={right}.")
    rows = tensor_argument("searchsorted", sorted_sequence)
    shape = tensor_argument("searchsorted", values)._shape
    if rows.ndim != 1 and (not rows.ndim or rows._shape[:-1] != shape[:-1]):
        raise ShapeError(
            "searchsorted: expected one sorted vector, or one for each row of values, but got the "
            f"shapes {list(rows._shape)} and {list(shape)}."
        )
    if sorter is not None:
        rows = take_along(rows, sorter, rows.ndim - 1)
    if rows.dtype is not values.dtype:
        common = int64 if rows.dtype._kind == values.dtype._kind == "int" else dtypes.float64
        rows, values = astype(rows, common), astype(values, common)
    positions = count_before(detach(rows), values, inclusive=right or side == "right")
    return deliver(astype(positions, int32 if out_int32 else int64), out)


@method
@aliases(input="x", boundaries="sorted_sequence")
def bucketize(
    x: Tensor,
    sorted_sequence: Tensor,
    out_int32: bool = False,
    right: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`searchsorted`, with the values first."""
    return searchsorted(sorted_sequence, x, out_int32, right, out=out)


@method
@aliases(elements="x", test_elements="test_x")
def isin(
    x: Tensor,
    test_x: Tensor,
    assume_unique: bool = False,
    invert: bool = False,
    name: str | None = None,
) -> Tensor:
    """Whether each element of `x` is among those of `test_x`, or with `invert` is not."""
    x, known = (detach(each) for each in promoted("isin", x, test_x))
    if 0 in known._shape:
        return filled(x._shape, invert, bool_)
    known = sort(flattened(known))
    place = count_before(narrow(known, 0, span(known._shape[0] - 1)), x, inclusive=False)
    return (elementwise.not_equal if invert else elementwise.equal)(gather(known, place), x)


@method
def shard_index(
    input: Tensor, index_num: int, nshards: int, shard_id: int, ignore_value: int = -1
) -> Tensor:
    """Each index counted from the start of shard `shard_id`, or `ignore_value` outside it."""
    index_dtype("shard_index", tensor_argument("shard_index", input).dtype)
    if not 0 <= shard_id < nshards:
        raise ValueError(f"shard_index: there is no shard {shard_id} among {nshards}.")
    message = f"shard_index: each index must lie between 0 and {index_num - 1}."
    ensure_all((input >= 0) & (input < index_num), message)
    size = -(-index_num // nshards)
    return where(
        elementwise.equal(input // size, like(input, shard_id)), input % size, ignore_value
    )
