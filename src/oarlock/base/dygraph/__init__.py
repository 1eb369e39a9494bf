"""Entering dynamic mode, from when it was not the default."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from ..._core.dtypes import DTypeLike
from ..._core.tensor import Tensor
from ..._framework import disable_static as enable_dygraph
from ..._framework import in_dynamic_mode as enabled
from ..._ops.conversion import to_tensor
from ...autograd import grad, no_grad
from ...device import device_guard
from ...nn import Layer, LayerList, ParameterList, Sequential
from ...static import enable_static as disable_dygraph

__all__ = [
    "Layer", "LayerList", "ParameterList", "Sequential", "disable_dygraph", "enable_dygraph",
    "enabled", "grad", "guard", "in_declarative_mode", "in_to_static_mode", "no_grad", "no_grad_",
    "to_variable",
]  # fmt: skip

no_grad_ = no_grad


@contextmanager
def guard(place: Any = None) -> Iterator[None]:
    """Run the block in dynamic mode, as everything else is, with `place` as the current device."""
    with nullcontext() if place is None else device_guard(place):
        yield


def to_variable(
    value: Any,
    name: str | None = None,
    zero_copy: bool | None = None,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`value` itself if it is a tensor of that dtype, and otherwise a copy of it as one."""
    if zero_copy:
        raise ValueError("to_variable: zero_copy is not supported. Use paddle.from_numpy.")
    if isinstance(value, Tensor):
        return value if dtype is None else value.astype(dtype)
    tensor = to_tensor(value, dtype)
    if name is not None:
        tensor.name = name
    return tensor


def in_to_static_mode() -> bool:
    """Whether a function is being recorded."""
    return not enabled()


in_declarative_mode = in_to_static_mode
