"""The back end for GPUs and TPUs, on XLA. jax is imported only once a device may be there."""

from __future__ import annotations

import importlib.util
import pkgutil
from typing import TYPE_CHECKING

from ..._core.devices import Device
from ..._core.state import Backend

if TYPE_CHECKING:
    from .accelerator import XlaAccelerator

_NEEDS = {
    "xla": 'jax 0.10 or later: pip install ".[xla]" in the clone of Oarlock',
    "gpu": 'an NVIDIA GPU with its driver, and jax for CUDA: pip install ".[gpu]" in the clone',
    "tpu": 'a TPU machine, and the TPU build of jax: pip install "jax[tpu]"',
}


def _is_installed(kind: str) -> bool:
    if importlib.util.find_spec("jax") is None:
        return False
    if kind == "gpu":
        plugins = importlib.util.find_spec("jax_plugins")
        found = pkgutil.iter_modules(plugins.submodule_search_locations) if plugins else ()
        return any("cuda" in each.name or "rocm" in each.name for each in found)
    return kind == "xla" or importlib.util.find_spec("libtpu") is not None


def available(kind: str) -> list[Device]:
    if not _is_installed(kind):
        return []
    from . import client

    return list(client.devices(kind))


def opened(device: Device, host: Backend) -> XlaAccelerator:
    usable = available(device.kind)
    if device not in usable:
        advice = f"It needs {_NEEDS[device.kind]}"
        if usable:
            advice = f"This process has {', '.join(map(repr, usable))}"
        raise ValueError(f"{advice}.")
    from . import client
    from .accelerator import XlaAccelerator

    return XlaAccelerator(device, client.devices(device.kind)[device], host)
