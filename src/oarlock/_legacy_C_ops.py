"""Paddle 2's operators as functions, which take operands, and then names and values in turn."""

from typing import Any

from ._exchange.paddle2.immediate import function_for, old_names


def __getattr__(name: str) -> Any:
    if (function := function_for(name)) is None:
        raise AttributeError(f"Oarlock does not have the operator paddle._legacy_C_ops.{name}.")
    return function


def __dir__() -> list[str]:
    return sorted(old_names())
