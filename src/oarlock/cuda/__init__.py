"""`paddle.device`, in the spelling of `torch.cuda`."""

from __future__ import annotations

from typing import Any

from .._ops.constructors import (
    BFloat16Tensor,
    BoolTensor,
    ByteTensor,
    CharTensor,
    DoubleTensor,
    FloatTensor,
    HalfTensor,
    IntTensor,
    LongTensor,
    ShortTensor,
)
from ..device import (
    _memory,
    _streams,
    current_device,
    device,
    device_count,
    get_rng_state,
    ipc_collect,
    is_available,
    is_bf16_supported,
    manual_seed,
    manual_seed_all,
    set_device,
    set_rng_state,
    synchronize,
)
from ..device._memory import *
from ..device._streams import *

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "HalfTensor", "IntTensor", "LongTensor", "ShortTensor", "current_device", "device",
    "device_count", "get_rng_state", "ipc_collect", "is_available", "is_bf16_supported",
    "is_initialized", "manual_seed", "manual_seed_all", "mem_get_info", "set_device",
    "set_rng_state", "synchronize",
]  # fmt: skip
__all__ += _memory.__all__
__all__ += _streams.__all__

is_initialized = is_available  # As in Paddle.


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """The free bytes and the total, of what this process may take. Other processes do not count."""
    total = _memory.get_device_properties(device).total_memory
    return max(total - _memory.memory_allocated(device), 0), total
