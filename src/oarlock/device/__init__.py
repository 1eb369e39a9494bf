"""Choosing and asking about devices. The CPU is the only one."""

from __future__ import annotations

from typing import Any

from .._ops.places import Place, XPUPlace, as_place
from . import cuda
from .cuda import device_count, empty_cache

__all__ = [
    "XPUPlace",
    "cuda",
    "device_count",
    "empty_cache",
    "get_all_custom_device_type",
    "get_all_device_type",
    "get_available_custom_device",
    "get_available_device",
    "get_cudnn_version",
    "get_device",
    "is_compiled_with_cinn",
    "is_compiled_with_cuda",
    "is_compiled_with_custom_device",
    "is_compiled_with_distribute",
    "is_compiled_with_ipu",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "set_device",
    "synchronize",
]


def set_device(device: str | Place) -> Place:
    """Choose where new tensors go. Anything but the CPU is an error."""
    return as_place("set_device", device)


def get_device(input: Any = None) -> Any:
    """The current device's name or, given a tensor, its device's number, which is -1 on the CPU."""
    return "cpu" if input is None else -1


def synchronize(device: Any = None) -> None:
    """Wait for the work on `device`. On the CPU, an operation is done when it returns."""
    as_place("synchronize", device)


def get_cudnn_version() -> int | None:
    return None


def is_compiled_with_cuda() -> bool:
    """Whether this kind of hardware or build option is supported."""
    return False


is_compiled_with_rocm = is_compiled_with_xpu = is_compiled_with_ipu = is_compiled_with_cuda
is_compiled_with_cinn = is_compiled_with_distribute = is_compiled_with_cuda


def is_compiled_with_custom_device(device_type: str) -> bool:
    return False


def get_available_device() -> list[str]:
    """The accelerators. As in Paddle, the CPU is not listed."""
    return []


get_available_custom_device = get_available_device
get_all_device_type = get_all_custom_device_type = get_available_device
