"""Tensor arrays, which in dynamic mode are Python lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.dtypes import DTypeLike, as_dtype
from .._core.errors import OutOfRangeError
from .._core.tensor import Tensor, literal
from .arguments import as_int, tensor_argument
from .hints import IntLike
from .joining import concat, stack

__all__ = ["array_length", "array_read", "array_write", "create_array", "tensor_array_to_tensor"]


def create_array(
    dtype: DTypeLike, initialized_list: Sequence[Tensor] | None = None
) -> list[Tensor]:
    """A list of tensors."""
    as_dtype(dtype)
    return [tensor_argument("create_array", each) for each in initialized_list or ()]


def array_length(array: list[Tensor]) -> int:
    return len(array)


def _position(name: str, i: Any, array: list[Tensor], limit: int) -> int:
    position = as_int(name, i)
    if not -len(array) <= position < limit:
        raise OutOfRangeError(f"{name}: index {position} does not fit {len(array)} tensors.")
    return position


def array_read(array: list[Tensor], i: IntLike) -> Tensor:
    return array[_position("array_read", i, array, len(array))]


def array_write(x: Tensor, i: IntLike, array: list[Tensor] | None = None) -> list[Tensor]:
    """`array`, or a new one, with `x` at position `i`, which may be the one after its last."""
    array = [] if array is None else array
    position = _position("array_write", i, array, len(array) + 1)
    array[position : position + 1 or None] = [tensor_argument("array_write", x)]
    return array


def tensor_array_to_tensor(
    input: list[Tensor], axis: int = 1, use_stack: bool = False, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The tensors joined, or stacked, and the size of each along `axis`."""
    joined = (stack if use_stack else concat)(input, axis)
    return joined, literal(
        np.array([(*x._shape, 1)[axis if axis >= 0 else axis - 1] for x in input])
    )
