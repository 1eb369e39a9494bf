"""Addressing a tensor's memory by strides and offsets, as though it were stored row-major."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._core.dtypes import complex64, complex128, float32, float64
from .._core.errors import DTypeError, OutOfRangeError, ShapeError
from .._core.shapes import Shape, dense_strides, reach
from .._core.tensor import Tensor
from .._core.views import detach, logical_offset, logical_strides, whole_of
from .._primitives.movement import concat, filled, narrow, reshape, transpose
from .._primitives.strided import parts_of, reinterpret, windows
from .arguments import aliases, as_int, as_ints, method, tensor_argument
from .attributes import is_contiguous, rebind
from .operands import as_shape, flattened
from .reshaping import rebinding, strictly, view
from .results import synonym

__all__ = ["as_complex", "as_real", "as_strided", "view_as_complex", "view_as_real"]
__uncast__ = __all__


def _memory(name: str, x: Tensor) -> tuple[Tensor, int]:
    """A vector that covers `x` in the order of its memory, and the byte at which that starts."""
    if is_contiguous(x):
        return flattened(x), logical_offset(x)
    strides = logical_strides(x)
    ordered = transpose(x, axes=tuple(sorted(range(x.ndim), key=lambda axis: -strides[axis])))
    if is_contiguous(ordered):
        return flattened(ordered), logical_offset(x)
    whole = whole_of(x)
    if whole is None:
        raise ValueError(f"{name}: this leaf has gaps in its memory. Call contiguous() first.")
    return view(flattened(whole), x.dtype), 0


def _addresses(shape: Shape, strides: Shape, start: int) -> np.ndarray:
    steps = (np.arange(size, dtype=np.int64) * stride for size, stride in zip(shape, strides))
    return np.asarray(sum(np.ix_(*steps), start))


def _strided(name: str, x: Tensor, shape: Shape, strides: Shape, offset: int) -> Tensor:
    itemsize = tensor_argument(name, x).dtype.itemsize
    flat, begin = _memory(name, x)
    start, excess = divmod(as_int(name, offset) - begin, itemsize)
    if excess or len(shape) != len(strides):
        raise ShapeError(
            f"{name}: expected a stride for each axis and an offset of whole elements, but got "
            f"shape {list(shape)}, strides {list(strides)} and {offset} bytes."
        )
    low, high = reach(shape, strides)
    is_inside = 0 <= start + low <= start + high < len(flat)
    if is_inside and not is_contiguous(x):
        own = _addresses(x._shape, logical_strides(x), (logical_offset(x) - begin) // itemsize)
        is_inside = bool(np.isin(_addresses(shape, strides, start), own).all())
    if not is_inside and 0 not in shape:
        raise OutOfRangeError(
            f"{name}: shape {list(shape)} with strides {list(strides)} from byte {offset} reaches "
            f"outside the tensor of shape {list(x._shape)} at byte {logical_offset(x)}."
        )
    return windows(flat, start=start, shape=shape, steps=strides)


@method
def as_strided(
    x: Tensor, shape: Sequence[int], stride: Sequence[int], offset: int = 0, name: str | None = None
) -> Tensor:
    """A view of the elements that lie `stride` apart along each axis, from byte `offset`."""
    sizes, strides = as_shape("as_strided", shape), as_ints("as_strided", stride)
    return _strided("as_strided", x, sizes, strides, offset)


@method
def as_complex(x: Tensor, name: str | None = None) -> Tensor:
    """A view of `x` in which each pair along the last axis is one complex number."""
    if tensor_argument("as_complex", x)._shape[-1:] != (2,):
        raise ShapeError(f"as_complex: the last axis must have size 2, but got {list(x._shape)}.")
    if x.dtype not in (float32, float64):
        raise DTypeError(f"as_complex: expected float32 or float64, but got {x.dtype._label}.")
    dtype = complex64 if x.dtype is float32 else complex128
    return narrow(strictly("as_complex", reinterpret, x, dtype=dtype), x.ndim - 1, 0)


@method
def as_real(x: Tensor, name: str | None = None) -> Tensor:
    """A view of `x` with the real and imaginary parts along a new last axis."""
    if tensor_argument("as_real", x).dtype._kind != "complex":
        raise DTypeError(f"as_real: expected a complex tensor, but got {x.dtype._label}.")
    return parts_of(x)


view_as_complex = synonym("view_as_complex", aliases(input="x")(as_complex))
view_as_real = synonym("view_as_real", aliases(input="x")(as_real))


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


Tensor.offset = property(logical_offset)  # type: ignore[assignment,method-assign]
