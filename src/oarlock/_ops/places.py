"""Where a tensor lives. The only place is the CPU."""

from __future__ import annotations

from typing import Any


class Place:
    """A device that can hold tensors."""

    def __repr__(self) -> str:
        return "Place(cpu)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place)

    def __hash__(self) -> int:
        return hash(Place)

    def is_cpu_place(self) -> bool:
        return True

    def is_gpu_place(self) -> bool:
        return False

    is_cuda_pinned_place = is_xpu_place = is_custom_place = is_gpu_place


class CPUPlace(Place):
    """The host's processors and memory."""


class _AbsentPlace(Place):
    """Programs name these in `isinstance` checks, but none can be made."""

    def __init__(self, *args: Any) -> None:
        raise unavailable(
            type(self).__name__, f"{type(self).__name__}({', '.join(map(str, args))})"
        )


class CUDAPlace(_AbsentPlace):
    """An NVIDIA GPU."""


class CUDAPinnedPlace(_AbsentPlace):
    """Host memory that is locked for transfers to a GPU."""


class XPUPlace(_AbsentPlace):
    """A Kunlun accelerator."""


class XPUPinnedPlace(_AbsentPlace):
    """Host memory that is locked for transfers to a Kunlun accelerator."""


class IPUPlace(_AbsentPlace):
    """A Graphcore accelerator."""


class CustomPlace(_AbsentPlace):
    """A device that a plug-in provides."""


CPU = CPUPlace()

_DEVICE_KINDS = ("cpu", "gpu", "cuda", "xpu", "npu", "ipu", "mlu", "dcu", "gpu_pinned")


def unavailable(name: str, device: object) -> ValueError:
    return ValueError(f"{name}: {device!r} is not available. Oarlock runs on the CPU; use 'cpu'.")


def names_a_place(value: Any) -> bool:
    if isinstance(value, str):
        return value.lower().partition(":")[0] in _DEVICE_KINDS
    return isinstance(value, Place)


def as_place(name: str, place: Any) -> Place:
    """The place that a user means. None is the current one."""
    if place is None or isinstance(place, Place):
        return CPU
    if isinstance(place, str) and place.lower() in ("cpu", "cpu:0"):
        return CPU
    raise unavailable(name, place)
