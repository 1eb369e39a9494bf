"""What programs ask about GPUs. Without a device named, the current accelerator answers."""

from __future__ import annotations

from typing import Any

from ..._core.devices import HOST, current_device, manager
from ..._ops.places import as_device
from .. import _memory
from .._memory import *
from .._streams import Event, Stream, current_stream, stream_guard

__all__ = ["Event", "Stream", "current_stream", "device_count", "stream_guard", "synchronize"]
__all__ += _memory.__all__


def device_count() -> int:
    """The number of GPUs that can be used."""
    return len(manager().available("gpu"))


def synchronize(device: Any = None) -> None:
    """Wait for the work on a GPU."""
    chosen = as_device("cuda.synchronize", device)
    if chosen == HOST and (device is not None or current_device() == HOST):
        chosen = as_device("cuda.synchronize", "gpu")
    manager().open(chosen).synchronize()
