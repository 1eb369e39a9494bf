"""The machine's NVIDIA GPUs, as their driver lists them. Asking needs no jax and no other rank."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from importlib.util import find_spec


def has_plugin() -> bool:
    """Whether jax is installed with a plug-in for GPUs."""
    plugins = find_spec("jax_plugins")
    folders = filter(os.path.isdir, plugins.submodule_search_locations or ()) if plugins else ()
    names = [name for folder in folders for name in os.listdir(folder)]
    return any("cuda" in name or "rocm" in name for name in names) and bool(find_spec("jax"))


@functools.cache
def identities() -> list[str]:
    """The UUID of each GPU that this process may see and has the plug-in for, by its number."""
    if sys.platform != "linux" or not has_plugin():
        return []
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, device, uuid = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    found = []
    for number in range(count.value):
        driver.cuDeviceGet(ctypes.byref(device), number)
        driver.cuDeviceGetUuid(uuid, device)
        found.append(uuid.raw.hex())
    return found


def labels() -> list[str]:
    """What a command line calls each GPU, by its number."""
    if visible := os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(" ", ""):
        usable = [] if visible.startswith("-") else visible.split(",")  # "-1" hides them all.
        if visible != "all":
            return usable
    return [str(number) for number in range(len(identities()))]
