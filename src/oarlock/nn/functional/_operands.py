"""Operands and checks that activations, losses and look-ups share."""

from __future__ import annotations

from typing import Any

from ..._core import dtypes
from ..._core.errors import DTypeError
from ..._core.tensor import Tensor, constant
from ..._ops.arguments import tensor_argument
from ..._primitives.checks import bounded
from ..._primitives.checks import ensure_none as ensure_none
from ..._primitives.elementwise import astype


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
    """`ids` as int64, none of which may be negative or reach `size`."""
    return astype(bounded(ids, size=size, name=name, what=what), dtypes.int64)


def check_choice(name: str, what: str, value: Any, *choices: Any) -> None:
    if value not in choices:
        raise ValueError(f"{name}: {what} must be one of {list(choices)}, but got {value!r}.")


def refuse(name: str, **arguments: Any) -> None:
    """Raise if any of these arguments, which are not supported, is set."""
    for keyword, value in arguments.items():
        if isinstance(value, Tensor) or value:
            raise NotImplementedError(f"{name}: Oarlock does not support {keyword}.")
