"""Writing to the elements that indices or masks name. Of two writes to one place, the last wins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._autograd.writes import modify
from .._core.dims import negated, smaller, surely
from .._core.dtypes import INTEGRAL, int64
from .._core.errors import DTypeError, ShapeError
from .._core.shapes import broadcasts_to, describe
from .._core.spans import span
from .._core.tensor import Tensor
from .._primitives import indexing
from .._primitives.elementwise import astype, like
from .._primitives.folding import UFUNCS, fold
from .._primitives.movement import broadcast, copy, filled, narrow, reshape, select
from .arguments import aliases, as_axis, as_ints, in_place, method, named_in_errors, tensor_argument
from .gathering import as_mask, coordinates, elements_at, or_with_dim_first, slices_at
from .hints import ScalarLike, ShapeLike, TensorLike
from .indexing import as_value, selected_shape, set_item, true_positions
from .operands import widen
from .reshaping import flatten
from .results import deliver

__all__ = [
    "index_add",
    "index_add_",
    "index_fill",
    "index_fill_",
    "index_put",
    "index_put_",
    "masked_scatter",
    "masked_scatter_",
    "put_along_axis",
    "scatter",
    "scatter_",
    "scatter_add",
    "scatter_add_",
    "scatter_nd",
    "scatter_nd_add",
    "scatter_reduce",
]


def _check_updates(name: str, x: Tensor, picks: Sequence[Tensor], updates: Tensor) -> None:
    shape = selected_shape(x, picks)
    if tensor_argument(name, updates)._spec != (shape, x.dtype):
        error = ShapeError if updates._shape != shape else DTypeError
        raise error(
            f"{name}: the index selects {x.dtype._label} {list(shape)}, but the values are "
            f"{describe(updates._spec)}."
        )


def _summed(x: Tensor, values: Tensor, picks: Sequence[Tensor], include_self: bool) -> Tensor:
    if not include_self:
        x = indexing.scatter(x, like(x, 0), *picks, add=False)
        if x.stop_gradient and values.stop_gradient:  # The copy is ours, so one is enough.
            return modify(indexing.scatter, x, values, *picks, add=True)
    return indexing.scatter(x, values, *picks, add=True)


@method
@named_in_errors
def put_along_axis(
    arr: Tensor,
    indices: Tensor,
    values: TensorLike,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
    broadcast: bool = True,
) -> Tensor:
    """`arr` with `values` at the elements that `take_along_axis` would read.

    `reduce` is assign, add, mul, mean, amax or amin; `include_self` lets the old value take part.
    """
    picks = elements_at("put_along_axis", arr, indices, axis, broadcast)
    values, shape = as_value("put_along_axis", values, arr), selected_shape(arr, picks)
    if not broadcast and values.ndim == len(shape):  # Then what lies beyond the index is unused.
        values = select(values, region=tuple(map(span, map(smaller, values._shape, shape))))
    if surely(negated(broadcasts_to(values._shape, shape))):
        raise ShapeError(
            f"put_along_axis: values of shape {list(values._shape)} do not fit {list(shape)}."
        )
    if reduce == "assign":
        return indexing.scatter(arr, values, *picks, add=False)
    if (how := "mul" if reduce == "multiply" else reduce) in UFUNCS:
        axis = as_axis("put_along_axis", axis, arr.ndim)
        return fold(arr, values, *picks, how=how, axis=axis, include_self=bool(include_self))
    if reduce not in ("add", "mean"):
        raise ValueError(
            f"put_along_axis: reduce must be assign, add, mul, mean, amax or amin, not {reduce!r}."
        )
    if reduce == "add":
        return _summed(arr, values, picks, include_self)
    total = _summed(widen(arr), widen(values), picks, include_self)
    ones = filled(arr._shape, 1, int64)
    counts = astype(_summed(ones, like(ones, 1), picks, include_self), total.dtype)
    return total // counts if arr.dtype._kind in INTEGRAL else astype(total / counts, arr.dtype)


def _scatter_elements(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Any = None,
    reduce: str | None = None,
    out: Tensor | None = None,
    *,
    value: Any = None,
) -> Tensor:
    if (src is None) == (value is None):
        raise TypeError("scatter: give either src or value.")
    values = value if src is None else src
    return deliver(put_along_axis(input, index, values, dim, reduce or "assign", True, False), out)


@method
@named_in_errors
@or_with_dim_first(_scatter_elements)
def scatter(
    x: Tensor,
    index: Tensor,
    updates: Tensor,
    overwrite: bool = True,
    name: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`x` with the rows at `index` replaced, or without `overwrite` by the sum of their updates.

    `scatter(x, dim, index, src)` writes single elements.
    """
    (rows,) = picks = slices_at("scatter", x, index, 0)
    if rows.ndim and tensor_argument("scatter", updates).ndim:
        given, count = updates._shape[0], rows._shape[0]
        if not surely(given == count) and given >= count:
            updates = narrow(updates, 0, span(count))
    _check_updates("scatter", x, picks, updates)
    if overwrite:
        return deliver(indexing.scatter(x, updates, rows, add=False), out)
    return deliver(_summed(x, updates, picks, False), out)


@method
@named_in_errors
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`input` with each element of `src` added at its `index` along `dim`."""
    return put_along_axis(input, index, src, dim, "add", True, False)


@method
@named_in_errors
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`input` combined with the elements of `src` at their `index` along `dim`."""
    if reduce not in ("sum", "prod", "mean", "amax", "amin"):
        raise ValueError(f"scatter_reduce: expected sum, prod, mean, amax or amin, not {reduce!r}.")
    how = {"sum": "add", "prod": "mul"}.get(reduce, reduce)
    return put_along_axis(input, index, src, dim, how, include_self, False)


@method
@named_in_errors
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor, name: str | None = None) -> Tensor:
    """`x` with `updates` added at the coordinates that the last axis of `index` lists."""
    target, picks = coordinates("scatter_nd_add", x, index)
    _check_updates("scatter_nd_add", target, picks, updates)
    result = indexing.scatter(target, updates, *picks, add=True)
    return result if target is x else reshape(result, shape=x._shape)


@method
@named_in_errors
def scatter_nd(index: Tensor, updates: Tensor, shape: ShapeLike, name: str | None = None) -> Tensor:
    """`scatter_nd_add` into zeros of `shape`."""
    zero = like(tensor_argument("scatter_nd", updates), 0)
    return scatter_nd_add(broadcast(zero, shape=as_ints("scatter_nd", shape)), index, updates)


def _add_dim_first(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    alpha: float = 1,
    *,
    out: Tensor | None = None,
) -> Tensor:
    return index_add(input, index, dim, source, alpha, out=out)


@method
@named_in_errors
@or_with_dim_first(_add_dim_first)
def index_add(
    x: Tensor,
    index: Tensor,
    axis: int,
    value: Tensor,
    alpha: float = 1,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`x` with the slices of `alpha * value` added to those at `index` along `axis`."""
    picks = slices_at("index_add", x, index, axis)
    _check_updates("index_add", x, picks, value)
    if alpha != 1:
        value = astype(value * alpha, x.dtype)
    return deliver(indexing.scatter(x, value, *picks, add=True), out)


@method
@named_in_errors
def index_fill(
    x: Tensor, index: Tensor, axis: int, value: ScalarLike, name: str | None = None
) -> Tensor:
    """`x` with the slices at `index` along `axis` set to one value."""
    picks, value = slices_at("index_fill", x, index, axis), as_value("index_fill", value, x)
    if value.ndim:
        raise ShapeError(
            f"index_fill: the value must be a scalar, but has shape {[*value._shape]}."
        )
    return indexing.scatter(x, value, *picks, add=False)


@method
@named_in_errors
@aliases(input="x", values="value")
def index_put_(
    x: Tensor,
    indices: Sequence[Tensor],
    value: Tensor,
    accumulate: bool = False,
    name: str | None = None,
) -> Tensor:
    """`x[indices] = value`, or with `accumulate` a sum in which repeats count."""
    if not isinstance(indices, (list, tuple)):
        raise TypeError(
            f"index_put: expected a tuple of indices, but got {type(indices).__name__}."
        )
    set_item(tensor_argument("index_put", x), tuple(indices), value, accumulate)
    return x


@method
@named_in_errors
@aliases(input="x", values="value")
def index_put(
    x: Tensor,
    indices: Sequence[Tensor],
    value: Tensor,
    accumulate: bool = False,
    name: str | None = None,
) -> Tensor:
    """`index_put_` on a copy of `x`."""
    return index_put_(copy(tensor_argument("index_put", x)), indices, value, accumulate)


@method
@named_in_errors
def masked_scatter(x: Tensor, mask: Tensor, value: Tensor, name: str | None = None) -> Tensor:
    """`x` with the places where `mask` is true taken, in order, by the elements of `value`."""
    shape = tensor_argument("masked_scatter", x)._shape
    if not broadcasts_to(as_mask("masked_scatter", mask)._shape, shape):
        raise ShapeError(
            f"masked_scatter: a mask of shape {list(mask._shape)} does not fit {list(shape)}."
        )
    (places,) = true_positions(flatten(broadcast(mask, shape=shape)))
    source = flatten(tensor_argument("masked_scatter", value))
    (given,), (count,) = source._shape, places._shape
    if given < count:
        raise ShapeError(f"masked_scatter: got {given} values for {count} places.")
    result = indexing.scatter(flatten(x), narrow(source, 0, span(count)), places, add=False)
    return reshape(result, shape=shape)


scatter_ = method(in_place(scatter))
scatter_add_ = method(in_place(scatter_add))
index_add_ = method(in_place(index_add))
index_fill_ = method(in_place(index_fill))
masked_scatter_ = method(in_place(masked_scatter))
put_along_axis_ = method(in_place(put_along_axis))
