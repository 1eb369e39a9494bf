"""This process's place in a distributed job, as whatever started it has put in the environment.

Paddle's variables make it a rank at once. `srun` and `mpiexec` also start tasks that have nothing
to do with each other, so their variables count only once the program has asked to join a job.
"""

from __future__ import annotations

import os
import warnings
from typing import NamedTuple, Protocol

from . import gpus
from .tensor import Tensor

# The rank, the number of ranks, and the rank on this host.
_OWN = ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_LOCAL_RANK")
_FOREIGN = (  # One starter may run inside another, so the innermost is first.
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)

_has_acted_alone = False  # Whether `position` has answered for a task that might yet join a job.


class Position(NamedTuple):
    rank: int
    size: int


def _stated(*starters: tuple[str, str, str]) -> Position:
    for rank_name, size_name, _ in starters:
        if size_name in os.environ:
            rank, size = os.environ.get(rank_name, "0"), os.environ[size_name]
            if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
                raise ValueError(f"{rank_name}={rank} is not a rank among {size_name}={size}.")
            return Position(int(rank), int(size))
    return Position(0, 1)


def is_undecided() -> bool:
    """Whether this is one of a foreign starter's several tasks, and has not asked for a job."""
    return _OWN[1] not in os.environ and _stated(*_FOREIGN).size > 1


def position() -> Position:
    """Which of how many ranks this process is. Outside a job, it is rank 0 of 1."""
    global _has_acted_alone
    _has_acted_alone = _has_acted_alone or is_undecided()
    return _stated(_OWN)


def join() -> None:
    """Become the rank that a foreign starter offers. Workers inherit Paddle's variables."""
    if not is_undecided():
        return
    rank, size = _stated(*_FOREIGN)
    os.environ.update(zip(_OWN, map(str, (rank, size, _task_on_host()))))
    if _has_acted_alone:
        warnings.warn(
            f"This process is now rank {rank} of {size}, but has already acted as rank 0 of 1. "
            "Under srun or mpiexec, call init_parallel_env before anything that depends on the "
            "rank, such as get_rank, the length of a sampler, or set_device.",
            stacklevel=3,
        )


def _task_on_host() -> int:
    texts = (os.environ.get(name) for _, _, name in (_OWN, *_FOREIGN))
    return int(next(filter(None, texts), 0))


def local_rank() -> int:
    """This rank's position among those on its host."""
    return _task_on_host() if position().size > 1 else 0


def selected_device() -> int | None:
    """The accelerator that the launcher's `--gpus` has given to this rank."""
    first = os.environ.get("FLAGS_selected_gpus", "").partition(",")[0]  # noqa: SIM112
    return int(first) if first.isdecimal() else None


def device_number() -> int:
    """Which of its host's accelerators to use. Lone tasks spread over them as ranks do."""
    if (number := selected_device()) is not None:
        return number
    return _task_on_host() % (len(gpus.labels()) or 1)  # Slurm may show each task only its own.


class Job(NamedTuple):
    """What the devices of several processes need to find each other."""

    rank: int
    size: int
    is_on_one_host: bool
    coordinator: str  # The address at which rank 0 is to listen.
    shares_devices: bool  # Whether two ranks have the same one.


class Peers(Protocol):
    """The other ranks, for the layers below `distributed`. Every rank must make each call."""

    def meeting(self, device: str) -> Job:
        """Where the ranks' devices are to meet. `device` names this one's within its host."""

    def total(self, x: Tensor, what: str) -> Tensor:
        """The sum of every rank's `x`, through which gradients flow."""


peers: Peers  # Set as the package is imported.
