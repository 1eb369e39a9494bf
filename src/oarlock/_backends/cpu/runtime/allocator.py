"""Arrays on aligned memory that is used again: fresh pages cost more than most kernels do."""

from __future__ import annotations

import functools
import os
import struct
import threading
from typing import Any

import numpy as np

from ...._core.shapes import Shape
from .extension import Recipe

ALIGNMENT = 64
_SMALLEST = 1 << 14  # Below this, NumPy's own allocator is faster and does not fault.
_HUGE_PAGE = 1 << 21
_SLACK = 1 << 26  # Idle memory may reach this, plus half of the most that was ever in use.


class _Pool:
    def __init__(self) -> None:
        self.idle: dict[int, list[np.ndarray]] = {}
        self.peak = self.held = 0
        self.renew_lock()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()

    def grow(self, size: int) -> np.ndarray:
        with self.lock:
            idle = sum(each * len(blocks) for each, blocks in list(self.idle.items()))
            in_use = self.held - idle + size
            self._shrink(self.held + size - max(self.peak, in_use) * 3 // 2 - _SLACK)
            try:
                block = _new_block(size)
            except MemoryError:
                self.release()
                block = _new_block(size)
            self.held += size
            self.peak = max(self.peak, in_use)
            return block

    def release(self) -> None:
        _working.clear()
        self._shrink(self.held)

    def _shrink(self, excess: int) -> None:
        for size, blocks in sorted(self.idle.items(), reverse=True) if excess > 0 else ():
            while excess > 0:
                try:
                    del blocks[0]
                except IndexError:
                    break
                self.held -= size
                excess -= size


def _new_block(size: int) -> np.ndarray:
    # NumPy asks for huge pages from 4 MiB on; only the aligned ones among them can be had.
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE else ALIGNMENT
    try:
        memory = np.empty(size + alignment, np.uint8)
    except (MemoryError, ValueError):
        raise MemoryError(f"Cannot allocate {size / 2**30:,.1f} GiB of memory.") from None
    start = -memory.ctypes.data % alignment
    return memory[start : start + size]


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.renew_lock)


@functools.cache
def _blocks(size: int) -> tuple[Any, ...]:
    idle = _pool.idle.setdefault(size, [])
    return idle.pop, functools.partial(_pool.grow, size), idle


def _source(size: int, pooled: bool) -> tuple[Any, ...]:
    if size < _SMALLEST or not pooled:
        return None, None, None
    step = 1 << (size.bit_length() - 3)  # Four sizes to each doubling.
    return _blocks(-(-size // step) * step)


def recipe(shape: Shape, dtype: np.dtype, strides: Shape, size: int, pooled: bool = True) -> Recipe:
    """For uninitialised arrays of one dense layout of `size` bytes."""
    words = struct.pack(f"{2 * len(shape) + 1}q", len(shape), *shape, *strides)
    return Recipe._make((dtype, words, *_source(size, pooled)))


_working: list[np.ndarray] = []  # As many as have been in use at once.


def take_working(size: int) -> np.ndarray:
    """At least `size` bytes for the length of one call, which ends with `return_working`.

    A block that is too small gives way to a larger one, so sizes that vary pile up nothing.
    """
    try:
        if len(block := _working.pop()) >= size:
            return block
        del block
    except IndexError:
        pass
    return _new_block(size + size // 8)  # Untouched pages are free.


return_working = _working.append


def release_idle() -> None:
    with _pool.lock:
        _pool.release()
