"""What `launch` and `spawn` share: the environment of a rank, and the words for its end."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence

from .._core import gpus

GRACE_SECONDS = 5.0  # Between asking a rank to end and killing it.
POLL_SECONDS = 0.05
FIRST_PORT = 6070

_FOREIGN = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_", "MPI_LOCAL")  # Of a starter that started us.


def require_posix(name: str) -> None:
    """Ranks inherit sockets, and end with their process groups."""
    if sys.platform == "win32":
        raise NotImplementedError(
            f"{name} does not work on Windows. Run the script with plain `python`, where one "
            "process uses every core, or use WSL."
        )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def device_numbers(asked: Sequence[str] | None) -> list[str]:
    """The GPUs for a host's ranks, by default all. As in Paddle, they are asked for by the names
    that `CUDA_VISIBLE_DEVICES` has for them, and ranks get their positions in that list.
    """
    labels, names = gpus.labels(), [name.strip() for name in asked or ()]
    if not labels:
        return names
    if unknown := [name for name in names if name not in labels]:
        raise ValueError(f"GPU {unknown[0]} is not among the visible ones, {','.join(labels)}.")
    return [str(labels.index(name)) for name in names or labels]


def environment(
    addresses: Sequence[str], sizes: Sequence[int], host: int, local_rank: int, first_port: int
) -> dict[str, str]:
    """The environment of one rank, in a job with `sizes[i]` ranks at `addresses[i]`.

    Programs read the endpoints as names of the ranks. Nothing listens on them.
    """
    ranks = [address for address, size in zip(addresses, sizes) for _ in range(size)]
    endpoints = [
        f"{address}:{first_port + ranks[:rank].count(address)}"
        for rank, address in enumerate(ranks)
    ]
    rank = sum(sizes[:host]) + local_rank
    facts = {
        "PADDLE_TRAINER_ID PADDLE_GLOBAL_RANK PMI_RANK": rank,
        "PADDLE_TRAINERS_NUM PADDLE_GLOBAL_SIZE PMI_SIZE": len(ranks),
        "PADDLE_LOCAL_RANK PADDLE_RANK_IN_NODE MPI_LOCALRANKID": local_rank,
        "PADDLE_LOCAL_SIZE MPI_LOCALNRANKS": sizes[host],
        "PADDLE_NNODES": len(sizes),
        "PADDLE_MASTER": endpoints[0],
        "PADDLE_CURRENT_ENDPOINT": endpoints[rank],
        "PADDLE_TRAINER_ENDPOINTS": ",".join(endpoints),
        "PADDLE_DISTRI_BACKEND": "gloo",
    }
    inherited = {name: text for name, text in os.environ.items() if not name.startswith(_FOREIGN)}
    if "OMP_NUM_THREADS" not in inherited:  # NumPy's own threads must share the cores too.
        inherited.setdefault("OPENBLAS_NUM_THREADS", str(max(usable_cores() // sizes[host], 1)))
    return inherited | {name: str(fact) for names, fact in facts.items() for name in names.split()}


def describe_end(rank: int, status: int) -> str:
    if status >= 0:
        return f"Rank {rank} failed with exit status {status}."
    return f"Rank {rank} was ended by signal {-status} ({signal.strsignal(-status)})."
