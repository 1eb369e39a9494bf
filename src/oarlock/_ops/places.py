"""Paddle's names for devices."""

from __future__ import annotations

import re
from typing import Any

from .._core.devices import HOST, Device, current_device, manager
from .._core.job import device_number

_NAME = re.compile(r"(cpu|gpu|cuda|tpu|xla)(?::([0-9]{1,9}|cpu))?")
_ABSENT_KINDS = ("xpu", "npu", "ipu", "mlu", "dcu", "gpu_pinned")


class Place:
    """A device that can hold tensors."""

    _device = HOST

    def __repr__(self) -> str:
        return f"Place({self._device})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and other._device == self._device

    _equals = __eq__

    def __hash__(self) -> int:
        return hash(self._device)

    def is_cpu_place(self) -> bool:
        return self._device == HOST

    def is_gpu_place(self) -> bool:
        return self._device.kind == "gpu"

    def is_custom_place(self) -> bool:
        return self._device.kind in ("tpu", "xla")

    def is_cuda_pinned_place(self) -> bool:
        return False

    is_xpu_place = is_xpu_pinned_place = is_ipu_place = is_cuda_pinned_place

    def get_device_id(self) -> int:
        return self._device.number

    gpu_device_id = custom_device_id = get_device_id

    def get_device_type(self) -> str:
        return self._device.kind

    custom_device_type = get_device_type


class CPUPlace(Place):
    """The host's processors and memory."""


class CUDAPlace(Place):
    """An NVIDIA GPU."""

    def __init__(self, device_id: int = 0) -> None:
        self._device = as_device("CUDAPlace", f"gpu:{device_id}")


class CUDAPinnedPlace(Place):
    """Host memory for transfers to a GPU. XLA stages those itself, so this is the CPU."""

    def __init__(self) -> None:
        as_device("CUDAPinnedPlace", "gpu")


class CustomPlace(Place):
    """A device of the type "tpu", or "xla" for XLA's CPU device."""

    def __init__(self, device_type: str, device_id: int = 0) -> None:
        self._device = as_device("CustomPlace", f"{device_type}:{device_id}")


class _AbsentPlace(Place):
    """Programs name these in `isinstance` checks, but none can be made."""

    def __init__(self, *args: Any) -> None:
        raise _unknown(type(self).__name__, f"{type(self).__name__}({', '.join(map(str, args))})")


class XPUPlace(_AbsentPlace):
    """A Kunlun accelerator."""


class XPUPinnedPlace(_AbsentPlace):
    """Host memory that is locked for transfers to a Kunlun accelerator."""


class IPUPlace(_AbsentPlace):
    """A Graphcore accelerator."""


def _unknown(name: str, device: object) -> ValueError:
    return ValueError(
        f"{name}: {device!r} is not available. Oarlock runs on 'cpu', 'gpu', 'gpu:N', 'tpu' and "
        "'xla:cpu'."
    )


def names_a_place(value: Any) -> bool:
    if isinstance(value, str):
        return value.lower().partition(":")[0] in (
            "cpu",
            "gpu",
            "cuda",
            "tpu",
            "xla",
            *_ABSENT_KINDS,
        )
    return isinstance(value, Place)


def _parsed(name: str, place: Any) -> Device:
    if isinstance(place, Place):
        return place._device
    text = f"gpu:{place}" if type(place) is int else place
    parts = _NAME.fullmatch(text.lower()) if isinstance(text, str) else None
    if parts is None or (parts[1] == "cpu" and parts[2] not in (None, "0")):
        raise _unknown(name, place)
    kind, number = parts[1].replace("cuda", "gpu"), parts[2]
    if number == "cpu" and kind != "xla":
        raise _unknown(name, place)
    if number is not None:
        return Device(kind, 0 if number == "cpu" else int(number))
    if kind in ("gpu", "tpu") and kind == current_device().kind:  # To ask may open a GPU.
        return current_device()
    return Device(kind, device_number() if kind == "gpu" else 0)


def as_device(name: str, place: Any) -> Device:
    """The device that a user means, ready for use. None is the current one."""
    if place is None:
        return current_device()
    device = _parsed(name, place)
    if device != HOST:
        try:
            manager().open(device)
        except ValueError as error:
            raise ValueError(f"{name}: {place!r} is not available. {error}") from None
    return device


def place_of(device: Device) -> Place:
    place: Place = object.__new__({"cpu": CPUPlace, "gpu": CUDAPlace}.get(device.kind, CustomPlace))
    place._device = device
    return place
