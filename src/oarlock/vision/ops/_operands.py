"""Checking the operands of detection operators."""

from __future__ import annotations

from typing import Any

from ..._core.errors import ShapeError
from ..._core.shapes import Shape
from ..._ops.arguments import tensor_argument


def shaped(name: str, what: str, x: Any, *pattern: int | str) -> Shape:
    """The shape of `x`, which must fit `pattern`. A word in it stands for any size."""
    shape = tensor_argument(name, x)._shape
    if len(shape) != len(pattern) or any(
        not isinstance(wanted, str) and wanted != size for wanted, size in zip(pattern, shape)
    ):
        wanted = ", ".join(map(str, pattern))
        raise ShapeError(f"{name}: {what} must have the shape [{wanted}], but got {list(shape)}.")
    return shape
