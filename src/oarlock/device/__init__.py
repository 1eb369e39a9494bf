"""Choosing and asking about devices."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from .._core import devices
from .._core.devices import HOST, manager
from .._core.state import default_backend
from .._ops.places import IPUPlace, Place, XPUPlace, as_device, place_of
from .._ops.sampling import get_rng_state, manual_seed, set_rng_state
from . import _memory, _streams, cuda
from ._memory import *
from ._streams import *

__all__ = [
    "IPUPlace", "XPUPlace", "cuda", "current_device", "device", "device_count", "device_guard",
    "get_all_custom_device_type", "get_all_device_type", "get_available_custom_device",
    "get_available_device", "get_cudnn_version", "get_device", "get_rng_state", "ipc_collect",
    "is_available", "is_bf16_supported", "is_compiled_with_cinn", "is_compiled_with_cuda",
    "is_compiled_with_custom_device", "is_compiled_with_distribute", "is_compiled_with_ipu",
    "is_compiled_with_rocm", "is_compiled_with_xpu", "manual_seed", "manual_seed_all",
    "set_device", "set_rng_state", "synchronize",
]  # fmt: skip
__all__ += _memory.__all__
__all__ += _streams.__all__

manual_seed_all = manual_seed  # Every device draws from one generator.


def set_device(device: str | int | Place) -> Place:
    """Choose where new tensors go: "cpu", "gpu", "gpu:N", "tpu" or "xla:cpu"."""
    chosen = as_device("set_device", device)
    manager().choose(chosen)
    return place_of(chosen)


def _convert_to_place(device: str | int | Place) -> Place:
    return place_of(as_device("_convert_to_place", device))


@contextlib.contextmanager
def device_guard(device: str | int | Place) -> Iterator[None]:
    """`set_device` for one block of this thread."""
    with manager().choosing(as_device("device_guard", device)):
        yield


def device(device: str | int | Place | None = None) -> contextlib.AbstractContextManager[None]:
    """`device_guard`, in PyTorch's spelling."""
    return manager().choosing(as_device("device", device))


def current_device() -> int:
    """The current device's number."""
    return devices.current_device().number


def ipc_collect() -> None:
    """A hint. Processes share no memory of a device."""


def get_device(input: Any = None) -> Any:
    """The current device's name or, given a tensor, its device's number, which is -1 on the CPU."""
    if input is None:
        return repr(devices.current_device())
    return input.get_device()


def synchronize(device: Any = None) -> None:
    """Wait for the work on `device`. On the CPU, an operation is done when it returns."""
    if (chosen := as_device("synchronize", device)) != HOST:
        manager().open(chosen).synchronize()


def device_count() -> int:
    """How many accelerators there are of the current kind or, while that is the CPU, GPUs."""
    device = devices.current_device()
    return len(manager().available("gpu" if device == HOST else device.kind))


def is_available() -> bool:
    """Whether there is a GPU or a TPU."""
    return bool(get_available_device())


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """GPUs have it natively from compute capability 8. As in Paddle, a CPU's must be native."""
    if (kind := devices.current_device().kind) == HOST.kind:
        return default_backend().on_host().multiplies_bfloat16
    is_native = kind == "tpu" or (kind == "gpu" and _memory.get_device_capability() >= (8, 0))
    return including_emulation or is_native


def get_cudnn_version() -> int | None:
    return None


def is_compiled_with_cuda() -> bool:
    """Whether a GPU is usable."""
    return cuda.device_count() > 0


def is_compiled_with_rocm() -> bool:
    """Whether this kind of hardware or build option is supported."""
    return False


is_compiled_with_xpu = is_compiled_with_ipu = is_compiled_with_rocm
is_compiled_with_cinn = is_compiled_with_distribute = is_compiled_with_rocm


def is_compiled_with_custom_device(device_type: str) -> bool:
    return device_type in ("tpu", "xla") and bool(manager().available(device_type))


def get_available_custom_device() -> list[str]:
    return list(map(repr, manager().available("tpu")))


def get_available_device() -> list[str]:
    """The GPUs and TPUs. As in Paddle, the CPU is not listed."""
    return [*map(repr, manager().available("gpu")), *get_available_custom_device()]


def get_all_custom_device_type() -> list[str]:
    return ["tpu"] if get_available_custom_device() else []


def get_all_device_type() -> list[str]:
    return ["gpu"] * is_compiled_with_cuda() + get_all_custom_device_type()
