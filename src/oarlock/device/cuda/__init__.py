"""What programs ask about GPUs before they settle for the CPU."""

from __future__ import annotations

from typing import Any

from ..._ops.places import unavailable

__all__ = ["device_count", "empty_cache", "synchronize"]


def device_count() -> int:
    """The number of GPUs that can be used."""
    return 0


def empty_cache() -> None:
    """Release cached GPU memory, of which there is none."""


def synchronize(device: Any = None) -> None:
    raise unavailable("cuda.synchronize", device or "gpu")
