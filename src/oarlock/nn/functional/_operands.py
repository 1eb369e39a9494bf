"""Operands and checks that activations, losses and look-ups share."""

from __future__ import annotations

from typing import Any

from ..._core import dtypes
from ..._core.errors import DTypeError, OutOfRangeError
from ..._core.primitives.elementwise import astype
from ..._core.primitives.indexing import check_range, lookup
from ..._core.primitives.movement import iota
from ..._core.primitives.reduction import reduce_sum
from ..._core.tensor import Tensor, constant
from ..._ops.arguments import tensor_argument


def floating(name: str, x: Any) -> Tensor:
    if tensor_argument(name, x).dtype._kind != "float":
        raise DTypeError(f"{name}: expected a floating tensor, but got {x.dtype._label}.")
    return x


def integers(name: str, what: str, x: Any) -> Tensor:
    """`x` as int32 or int64, which is what indices must be."""
    dtype = tensor_argument(name, x).dtype
    if dtype._kind != "int":
        raise DTypeError(f"{name}: each {what} must be an integer, but got {dtype._label}.")
    return x if dtype is dtypes.int32 else astype(x, dtypes.int64)


def number(x: Tensor, value: float | Tensor) -> Tensor:
    """A formula's operand, in the dtype in which `x` is computed."""
    dtype = dtypes.widened(x.dtype)
    return astype(value, dtype) if isinstance(value, Tensor) else constant(value, dtype)


def in_range(name: str, what: str, ids: Tensor, size: int) -> Tensor:
    """`ids`, none of which may be negative or reach `size`. The look-up is what checks them."""
    try:
        return lookup(iota(size=size), ids, sparse=False)
    except OutOfRangeError as error:
        failure = error
    check_range(name, ids._array(), 0, size, what)
    raise failure


def check_choice(name: str, what: str, value: Any, *choices: Any) -> None:
    if value not in choices:
        raise ValueError(f"{name}: {what} must be one of {list(choices)}, but got {value!r}.")


def ensure_none(wrong: Tensor, message: str) -> None:
    """Raise if any element is true. Only a count of 0 is in range for a table of one row."""
    count = reduce_sum(astype(wrong, dtypes.int32), axes=tuple(range(wrong.ndim)))
    try:
        lookup(iota(size=1), count, sparse=False)
    except OutOfRangeError:
        raise ValueError(message) from None
