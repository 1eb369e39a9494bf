"""Hooks on what the backward pass saves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn


def saved_tensors_hooks(pack_hook: Callable[..., Any], unpack_hook: Callable[..., Any]) -> NoReturn:
    """Refused: the tape keeps memory, not tensors that a hook could replace."""
    raise NotImplementedError(
        "saved_tensors_hooks: Oarlock does not support it. On a CPU there is nowhere to offload "
        "saved tensors to; to save memory, recompute them."
    )
