"""Paddle's operators as functions, which take their operands and attributes by position."""

from typing import Any

from ._operators import OPERATORS
from ._operators.direct import function_for
from ._operators.updates import UPDATES


def __getattr__(name: str) -> Any:
    if (function := UPDATES.get(name) or function_for(name)) is None:
        raise AttributeError(f"Oarlock does not have the operator paddle._C_ops.{name}.")
    return function


def __dir__() -> list[str]:
    return sorted([*OPERATORS, *UPDATES])
