"""Making, shaping, joining, reducing and multiplying tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import linalg
from .._core.dims import is_open
from .._core.dtypes import as_dtype
from .._core.tensor import Tensor, literal
from .._ops import public as ops
from .table import (
    Effect,
    Ints,
    define,
    define_all,
    dtype_or,
    give,
    implements,
    ints,
    number,
    store_nothing,
    take,
    were_named,
)

_NEUTRAL = {"cumprod": 1, "cumsum": 0, "logcumsumexp": -np.inf}


def _from_values(values: Any, dtype: str) -> Tensor:
    return literal(np.array(values, np.float64 if "float" in dtype else np.int64)).astype(dtype)


def _full(shape: list[int], value: Any, dtype: Any) -> Tensor:
    if as_dtype(dtype)._kind == "int" and not is_open(value):  # Floats lose the largest integers.
        limits = np.iinfo(as_dtype(dtype)._numpy)
        value = min(max(int(value), limits.min), limits.max)
    return ops.full(shape, value, dtype)


def _axes(axis: list[int], reduce_all: bool = False) -> list[int] | None:
    return None if reduce_all else axis or None


def _by_operand(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axis: Ints, *, keepdim: bool, reduce_all: bool = False) -> Tensor:
        return function(x, _axes(ints(axis), reduce_all), keepdim)

    return reduce


def _by_attribute(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, *, axis: list[int], keepdim: bool, reduce_all: bool = False) -> Tensor:
        return function(x, _axes(axis, reduce_all), keepdim)

    return reduce


def _position(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def find(x: Tensor, axis: Tensor, *, keepdims: bool, flatten: bool, dtype: str) -> Tensor:
        return function(x, None if flatten else int(number(axis)), keepdims, dtype)

    return find


def _scan(function: Any, x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    x = x.flip(axis) if reverse else x
    if exclusive:
        last = x.moveaxis(axis, -1)
        first = ops.full([*last.shape[:-1], 1], _NEUTRAL[function.__name__], x.dtype)
        x = ops.concat([first, last], -1)[..., :-1].moveaxis(-1, axis)
    return function(x, axis).flip(axis) if reverse else function(x, axis)


def _extreme(function: Callable[..., Any]) -> Callable[..., tuple[Tensor, ...]]:
    def find(x: Tensor, *, dim: int, keepdim: bool, flatten: bool) -> tuple[Tensor, ...]:
        x, dim = (x.flatten(), 0) if flatten else (x, dim)
        index = function(x, dim, True)
        found = ops.take_along_axis(x, index, dim, False), index
        return found if keepdim else tuple(each.squeeze(dim) for each in found)

    return find


def _middle(function: Callable[..., Any]) -> Callable[..., Any]:
    def find(x: Tensor, *, axis: list[int], keepdim: bool, mode: str) -> Any:
        """Only the lower middle of one axis has positions."""
        found = function(x, axis[0] if len(axis) == 1 else _axes(axis), keepdim, mode)
        return found if isinstance(found, Tensor) else tuple(found)

    return find


for name in ("max", "mean", "min", "prod"):
    define(name, _by_operand(getattr(ops, name)), old=f"reduce_{name}")
define_all(max_with_index=_extreme(ops.argmax), min_with_index=_extreme(ops.argmin))
define_all(median=_middle(ops.median), nanmedian=_middle(ops.nanmedian))
define_all(
    **{n: _by_attribute(getattr(ops, n)) for n in ("all", "amax", "amin", "any", "logsumexp")}
)
define_all(
    arange=lambda start, end, step, *, dtype: ops.arange(
        number(start), number(end), number(step), dtype
    ),
    argmax=_position(ops.argmax),
    argmin=_position(ops.argmin),
    assign_value=lambda *, shape, dtype, values: _from_values(values, dtype).reshape(shape),
    assign_value_=lambda _, *, shape, dtype, values: _from_values(values, dtype).reshape(shape),
    bincount=lambda x, weights, least: ops.bincount(x, weights, ints(least)[0]),
    broadcast_tensors=lambda parts: list(ops.broadcast_tensors(parts)),
    combine=lambda *parts: list(parts),
    concat=lambda parts, axis: ops.concat(parts, int(number(axis))),
    cummax=lambda x, *, axis, dtype: tuple(ops.cummax(x, axis, dtype)),
    cummin=lambda x, *, axis, dtype: tuple(ops.cummin(x, axis, dtype)),
    cumprod=lambda x, *, dim, exclusive, reverse: _scan(ops.cumprod, x, dim, exclusive, reverse),
    diag=lambda x, *, offset, padding_value: ops.diag(x, offset, padding_value),
    diagonal=lambda x, *, offset, axis1, axis2: ops.diagonal(x, offset, axis1, axis2),
    diag_embed=lambda x, *, offset, dim1, dim2: ops.diag_embed(x, offset, dim1, dim2),
    empty=lambda shape, *, dtype: ops.zeros(ints(shape), dtype),
    empty_like=lambda x, *, dtype: ops.zeros(x.shape, dtype_or(dtype, x.dtype)),
    einsum=lambda operands, *, equation: ops.einsum(equation, *operands),
    expand=lambda x, shape: ops.expand(x, ints(shape)),
    expand_as=lambda x, y, *, target_shape: ops.expand(x, target_shape if y is None else y.shape),
    eye=lambda rows, columns, *, dtype: ops.eye(ints(rows)[0], ints(columns)[0], dtype),
    fill=lambda x, value: _full(x.shape, number(value), x.dtype),
    flatten=lambda x, *, start_axis, stop_axis: ops.flatten(x, start_axis, stop_axis),
    flip=lambda x, *, axis: ops.flip(x, axis),
    full=lambda *, shape, value, dtype: _full(shape, value, dtype),
    full_=lambda _, *, shape, value, dtype: _full(shape, value, dtype),
    full_int_array=lambda *, value, dtype: _from_values(value, dtype),
    full_like=lambda x, value, *, dtype: _full(x.shape, number(value), dtype_or(dtype, x.dtype)),
    full_with_tensor=lambda x, shape, *, dtype: x.reshape([]).astype(dtype).expand(ints(shape)),
    histogram=lambda x, weight, *, bins, min, max, density: ops.histogram(
        x, bins, min, max, weight, density
    ),
    kthvalue=lambda x, *, k, axis, keepdim: tuple(ops.kthvalue(x, k, axis, keepdim)),
    logspace=lambda start, stop, count, base, *, dtype: ops.logspace(
        number(start), number(stop), ints(count)[0], number(base), dtype
    ),
    linspace=lambda start, stop, count, *, dtype: ops.linspace(
        number(start), number(stop), ints(count)[0], dtype
    ),
    mean_all=lambda x: ops.mean(x),
    meshgrid=lambda parts: list(ops.meshgrid(*parts)),
    mode=lambda x, *, axis, keepdim: tuple(ops.mode(x, axis, keepdim)),
    nansum=lambda x, *, axis, dtype, keepdim: ops.nansum(
        x, _axes(axis), dtype_or(dtype, None), keepdim
    ),
    pick=lambda parts, *, index: parts[index],
    reshape=lambda x, shape: ops.reshape(x, ints(shape)),
    range_v2=lambda start, end, step, *, dtype: ops.range(
        number(start), number(end), number(step), dtype
    ),
    reverse=lambda x, axis: ops.flip(x, ints(axis)),
    roll=lambda x, shifts, *, axis: ops.roll(x, ints(shifts), None if axis == [] else axis),
    searchsorted=lambda rows, x, *, out_int32, right: ops.searchsorted(rows, x, out_int32, right),
    shape=lambda x: ops.shape(x).astype("int32"),
    shape64=lambda x: ops.shape(x),
    split=lambda x, sections, axis: list(ops.split(x, ints(sections), int(number(axis)))),
    split_with_num=lambda x, axis, *, num: list(ops.split(x, num, int(number(axis)))),
    squared_l2_norm=lambda x: x.square().sum().reshape([1]),
    squeeze=lambda x, axis: ops.squeeze(x, ints(axis) or None),
    stack=lambda parts, *, axis: ops.stack(parts, axis),
    tile=lambda x, times: ops.tile(x, ints(times)),
    transpose=lambda x, *, perm: ops.transpose(x, perm),
    tril=lambda x, *, diagonal: ops.tril(x, diagonal),
    tril_indices=lambda *, rows, cols, offset, dtype: ops.tril_indices(rows, cols, offset, dtype),
    triu_indices=lambda *, row, col, offset, dtype: ops.triu_indices(row, col, offset, dtype),
    triu=lambda x, *, diagonal: ops.triu(x, diagonal),
    unbind=lambda x, *, axis: list(ops.unbind(x, axis)),
    unpack=lambda parts: tuple(parts),
    unsqueeze=lambda x, axis: ops.unsqueeze(x, ints(axis)),
    unstack=lambda x, *, axis, num: list(ops.unstack(x, axis)),
)
were_named(
    all="reduce_all", amax="reduce_amax", amin="reduce_amin", any="reduce_any", arange="range",
    argmax="arg_max", argmin="arg_min", diag="diag_v2", expand="expand_v2",
    expand_as="expand_as_v2", mean_all="mean",
    flatten="flatten_contiguous_range", full="fill_constant", full_like="fill_any_like",
    full_with_tensor="fill_constant", reshape="reshape2", split_with_num="split",
    squeeze="squeeze2", transpose="transpose2", tril="tril_triu", triu="tril_triu",
    unsqueeze="unsqueeze2",
)  # fmt: skip
define(
    "matmul",
    lambda x, y, *, transpose_x, transpose_y: ops.matmul(x, y, transpose_x, transpose_y),
    old="matmul_v2",
    serves="linear mm tensordot",
)


@implements("assert", effect=Effect.ACTS)
def _assert(condition: Tensor, shown: list[Tensor], *, summarize: int) -> tuple[()]:
    if not condition:
        raise ValueError("An assertion of the model does not hold for this input.")
    return ()


@implements("sum", old="reduce_sum", serves="std var")
def _sum(x: Tensor, axis: Ints, *, dtype: str, keepdim: bool) -> Tensor:
    return ops.sum(x, _axes(ints(axis)), dtype=dtype_or(dtype, None), keepdim=keepdim)


@implements("var")
def _variance(
    x: Tensor, *, axis: list[int], keepdim: bool, unbiased: bool, correction: float
) -> Tensor:
    return ops.var(x, _axes(axis), keepdim=keepdim, correction=correction)


@implements("std")
def _deviation(
    x: Tensor, *, axis: list[int], keepdim: bool, unbiased: bool, correction: float
) -> Tensor:
    return _variance(x, axis=axis, keepdim=keepdim, unbiased=unbiased, correction=correction).sqrt()


@implements("frobenius_norm", serves="matrix_norm norm")
def _frobenius_norm(x: Tensor, axis: Ints, *, keep_dim: bool, reduce_all: bool) -> Tensor:
    return linalg.vector_norm(x, 2, _axes(ints(axis), reduce_all), keep_dim)


@implements("cumsum")
def _cumsum(x: Tensor, axis: Tensor, *, flatten: bool, exclusive: bool, reverse: bool) -> Tensor:
    x, along = (x.flatten(), 0) if flatten else (x, int(number(axis)))
    return _scan(ops.cumsum, x, along, exclusive, reverse).astype(x.dtype)


@implements("logcumsumexp")
def _logcumsumexp(x: Tensor, *, axis: int, flatten: bool, exclusive: bool, reverse: bool) -> Tensor:
    x, along = (x.flatten(), 0) if flatten else (x, axis)
    return _scan(ops.logcumsumexp, x, along, exclusive, reverse)


@implements("unique")
def _unique(
    x: Tensor,
    *,
    return_index: bool,
    return_inverse: bool,
    return_counts: bool,
    axis: list[int],
    dtype: str,
    is_sorted: bool = True,
) -> tuple[Tensor, ...]:
    """The results that are not asked for are empty."""
    flags = return_index, return_inverse, return_counts
    found = ops.unique(x, *flags, axis[0] if axis else None, dtype)
    values, *extras = found if any(flags) else [found]
    return values, *(extras.pop(0) if flag else ops.zeros([0], dtype) for flag in flags)


@implements("unique_consecutive")
def _unique_consecutive(
    x: Tensor, *, return_inverse: bool, return_counts: bool, axis: list[int], dtype: str
) -> tuple[Tensor, ...]:
    return tuple(ops.unique_consecutive(x, True, True, axis[0] if axis else None, dtype))


@implements("p_norm", old="p_norm pnorm", serves="norm normalize vector_norm")
def _p_norm(
    x: Tensor, *, porder: float, axis: int, epsilon: float, keepdim: bool, asvector: bool
) -> Tensor:
    return linalg.vector_norm(x, porder, None if asvector else axis, keepdim)


@implements("argsort")
def _argsort(x: Tensor, *, axis: int, descending: bool, stable: bool = False) -> tuple[Tensor, ...]:
    return ops.sort(x, axis, descending), ops.argsort(x, axis, descending)


@implements("topk", old="top_k_v2")
def _topk(x: Tensor, k: Tensor, *, axis: int, largest: bool, sorted: bool) -> tuple[Tensor, ...]:
    return tuple(ops.topk(x, ints(k)[0], axis, largest))


@implements("repeat_interleave")
def _repeat_interleave(x: Tensor, *, repeats: int, axis: int, output_size: int = -1) -> Tensor:
    return ops.repeat_interleave(x, repeats, axis)


@implements("repeat_interleave_with_tensor_index", old="repeat_interleave")
def _repeat_each(x: Tensor, repeats: Tensor, *, axis: int, output_size: int = -1) -> Tensor:
    return ops.repeat_interleave(x, repeats, axis)


@implements("full_batch_size_like", old="fill_constant_batch_size_like")
def _full_batch_size_like(
    x: Tensor,
    *,
    shape: list[int],
    dtype: str,
    value: float,
    input_dim_idx: int,
    output_dim_idx: int,
) -> Tensor:
    sizes = list(shape)
    sizes[output_dim_idx] = x.shape[input_dim_idx]
    return _full(sizes, value, dtype)


define_all(
    Effect.LISTS,
    array_length=lambda items: _from_values([len(items)], "int64"),
    array_read=lambda items, position: items[number(position)],
    assign_array=lambda items: list(items),
    create_array=lambda *, dtype: [],
    slice_array=lambda items, start, end: items[ints(start)[0] : ints(end)[0]],
    slice_array_dense=lambda items, position: items[number(position)],
)
were_named(
    array_length="lod_array_length", array_read="read_from_array", assign_array="assign",
    slice_array="slice", slice_array_dense="slice",
)  # fmt: skip


@implements("array_write_", old="write_to_array", effect=Effect.LISTS | Effect.ACTS)
def _array_write(items: list[Tensor], x: Tensor, position: Tensor) -> list[Tensor]:
    index = number(position)
    if not 0 <= index <= len(items):
        raise IndexError(f"A list of {len(items)} tensors cannot be written at {index}.")
    items[index : index + 1] = [x]
    return items


@implements("array_to_tensor", old="tensor_array_to_tensor", effect=Effect.LISTS)
def _array_to_tensor(items: list[Tensor], *, axis: int, use_stack: bool) -> tuple[Tensor, ...]:
    sizes = [1 if use_stack else item.shape[axis] for item in items]
    return (ops.stack if use_stack else ops.concat)(items, axis), _from_values(sizes, "int32")


_PLACED = """arange assign_value assign_value_ empty empty_like eye full full_ full_batch_size_like
    full_int_array full_like linspace logspace range_v2 tril_indices triu_indices"""
take(**dict.fromkeys(_PLACED.split(), "* place"), split_with_num="x num axis")
give(einsum=3, median=2, nanmedian=2)
store_nothing("array_write_")
