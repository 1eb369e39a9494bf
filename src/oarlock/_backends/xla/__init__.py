"""The back end for GPUs and TPUs, on XLA. jax is imported only once a device may be there."""

from __future__ import annotations

import importlib.util
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..._core import gpus, job
from ..._core.devices import HOST, Device
from ..._core.state import Backend

if TYPE_CHECKING:
    from .accelerator import XlaAccelerator

_NEEDS = {
    "xla": 'jax 0.10 or later: pip install ".[xla]" in the clone of Oarlock',
    "gpu": 'an NVIDIA GPU with its driver, and jax for CUDA: pip install ".[gpu]" in the clone',
    "tpu": 'a TPU machine, and the TPU build of jax: pip install "jax[tpu]"',
}


def _is_installed(kind: str) -> bool:
    if kind == "gpu":
        return gpus.has_plugin()
    return all(map(importlib.util.find_spec, ["jax", "libtpu"] if kind == "tpu" else ["jax"]))


def available(kind: str) -> list[Device]:
    if not _is_installed(kind):
        return []
    if job.position().size > 1:  # jax lists no device until it has met the other ranks.
        count = len(gpus.identities()) if kind == "gpu" else 1
        return [Device(kind, number) for number in range(count)]
    from . import client

    return list(client.devices(kind))


def default_device(make_usable: Callable[[Device], object]) -> Device:
    """As in Paddle, this process's GPU if there is one."""
    if not gpus.identities():
        return HOST
    device = Device("gpu", job.device_number())
    try:
        make_usable(device)
    except (ImportError, ValueError) as error:
        warnings.warn(f"Running on the CPU, as {device} is not available. {error}", stacklevel=2)
        return HOST
    return device


def opened(device: Device, host: Backend) -> XlaAccelerator:
    usable: Any = []
    if _is_installed(device.kind):
        from . import client

        client.start(device)
        usable = client.devices(device.kind)
    if device not in usable:
        advice = f"It needs {_NEEDS[device.kind]}"
        if usable:
            advice = f"This process has {', '.join(map(repr, usable))}"
        raise ValueError(f"{advice}.")
    from .accelerator import XlaAccelerator

    return XlaAccelerator(device, usable[device], host)
