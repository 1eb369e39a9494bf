"""This process's place in a distributed job, as whatever started it has put in the environment."""

from __future__ import annotations

import os
from typing import NamedTuple, Protocol

from .tensor import Tensor

# The rank and the number of ranks. One starter may run inside another, so the innermost is first.
_STARTERS = (
    ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_LOCAL_RANKS = (
    "PADDLE_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "SLURM_LOCALID",
)


class Position(NamedTuple):
    rank: int
    size: int


def position() -> Position:
    """Which of how many ranks this process is. Outside a job, it is rank 0 of 1."""
    for rank_name, size_name in _STARTERS:
        if size_name in os.environ:
            rank, size = os.environ.get(rank_name, "0"), os.environ[size_name]
            if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
                raise ValueError(f"{rank_name}={rank} is not a rank among {size_name}={size}.")
            return Position(int(rank), int(size))
    return Position(0, 1)


def local_rank() -> int:
    """This rank's position among those on its host."""
    return int(next(filter(None, map(os.environ.get, _LOCAL_RANKS)), 0))


def selected_device() -> int | None:
    """The accelerator that the launcher's `--gpus` has given to this rank."""
    first = os.environ.get("FLAGS_selected_gpus", "").partition(",")[0]  # noqa: SIM112
    return int(first) if first.isdecimal() else None


def device_number() -> int:
    """Which of its host's accelerators this rank is to use."""
    return local_rank() if (number := selected_device()) is None else number


class Job(NamedTuple):
    """What the devices of several processes need to find each other."""

    rank: int
    size: int
    is_on_one_host: bool
    coordinator: str  # The address at which rank 0 is to listen.


class Peers(Protocol):
    """The other ranks, for the layers below `distributed`. Every rank must make each call."""

    def meeting(self) -> Job:
        """Where the ranks' devices are to meet."""

    def total(self, x: Tensor, what: str) -> Tensor:
        """The sum of every rank's `x`, through which gradients flow."""


peers: Peers  # Set as the package is imported.
