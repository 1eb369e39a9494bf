"""Reading the operands of numerical functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.dims import is_open, same_shape
from .._core.dtypes import INEXACT, INTEGRAL, REAL, DType, DTypeLike, Kind
from .._core.errors import DTypeError, ShapeError
from .._core.shapes import Shape, are_sizes
from .._core.tensor import Tensor, constant
from .._core.views import detach, reshape
from .._primitives.elementwise import astype
from .arguments import Function, as_axis, as_ints, tensor_argument


def as_shape(name: str, shape: Any) -> Shape:
    sizes = as_ints(name, shape)
    if not are_sizes(sizes):
        raise ShapeError(f"{name}: the sizes in {list(sizes)} must not be negative.")
    return sizes


def loose_sizes(function: Function) -> Function:
    """Accept `f(2, 3)` and `f(size=[2, 3])` for `f([2, 3])`."""

    @functools.wraps(function)
    def gathered(*args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], int):
            return function(args, **kwargs)
        if "size" in kwargs and "shape" not in kwargs:
            kwargs["shape"] = kwargs.pop("size")
        return function(*args, **kwargs)

    return gathered  # type: ignore[return-value]


def dtype_or(dtype: DTypeLike | None, default: DType | None = None) -> DType:
    """The dtype that was asked for, or else `default`, or else the default floating type."""
    return (default or dtypes.default_float()) if dtype is None else dtypes.as_dtype(dtype)


def index_dtype(name: str, dtype: DTypeLike) -> DType:
    result = dtypes.as_dtype(dtype)
    if result not in (dtypes.int32, dtypes.int64):
        raise DTypeError(f"{name}: dtype must be int32 or int64, but got {result._label}.")
    return result


def require_kind(name: str, dtype: DType, kinds: Sequence[Kind]) -> DType:
    if dtype._kind not in kinds:
        raise DTypeError(f"{name}: the dtype must be {' or '.join(kinds)}, but got {dtype._label}.")
    return dtype


def as_number(name: str, value: Any) -> Any:
    """A Python number from a number, or from a tensor or array with one element."""
    if isinstance(value, (int, float, complex)):
        return value
    array = np.asarray(value._array() if isinstance(value, Tensor) else value)
    if array.size != 1 or (array.dtype.kind in "OSU" and not is_open(array.item())):
        found = f"shape {list(array.shape)}" if array.size != 1 else repr(value)
        raise TypeError(f"{name}: expected one number, but got {found}.")
    return array.item()


def as_scalar(name: str, value: Any, dtype: DType) -> Tensor:
    """A number or a one-element tensor as a 0-d tensor. It is a setting, and gets no gradient."""
    if not isinstance(value, Tensor):
        return constant(as_number(name, value), dtype)
    if math.prod(value._shape) != 1:
        raise ShapeError(f"{name}: expected one number, but got shape {list(value._shape)}.")
    return astype(reshape(detach(value), shape=()), dtype)


def inexact(name: str, x: Any) -> Tensor:
    """`x`, as float32 if it holds integers or booleans."""
    return astype(x, dtypes.float32) if tensor_argument(name, x).dtype._kind in INTEGRAL else x


def ordered(name: str, x: Any) -> Tensor:
    """`x`, which must not be complex."""
    require_kind(name, tensor_argument(name, x).dtype, REAL)
    return x


def widen(x: Tensor) -> Tensor:
    """`x` in the type that its arithmetic is carried out in."""
    return astype(x, dtypes.widened(x.dtype))


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    """`x` itself if it has that shape."""
    return x if same_shape(x._shape, shape) else reshape(x, shape=tuple(shape))


def flattened(x: Tensor) -> Tensor:
    return x if x.ndim == 1 else reshape(x, shape=(math.prod(x._shape),))


def along_axis(name: str, x: Any, axis: Any) -> tuple[Tensor, int]:
    """`x` and `axis` counted from the front. `x` is flattened if it is 0-d or `axis` is None."""
    rank = tensor_argument(name, x).ndim
    position = 0 if axis is None else as_axis(name, axis, rank)
    return flattened(x) if axis is None or not rank else x, position


def matrices(name: str, x: Any, *, square: bool = False) -> Tensor:
    """`x`, which must be a stack of floating or complex matrices."""
    shape = tensor_argument(name, x)._shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        wanted = "square matrices" if square else "matrices"
        raise ShapeError(f"{name}: expected {wanted}, but got shape {list(shape)}.")
    require_kind(name, x.dtype, INEXACT)
    return x
