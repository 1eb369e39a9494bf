"""How many threads to use, and the pools of them. Workers are native and never take the GIL."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import re
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..codegen.targets import Target
from . import driver

MAX_THREADS = 1024
_LOCAL_SIZES = (
    "PADDLE_LOCAL_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
)


def default_count() -> int:
    """`OARLOCK_NUM_THREADS`, else `OMP_NUM_THREADS`, else this process's share of the cores."""
    own = os.environ.get("OARLOCK_NUM_THREADS", "")
    if own and not (own.isdecimal() and 0 < int(own) <= MAX_THREADS):
        raise ValueError(f"OARLOCK_NUM_THREADS must be from 1 to {MAX_THREADS}, but is {own!r}.")
    asked = own or os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), MAX_THREADS)
    own_cores, ranks = _cores_of(0), _local_ranks()
    # A starter may have bound each rank to its share already. Its own cores are the whole.
    shared = own_cores | _cores_of(os.getppid()) if ranks > 1 else own_cores
    share = min(len(shared), cgroup_limit(Path("/sys/fs/cgroup"))) // ranks
    return max(min(len(own_cores), share), 1)


def _cores_of(process: int) -> set[int]:
    try:
        return os.sched_getaffinity(process)
    except (AttributeError, OSError):
        return set(range(os.cpu_count() or 1))


def _local_ranks() -> int:
    """How many ranks of a distributed job are on this host. Slurm writes `4(x2),3` for three."""
    texts = filter(None, map(os.environ.get, _LOCAL_SIZES))
    count = re.match(r"[1-9]\d*", next(texts, ""))
    return int(count[0]) if count else 1


def cgroup_limit(root: Path) -> int:
    """The container's quota of processor time, in whole cores."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((root / n).read_text() for n in names).split())
            if quota > 0:
                return math.ceil(quota / period)
    return MAX_THREADS


def _c_function(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_ADDRESS = ctypes.c_void_p
_allocate = _c_function("PyMem_RawCalloc", _ADDRESS, ctypes.c_size_t, ctypes.c_size_t)
_new_lock = _c_function("PyThread_allocate_lock", _ADDRESS)
_acquire = _c_function("PyThread_acquire_lock", ctypes.c_int, _ADDRESS, ctypes.c_int)
_start_thread = _c_function("PyThread_start_new_thread", ctypes.c_ulong, _ADDRESS, _ADDRESS)
_new_function = _c_function(
    "PyCFunction_NewEx", ctypes.py_object, _ADDRESS, ctypes.py_object, _ADDRESS
)


def launcher(target: Target, program: np.ndarray) -> Callable[..., int]:
    """A built-in function that runs `program` on arrays, at a twentieth of a ctypes call's cost."""
    return _new_function(ctypes.addressof(driver.load(target).launch), program, None)


def check_driver(target: Target) -> None:
    """Load the driver and run an empty program, so that a system that forbids either says so."""
    launcher(target, np.zeros(driver.PROGRAM_HEADER.SIZE, np.int64))()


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
        for number in range(1, count):
            record = driver.POOL_WORDS + number * driver.THREAD_WORDS
            words[record + driver.POOL], words[record + driver.NUMBER] = address, number
            words[record + driver.LOCK] = lock = _new_lock()
            _acquire(lock, 1)
            _start_thread(driver.load(target).worker, address + 8 * record)
    return address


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
