"""Arrays on aligned memory that is used again: fresh pages cost more than most kernels do."""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections.abc import Callable

import numpy as np

from ...._core.shapes import Shape

ALIGNMENT = 64
_SMALLEST = 1 << 14  # Below this, NumPy's own allocator is faster and does not fault.
_HUGE_PAGE = 1 << 21
_SLACK = 1 << 26  # Idle memory may reach this, plus half of the most that was ever in use.


class _Lease(weakref.ref):
    """Joins its list of idle blocks when the last array on its block dies.

    The callback is `list.append` itself: Python code there would swallow a Ctrl-C.
    """

    __slots__ = ("block",)

    block: memoryview


class _Pool:
    def __init__(self) -> None:
        self.idle: dict[int, list[_Lease]] = {}
        self.leases: dict[int, _Lease] = {}  # By the block's id. Only a live one calls back.
        self.peak = self.held = 0
        self.renew_lock()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()

    def grow(self, size: int) -> memoryview:
        with self.lock:
            idle = sum(each * len(leases) for each, leases in list(self.idle.items()))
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
        for size, leases in sorted(self.idle.items(), reverse=True) if excess > 0 else ():
            while excess > 0:
                try:
                    del self.leases[id(leases.pop(0).block)]
                except IndexError:
                    break
                self.held -= size
                excess -= size


def _new_block(size: int) -> memoryview:
    # NumPy asks for huge pages from 4 MiB on; only the aligned ones among them can be had.
    alignment = _HUGE_PAGE if size >= _HUGE_PAGE else ALIGNMENT
    try:
        memory = np.empty(size + alignment, np.uint8)
    except (MemoryError, ValueError):
        raise MemoryError from None
    start = -memory.ctypes.data % alignment
    return memory[start : start + size].data


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.renew_lock)


def plain_allocator(
    shape: Shape, dtype: np.dtype, strides: Shape, size: int
) -> Callable[[], np.ndarray]:
    return lambda: np.ndarray(shape, dtype, None, 0, strides)


def allocator(shape: Shape, dtype: np.dtype, strides: Shape, size: int) -> Callable[[], np.ndarray]:
    """A function that returns uninitialised arrays of one dense layout of `size` bytes."""
    if size < _SMALLEST:
        return plain_allocator(shape, dtype, strides, size)
    step = 1 << (size.bit_length() - 3)  # Four sizes to each doubling.
    size = -(-size // step) * step
    idle = _pool.idle.setdefault(size, [])
    take, give_back, leases = idle.pop, idle.append, _pool.leases

    def allocate() -> np.ndarray:
        try:
            block = take().block
        except IndexError:
            try:
                block = _pool.grow(size)
            except MemoryError:
                gibibytes = math.prod(shape) * dtype.itemsize / 2**30
                raise MemoryError(
                    f"Cannot allocate {gibibytes:,.1f} GiB for {dtype} data of shape {list(shape)}."
                ) from None
        # NumPy makes every view of `owner` refer to it, as long as its own base is not an array.
        owner = np.frombuffer(block, np.uint8)
        lease = _Lease(owner, give_back)
        lease.block = block
        leases[id(block)] = lease
        return np.ndarray(shape, dtype, owner, 0, strides)

    return allocate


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
    try:
        return np.frombuffer(_new_block(size + size // 8), np.uint8)  # Untouched pages are free.
    except MemoryError:
        raise MemoryError(f"Cannot allocate {size / 2**30:,.1f} GiB of working memory.") from None


return_working = _working.append


def release_idle() -> None:
    with _pool.lock:
        _pool.release()
