"""Helpers that code modelled on Paddle's own functions imports."""

from __future__ import annotations

from typing import Any

from .._core.dtypes import DTypeLike, as_dtype, bfloat16


def convert_dtype(dtype: DTypeLike) -> str:
    """The name of `dtype` in NumPy, where bfloat16 is held as uint16."""
    return "uint16" if as_dtype(dtype) is bfloat16 else as_dtype(dtype)._label


def check_type(
    input: Any, input_name: str, expected_type: Any, op_name: str, extra_message: str = ""
) -> None:
    """Accept anything. These checks are for static mode, and Paddle skips them outside it too."""


def check_dtype(
    input_dtype: Any, input_name: str, expected_dtype: Any, op_name: str, extra_message: str = ""
) -> None:
    """See `check_type`."""


def check_variable_and_dtype(
    input: Any, input_name: str, expected_dtype: Any, op_name: str, extra_message: str = ""
) -> None:
    """See `check_type`."""
