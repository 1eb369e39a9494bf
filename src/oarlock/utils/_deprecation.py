"""Marking a function as on its way out."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

from .._ops.arguments import Function
from .._ops.release import PADDLE_RELEASE, release


class VisibleDeprecationWarning(UserWarning):
    """Shown by default, unlike Python's DeprecationWarning."""


def deprecated(
    update_to: str = "", since: str = "", reason: str = "", level: int = 0
) -> Callable[[Function], Function]:
    """Say in a function's docstring that it is deprecated.

    At `level` 1, calls also warn from Paddle's release `since` on. At 2 they raise.
    """
    if level not in (0, 1, 2):
        raise ValueError(f"deprecated: level must be 0, 1 or 2, but it is {level!r}.")
    is_due = release(since) <= release(PADDLE_RELEASE)

    def decorate(function: Function) -> Function:
        message = f'API "{function.__module__}.{function.__name__}" is deprecated'
        message += f" since {since}." if since else "."
        message += f' Use "{update_to}" instead.' if update_to else ""
        message += f" Reason: {reason}" if reason else ""
        function.__doc__ = f"Warning:\n    {message}\n\n{function.__doc__ or ''}"

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if level == 2:
                raise RuntimeError(message)
            if is_due:
                warnings.warn(message, VisibleDeprecationWarning, stacklevel=2)
            return function(*args, **kwargs)

        return call if level else function  # type: ignore[return-value]

    return decorate
