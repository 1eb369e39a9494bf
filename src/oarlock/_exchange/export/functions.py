"""Rules for functions of tensors."""

from __future__ import annotations

import math
from typing import Any

from ... import linalg
from ..._core.dims import is_open, surely
from ..._core.dtypes import bool_, float32, float64, int32, int64
from ..._core.shapes import Spec
from ..._core.tensor import Tensor
from ..._ops import public as ops
from ..._ops.arguments import as_axes, as_axis, as_ints
from ..._ops.operands import index_dtype
from ..._ops.results import Indexed
from .builder import OPEN, Builder, Value, dtype_attribute, int64s
from .errors import NoCounterpart
from .primitives import expanded
from .rules import rule

_WIDE = (float32, float64)


@rule(
    ops.index_select,
    ops.gather,
    when=lambda index, axis, out, **_: (
        index.ndim == 1 and out is None and not isinstance(axis, Tensor)
    ),
)
def _index_select(b: Builder, x: Value, index: Value, axis: Any, **_: Any) -> Value:
    return b.op("gather", x, index, b.setting(axis or 0, int32))


@rule(
    ops.mean,
    when=lambda x, dtype=None, out=None, **_: (
        x.dtype._kind == "float" and x.ndim and not (dtype or out)
    ),
)
def _mean(b: Builder, x: Value, axis: Any, keepdim: bool, **_: Any) -> Value:
    if isinstance(axis, Value):
        return b.op("mean", x, axis, keepdim=bool(keepdim))
    axes = () if axis is None else as_ints("mean", axis)
    return b.op("mean", x, b.ints(axes or range(x.ndim)), keepdim=bool(keepdim))


@rule(ops.topk, when=lambda x, out=None, **_: x.ndim and out is None)
def _topk(b: Builder, x: Value, k: Any, axis: int | None, largest: bool, **_: Any) -> Any:
    count, along = b.setting(k, int32), -1 if axis is None else axis
    return Indexed(*b.op("topk", x, count, axis=along, largest=bool(largest), sorted=True))


@rule(
    ops.logsumexp, when=lambda x, out=None, **_: x.dtype in _WIDE and 0 < x.ndim < 5 and out is None
)
def _logsumexp(b: Builder, x: Value, axis: Any, keepdim: bool, **_: Any) -> Value:
    axes = as_axes("logsumexp", _known(axis), x.ndim)
    return b.op("logsumexp", x, axis=axes, keepdim=bool(keepdim), reduce_all=len(axes) == x.ndim)


def _known(setting: Any) -> Any:
    if type(setting) is not Value:
        return setting
    if setting.constant is None:
        raise NoCounterpart("a setting of it is a tensor")
    return setting.constant.tolist()


def _needs_no_broadcast(arr: Tensor, indices: Tensor, axis: int, out: Any, **_: Any) -> bool:
    pairs = enumerate(zip(arr._shape, indices._shape))
    fits = all(i in (axis, axis + arr.ndim) or surely(m == n) for i, (m, n) in pairs)
    return fits and type(axis) is int and out is None and arr.dtype in (*_WIDE, int32, int64)


@rule(ops.take_along_axis, when=_needs_no_broadcast)
def _take_along_axis(b: Builder, arr: Value, indices: Value, axis: int, **_: Any) -> Value:
    spec = Spec(indices.shape, arr.dtype)
    return b.op("take_along_axis", arr, b.cast(indices, int64), gives=spec, axis=axis % arr.ndim)


def _has_many_counts(repeats: Any, **_: Any) -> bool:
    return isinstance(repeats, Tensor) and repeats.ndim == 1 and not surely(repeats._shape[0] == 1)


@rule(ops.repeat_interleave, when=_has_many_counts)
def _repeat_interleave(b: Builder, x: Value, repeats: Value, axis: Any, **_: Any) -> Value:
    x, axis = _along(b, "repeat_interleave", x, axis)
    counts = expanded(b, b.cast(repeats, int64), [x.shape[axis]])
    return b.op(
        *("repeat_interleave_with_tensor_index", x, counts),
        gives=Spec((*x.shape[:axis], OPEN, *x.shape[axis + 1 :]), x.dtype),
        axis=axis,
        output_size=int64s([-1])[0],
    )


def _along(b: Builder, name: str, x: Value, axis: Any) -> tuple[Value, int]:
    if axis is None or not x.ndim:
        return b.reshape(x, [math.prod(x.shape)]), 0
    return x, as_axis(name, _known(axis), x.ndim)


@rule(ops.unique, when=lambda x, **_: x.dtype in (*_WIDE, int32, int64))
def _unique(b: Builder, x: Value, axis: Any, dtype: Any, **given: Any) -> Any:
    (x, along), kind = _along(b, "unique", x, axis), index_dtype("unique", dtype)
    flags = {key: bool(given[key]) for key in ("return_index", "return_inverse", "return_counts")}
    spec = Spec((*x.shape[:along], OPEN, *x.shape[along + 1 :]), x.dtype)
    values, *extras = b.op(
        *("unique", x),
        gives=(spec, *[Spec((OPEN,), kind)] * 3),
        **flags,
        axis=[along] * (x.ndim > 1),
        dtype=dtype_attribute(kind),
        is_sorted=True,
    )
    wanted = [each for each, is_wanted in zip(extras, flags.values()) if is_wanted]
    return (values, *wanted) if wanted else values


def _is_plain_search(sorted_sequence: Tensor, out: Any, sorter: Any = None, **_: Any) -> bool:
    return out is sorter is None and sorted_sequence.dtype in (*_WIDE, int32, int64)


@rule(ops.searchsorted, ops.bucketize, when=_is_plain_search)
def _searchsorted(b: Builder, sorted_sequence: Value, out_int32: bool, **given: Any) -> Value:
    rows, values = sorted_sequence, given.get("values") or given["x"]
    if rows.dtype is not values.dtype:
        common = int64 if rows.dtype._kind == values.dtype._kind == "int" else float64
        rows, values = b.cast(rows, common), b.cast(values, common)
    return b.op(
        *("searchsorted", rows, values),
        gives=Spec(values.shape, int32 if out_int32 else int64),
        out_int32=bool(out_int32),
        right=bool(given["right"]) or given.get("side") == "right",
    )


@rule(ops.isin, when=lambda x, test_x, **_: x.dtype is test_x.dtype and is_open(test_x._shape))
def _isin(b: Builder, x: Value, test_x: Value, invert: bool, **_: Any) -> Value:
    column, (row, _axis) = b.op("unsqueeze", x, b.ints([x.ndim])), _along(b, "isin", test_x, None)
    found = b.op("any", b.op("equal", column, row), axis=int64s([x.ndim]), keepdim=False)
    return b.op("logical_not", found) if invert else found


@rule(ops.equal_all, when=lambda x, y, **_: x.dtype is y.dtype in (*_WIDE, int32, int64, bool_))
def _equal_all(b: Builder, x: Value, y: Value, **_: Any) -> Value:
    return b.op("equal_all", x, y, gives=Spec((), bool_))


@rule(linalg.inv, when=lambda out, **_: out is None)
def _inverse(b: Builder, x: Value, **_: Any) -> Value:
    return b.op("inverse", x, gives=x.spec)


@rule(ops.multinomial, when=lambda x, out, **_: x.dtype in _WIDE and out is None)
def _multinomial(b: Builder, x: Value, num_samples: Any, replacement: bool, **_: Any) -> Value:
    count, spec = b.setting(num_samples, int32), Spec((*x.shape[:-1], num_samples), int64)
    return b.op("multinomial", x, count, gives=spec, replacement=bool(replacement))
