"""The table of operators, and how they read operands that hold sizes and settings."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from ..._core.dtypes import DType, as_dtype
from ..._core.tensor import Tensor
from ..._ops.arguments import Function

Ints: TypeAlias = "Tensor | list[Tensor]"

OPERATORS: dict[str, Callable[..., Any]] = {}


def implements(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register


def ints(operand: Ints) -> list[int]:
    parts = operand if isinstance(operand, list) else [operand]
    return [math.trunc(number) for part in parts for number in part._array().ravel().tolist()]


def number(operand: Tensor) -> Any:
    return operand._array().item()


def dtype_or(name: str, default: DType | None) -> DType | None:
    return default if name.startswith("Undefined") else as_dtype(name)
