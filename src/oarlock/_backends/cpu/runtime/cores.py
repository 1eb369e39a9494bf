"""How many threads the machine, the container and the user leave to this process."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import re
import sys
from collections.abc import Hashable, Iterator
from pathlib import Path, PurePosixPath

MAX_THREADS = 1024
_LOCAL_SIZES = (
    "PADDLE_LOCAL_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
)
_QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def default_count() -> int:
    """`OARLOCK_NUM_THREADS`, else `OMP_NUM_THREADS`, else this process's share of the cores."""
    own = os.environ.get("OARLOCK_NUM_THREADS", "")
    if own and not (own.isdecimal() and 0 < int(own) <= MAX_THREADS):
        raise ValueError(f"OARLOCK_NUM_THREADS must be from 1 to {MAX_THREADS}, but is {own!r}.")
    asked = own or os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), MAX_THREADS)
    own_cores, ranks = _cores_of(os.getpid()), _local_ranks()
    # A starter may have bound each rank to its share already. Its own cores are the whole.
    shared = own_cores | _cores_of(os.getppid()) if ranks > 1 else own_cores
    share = min(len(shared), cgroup_limit(Path("/"))) // ranks
    return max(min(len(own_cores), share), 1)


def _local_ranks() -> int:
    """How many ranks of a distributed job are on this host. Slurm writes `4(x2),3` for three."""
    texts = filter(None, map(os.environ.get, _LOCAL_SIZES))
    count = re.match(r"[1-9]\d*", next(texts, ""))
    return int(count[0]) if count else 1


def _cores_of(process: int) -> set[Hashable]:
    """Physical ones: two threads on one core would only share its vector units."""
    if sys.platform == "linux":
        try:
            processors = os.sched_getaffinity(process)
        except OSError:
            return set()
        return {physical_core(Path("/"), number) for number in processors}
    import psutil

    logical = os.cpu_count() or 1
    count = _fast_apple_cores() or psutil.cpu_count(logical=False) or logical
    if hasattr(psutil.Process, "cpu_affinity"):
        count = min(count, len(psutil.Process().cpu_affinity()))
    return set(range(count))


def _fast_apple_cores() -> int:
    """Apple's efficiency cores are several times slower, and every kernel would wait for them."""
    count = ctypes.c_int(0)
    if sys.platform == "darwin":
        size, name = ctypes.c_size_t(ctypes.sizeof(count)), b"hw.perflevel0.physicalcpu"
        ctypes.CDLL(None).sysctlbyname(
            name, ctypes.byref(count), ctypes.byref(size), None, ctypes.c_size_t(0)
        )
    return count.value


def physical_core(root: Path, processor: int) -> Hashable:
    """The same for those of Linux's processors that are threads of one core."""
    siblings = root / f"sys/devices/system/cpu/cpu{processor}/topology/thread_siblings_list"
    try:
        return siblings.read_bytes()
    except OSError:
        return processor


def nodes_for(root: Path, allowed: set[int], count: int) -> list[set[int]]:
    """For each of `count` threads, the processors of its NUMA node. Neighbours share one.

    It is empty if one node has room for all, since the system then knows best which is free.
    """
    folders = sorted(root.glob("sys/devices/system/node/node[0-9]*"))
    nodes = [allowed & {int(path.name[3:]) for path in each.glob("cpu[0-9]*")} for each in folders]
    sizes = [len({physical_core(root, processor) for processor in node}) for node in nodes]
    if count <= max(sizes, default=count) or sum(map(bool, sizes)) < 2:
        return []
    by_core = [node for node, size in zip(nodes, sizes) for _ in range(size)]
    return [by_core[thread * len(by_core) // count] for thread in range(count)]


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []


def _cgroups(root: Path) -> Iterator[tuple[Path, str]]:
    """The folder and the kind of this process's cgroup, and of each parent that it can see."""
    own = {}
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(root / "proc/self/mountinfo"):
        fields, _, rest = line.partition(" - ")
        (top, point), kind = fields.split()[3:5], rest.partition(" ")[0]
        if kind in own:  # A container may see only its own group, as the top of the mount.
            inner = own[kind].relative_to(top).parts if own[kind].is_relative_to(top) else ()
            for depth in range(len(inner) + 1):
                yield root.joinpath(point.lstrip("/"), *inner[:depth]), kind


def cgroup_limit(root: Path) -> int:
    """The tightest quota of processor time, in whole cores."""
    limits = [MAX_THREADS]
    for folder, kind in _cgroups(root):
        with contextlib.suppress(ValueError):  # There is none, or it is "max".
            words = " ".join(line for name in _QUOTA_FILES[kind] for line in _lines(folder / name))
            quota, period = map(int, words.split())
            limits += [math.ceil(quota / period)] if quota > 0 else []
    return min(limits)
