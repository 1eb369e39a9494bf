"""Reading and replacing parts of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._core.tensor import Tensor
from .._ops import public as ops
from .._ops.inserting import fill_diagonal_, fill_diagonal_tensor
from .table import Ints, define_all, implements, ints, number, take


def _part(x: Tensor, axes: list[int], dropped: list[int], *bounds: Sequence[int]) -> Tensor:
    """Along a `dropped` axis, the start is an index."""
    index: list[Any] = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, *bounds, strict=True):
        index[axis] = start if axis in dropped else slice(start, end, step)
    return x[tuple(index)]


@implements("slice")
def _slice(
    x: Tensor, starts: Ints, ends: Ints, *, axes: list[int], decrease_axis: list[int]
) -> Tensor:
    return _part(x, axes, decrease_axis, ints(starts), ints(ends), [1] * len(axes))


@implements("strided_slice")
def _strided_slice(
    x: Tensor, starts: Ints, ends: Ints, strides: Ints, *, axes: list[int]
) -> Tensor:
    return _part(x, axes, [], ints(starts), ints(ends), ints(strides))


@implements("set_value_with_tensor", old="set_value")
def _set_value_with_tensor(
    x: Tensor,
    value: Tensor,
    starts: Ints,
    ends: Ints,
    steps: Ints,
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
) -> Tensor:
    result = x.clone()
    part = _part(result, axes, decrease_axes, ints(starts), ints(ends), ints(steps))
    (part.unsqueeze(none_axes) if none_axes else part)[...] = value
    return result


@implements("set_value")
def _set_value(
    x: Tensor,
    starts: Ints,
    ends: Ints,
    steps: Ints,
    *,
    axes: list[int],
    decrease_axes: list[int],
    none_axes: list[int],
    shape: list[int],
    values: list[Any],
) -> Tensor:
    value = ops.to_tensor(values, x.dtype).reshape(shape if len(values) > 1 else [])
    return _set_value_with_tensor(
        x, value, starts, ends, steps, axes=axes, decrease_axes=decrease_axes, none_axes=none_axes
    )


@implements("put_along_axis")
def _put_along_axis(
    x: Tensor, index: Tensor, values: Tensor, *, axis: int, reduce: str, include_self: bool
) -> Tensor:
    return ops.put_along_axis(x, index, values, axis, reduce, include_self, False)


@implements("fill_diagonal")
def _fill_diagonal(x: Tensor, *, value: float, offset: int, wrap: bool) -> Tensor:
    return fill_diagonal_(x.clone(), value, offset, wrap)


define_all(
    crop=lambda x, shape, offsets: ops.crop(x, ints(shape), ints(offsets)),
    fill_diagonal_tensor=lambda x, y, *, offset, dim1, dim2: fill_diagonal_tensor(
        x, y, offset, dim1, dim2
    ),
    index_add=lambda x, index, values, *, axis: ops.index_add(x, index, axis, values),
    multiplex=lambda parts, index: ops.multiplex(parts, index),
    shard_index=lambda x, *, index_num, nshards, shard_id, ignore_value: ops.shard_index(
        x, index_num, nshards, shard_id, ignore_value
    ),
    gather=lambda x, index, axis: ops.gather(x, index, int(number(axis))),
    index_put=lambda x, index, value, *, accumulate: ops.index_put(x, index, value, accumulate),
    index_select=lambda x, index, *, axis: ops.index_select(x, index, axis),
    scatter=lambda x, index, rows, *, overwrite: ops.scatter(x, index, rows, overwrite),
    scatter_nd_add=lambda x, index, values: ops.scatter_nd_add(x, index, values),
    take_along_axis=lambda x, index, *, axis: ops.take_along_axis(x, index, axis, False),
)
take(
    slice="x axes starts ends infer_flags decrease_axis",
    strided_slice="x axes starts ends strides",
)
