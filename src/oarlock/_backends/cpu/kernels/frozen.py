"""Laying out an operand that never changes once, for all the plans that read it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..buffers import Buffer
from ..plan import Plan
from ..runtime.allocator import ALIGNMENT

_made: dict[Hashable, np.ndarray] = {}  # Each lives as long as the array that it was made from.


def _aligned(array: np.ndarray) -> np.ndarray:
    memory = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    result = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % ALIGNMENT)
    result[...] = array
    return result


def is_frozen(plan: Plan, buffer: Buffer) -> bool:
    whole = None if buffer.allocation.slot else plan.frozen.get(buffer.allocation.start)
    return whole is not None and whole.flags.c_contiguous and whole.dtype == buffer.dtype._numpy


def prepared(
    plan: Plan, buffer: Buffer, arrange: Callable[..., np.ndarray], *options: Hashable
) -> Buffer | None:
    """`arrange(values, *options)` in row-major order, or None if `buffer` may change."""
    if not is_frozen(plan, buffer):
        return None
    whole = plan.frozen[buffer.allocation.start]
    key = (id(whole), buffer.shape, buffer.strides, buffer.offset, arrange, *options)
    if key not in _made:
        strides = [stride * whole.itemsize for stride in buffer.strides]
        values = as_strided(whole.reshape(-1)[buffer.offset :], buffer.shape, strides)
        _made.setdefault(key, _aligned(arrange(values, *options)))
        weakref.finalize(whole, _made.pop, key, None)
    return plan.holding(_made[key], key)
