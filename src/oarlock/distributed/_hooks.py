"""Hooks that must be there whenever a parameter is trained."""

from __future__ import annotations

from collections.abc import Callable

from .._core.tensor import Tensor


def hook_gradient(parameter: Tensor, hook: Callable[[Tensor], Tensor]) -> None:
    """`register_hook`, also for a parameter that is frozen for now."""
    is_frozen, parameter.stop_gradient = parameter.stop_gradient, False
    parameter.register_hook(hook)
    parameter.stop_gradient = is_frozen
