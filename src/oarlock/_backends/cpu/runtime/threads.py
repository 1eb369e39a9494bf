"""Pools of threads. Workers are native, and never take the GIL."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from ..codegen.targets import Target
from . import cores, driver
from .extension import c_function, extension

_ADDRESS = ctypes.c_void_p
_allocate = c_function("PyMem_RawCalloc", _ADDRESS, ctypes.c_size_t, ctypes.c_size_t)
_new_lock = c_function("PyThread_allocate_lock", _ADDRESS)
_acquire = c_function("PyThread_acquire_lock", ctypes.c_int, _ADDRESS, ctypes.c_int)
_start_thread = c_function("PyThread_start_new_thread", ctypes.c_ulong, _ADDRESS, _ADDRESS)


@functools.cache
def pool(target: Target, count: int) -> int:
    """The address of a pool of `count` threads, the caller included. It lasts as the process does.

    A worker that cannot be started is merely one that never takes a task.
    """
    size = driver.POOL_WORDS + count * driver.THREAD_WORDS
    address = (_allocate(size + 16, 8) + 127) & -128
    words = (ctypes.c_int64 * size).from_address(address)
    words[driver.THREADS] = count
    with _signals_blocked():
        for number in _on_their_nodes(count):
            record = driver.POOL_WORDS + number * driver.THREAD_WORDS
            words[record + driver.POOL], words[record + driver.NUMBER] = address, number
            words[record + driver.LOCK] = lock = _new_lock()
            _acquire(lock, 1)
            _start_thread(extension(target).worker, address + 8 * record)
    return address


def _on_their_nodes(count: int) -> Iterator[int]:
    """The workers' numbers. Each starts from its NUMA node, and so stays there, near its data."""
    allowed = os.sched_getaffinity(0) if sys.platform == "linux" else set[int]()
    nodes = cores.nodes_for(Path("/"), allowed, count)
    try:
        for number in range(1, count):
            if nodes:
                _move_to(nodes[number])
            yield number
    finally:
        if nodes:
            _move_to(allowed)


def _move_to(processors: set[int]) -> None:
    with contextlib.suppress(OSError):  # A sandbox may forbid it.
        os.sched_setaffinity(0, processors)


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """Threads inherit the mask, so Ctrl-C always goes to one that runs Python."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)
