"""Addressing a tensor's memory by strides and offsets, as though it were stored row-major."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._core.errors import OutOfRangeError, ShapeError
from .._core.primitives.indexing import gather
from .._core.primitives.movement import concat, filled, narrow, reshape
from .._core.shapes import Shape, dense_strides
from .._core.tensor import Tensor, literal
from .._core.views import detach, logical_strides, steps_between
from .arguments import as_int, as_ints, method, tensor_argument
from .attributes import is_contiguous, rebind
from .operands import as_shape, flattened
from .reshaping import rebinding

__all__ = ["as_strided"]


def _start(x: Tensor) -> int:
    """How many elements of its memory come before the first of `x`."""
    if x._view is None or 0 in x._shape:
        return 0
    whole = x._view.family.data.shape
    part = outline = np.lib.stride_tricks.as_strided(
        np.empty(1, np.uint8), whole, dense_strides(whole)
    )
    for step in steps_between(None, x._view.step):
        part = step.primitive.look(part, **step.params)
    return part.ctypes.data - outline.ctypes.data


def _addresses(shape: Shape, strides: Shape, start: int) -> np.ndarray:
    steps = (np.arange(size) * stride for size, stride in zip(shape, strides))
    return np.asarray(sum(np.ix_(*steps), start))


def _strided(name: str, x: Tensor, shape: Shape, strides: Shape, offset: int) -> Tensor:
    """A view if the elements are one run of `x`, and otherwise a copy."""
    first, excess = divmod(as_int(name, offset), tensor_argument(name, x).dtype.itemsize)
    if excess or len(shape) != len(strides):
        raise ShapeError(
            f"{name}: expected a stride for each axis and an offset of whole elements, but got "
            f"shape {list(shape)}, strides {list(strides)} and {offset} bytes."
        )
    flat, start, count = flattened(x), _start(x), math.prod(shape)
    if strides == dense_strides(shape) and is_contiguous(x):
        run = range(len(flat))[first - start :][:count]
        if first >= start and len(run) == count:
            return reshape(narrow(flat, 0, run), shape=shape)
    wanted, own = _addresses(shape, strides, first), _addresses(x._shape, logical_strides(x), start)
    if not np.isin(wanted, own).all():
        raise OutOfRangeError(
            f"{name}: shape {list(shape)} with strides {list(strides)} from byte {offset} reaches "
            f"outside the tensor of shape {list(x._shape)} at byte {start * x.dtype.itemsize}."
        )
    order = np.argsort(own, None)
    return gather(
        flat, literal(np.asarray(order[np.searchsorted(own.ravel(), wanted, sorter=order)]))
    )


@method
def as_strided(
    x: Tensor, shape: Sequence[int], stride: Sequence[int], offset: int = 0, name: str | None = None
) -> Tensor:
    """The elements that lie `stride` apart along each axis, from byte `offset` of the memory."""
    sizes, strides = as_shape("as_strided", shape), as_ints("as_strided", stride)
    return _strided("as_strided", x, sizes, strides, offset)


@method
def set_(
    x: Tensor,
    source: Tensor | None = None,
    shape: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
    offset: int = 0,
    name: str | None = None,
) -> Tensor:
    """Make `x` show `source`, or what `as_strided` takes of it. Without one, `x` becomes empty."""
    result = filled((0,), 0, x.dtype) if source is None else detach(tensor_argument("set_", source))
    if source is not None and (shape is not None or stride is not None or offset):
        sizes = source._shape if shape is None else as_shape("set_", shape)
        strides = dense_strides(sizes) if stride is None else as_ints("set_", stride)
        result = _strided("set_", result, sizes, strides, offset)
    rebind(x, result)
    return x


def resize(
    x: Tensor, shape: Sequence[int], fill_zero: bool = False, name: str | None = None
) -> Tensor:
    """`x` with any shape, less its last elements or with zeros after them."""
    flat, sizes = flattened(x), as_shape("resize_", shape)
    count = math.prod(sizes)
    if count > len(flat):
        flat = concat(flat, filled((count - len(flat),), 0, x.dtype), axis=0)
    return reshape(narrow(flat, 0, range(count)), shape=sizes)


resize_ = method(rebinding(resize))


Tensor.offset = property(lambda self: _start(self) * self.dtype.itemsize)  # type: ignore[attr-defined]
