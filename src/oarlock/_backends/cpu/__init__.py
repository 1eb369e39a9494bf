"""The CPU back end. LLVM and the kernels load on first use."""

from __future__ import annotations

import operator

from .backend import CpuBackend
from .runtime.cores import MAX_THREADS

backend = CpuBackend()


def get_num_threads() -> int:
    """How many threads a CPU kernel may use."""
    return backend.threads


def set_num_threads(count: int) -> None:
    """Let each CPU kernel use up to `count` threads, the calling one included."""
    if not 1 <= operator.index(count) <= MAX_THREADS:
        raise ValueError(
            f"set_num_threads: the count must be from 1 to {MAX_THREADS}, not {count}."
        )
    backend.threads = operator.index(count)


def describe() -> dict[str, str]:
    """The back end's settings, for people."""
    from .codegen.cache import DiskCache
    from .codegen.targets import runnable_targets

    target, cache = backend.target, DiskCache()
    try:
        available = ", ".join([*(each.name for each in runnable_targets()), "numpy"])
    except (ImportError, OSError):  # LLVM does not load.
        available = "numpy"
    entries = cache.entries()
    megabytes = sum(path.stat().st_size for path in entries) / 1e6
    in_use = f"{cache.folder} ({len(entries)} kernels, {megabytes:.1f} MB)"
    return {
        "CPU target": f"{target.name if target else 'numpy'} (available: {available})",
        "threads": str(backend.threads),
        "kernel cache": in_use if cache.folder else f"off: {cache.problem}",
    }
