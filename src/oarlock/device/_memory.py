"""What a device is, and how much of its memory is in use."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._core.devices import HOST, Accelerator, manager
from .._ops.places import as_device

__all__ = [
    "empty_cache", "get_device_capability", "get_device_name", "get_device_properties",
    "max_memory_allocated", "max_memory_reserved", "memory_allocated", "memory_reserved",
    "reset_max_memory_allocated", "reset_max_memory_reserved", "reset_peak_memory_stats",
]  # fmt: skip


class Properties(NamedTuple):
    name: str
    major: int
    minor: int
    total_memory: int  # As much as XLA may take, or 0 where it does not say.


def _accelerator(name: str, place: Any) -> Accelerator:
    device = as_device(name, place)
    if device == HOST:
        raise ValueError(f"{name}: this is for an accelerator, but the device is the CPU.")
    return manager().open(device)


def memory_allocated(device: Any = None) -> int:
    """The bytes that tensors take on `device`, once all that is queued up for it has run."""
    return _accelerator("memory_allocated", device).usage().allocated


def max_memory_allocated(device: Any = None) -> int:
    """The most that tensors and the scratch memory of programs have taken."""
    return _accelerator("max_memory_allocated", device).usage().peak_allocated


def memory_reserved(device: Any = None) -> int:
    """The bytes that XLA has taken from the device."""
    return _accelerator("memory_reserved", device).usage().reserved


def max_memory_reserved(device: Any = None) -> int:
    return _accelerator("max_memory_reserved", device).usage().peak_reserved


def reset_peak_memory_stats(device: Any = None) -> None:
    """Start both peaks again from the present."""
    _accelerator("reset_peak_memory_stats", device).reset_peaks()


reset_max_memory_allocated = reset_max_memory_reserved = reset_peak_memory_stats


def empty_cache() -> None:
    """A hint. XLA keeps the memory that it has taken, and uses it again."""


def get_device_name(device: Any = None) -> str:
    return _accelerator("get_device_name", device).model


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """An NVIDIA GPU's compute capability. Other devices give (0, 0)."""
    return _accelerator("get_device_capability", device).capability


def get_device_properties(device: Any = None) -> Properties:
    found = _accelerator("get_device_properties", device)
    return Properties(found.model, *found.capability, found.usage().total)
