"""Groups of ranks, and joining the job."""

from __future__ import annotations

import datetime
import itertools
from collections.abc import Sequence
from typing import Any

from .._core.job import position
from .._ops.arguments import as_ints
from ._communicator import Communicator
from ._converted import needs_python
from ._runtime import default_timeout, runtime

__all__ = [
    "destroy_process_group",
    "get_backend",
    "get_group",
    "get_rank",
    "get_world_size",
    "is_available",
    "is_initialized",
    "new_group",
]

_groups: dict[int, Group] = {}
_ids = itertools.count(1)
_worlds = itertools.count()


class Group:
    """Some ranks of the job. `rank` is this process's position among them, or -1."""

    backend = "GLOO"  # What Paddle calls its CPU collectives, and what programs test for.

    def __init__(self, id: int, ranks: Sequence[int], communicator: Communicator | None) -> None:
        self.id, self.ranks, self.name = id, list(ranks), f"_default_pg{id or ''}"
        self.rank = communicator.rank if communicator else -1
        self.nranks, self.world_size = len(ranks), len(ranks) if communicator else -1
        self._communicator = communicator

    def is_member(self) -> bool:
        return self._communicator is not None

    def get_group_rank(self, rank: int) -> int:
        """The position in this group of a rank of the job, or -1."""
        return self.ranks.index(rank) if self.is_member() and rank in self.ranks else -1

    def get_global_rank(self, rank: int) -> int:
        """The rank in the job of a position in this group, or -1."""
        return self.ranks[rank] if 0 <= rank < self.world_size else -1

    def __repr__(self) -> str:
        return f"rank: {self.rank}, nranks: {self.nranks}, id: {self.id}, ranks: {self.ranks}"


def _get_global_group() -> Group:
    """The group of all ranks. The first call waits for all of them to make it."""
    rank, size = position()
    if 0 not in _groups or len(_groups[0].ranks) != size:
        handle = runtime().mpi.COMM_WORLD.Dup() if size > 1 else None
        world = Communicator(range(size), rank, default_timeout(), handle, next(_worlds))
        _groups[0] = Group(0, range(size), world)
    return _groups[0]


def communicator_of(name: str, group: Group | None) -> Communicator | None:
    """The communicator of `group`, by default of all ranks. None if this rank is not a member."""
    if group is not None and not isinstance(group, Group):
        raise TypeError(f"{name}: group must come from new_group, but got {group!r}.")
    return (group or _get_global_group())._communicator


def position_in(name: str, communicator: Communicator, rank: Any) -> int:
    """Where a rank of the job stands in a group."""
    if rank not in communicator.members:
        raise ValueError(f"{name}: rank {rank} is not in the group {list(communicator.members)}.")
    return communicator.members.index(rank)


@needs_python
def new_group(
    ranks: Sequence[int] | None = None,
    backend: str | None = None,
    timeout: datetime.timedelta | None = None,
    nccl_comm_init_option: int = 0,
    nccl_config: Any = None,
) -> Group:
    """A group of `ranks`, by default of all. Every rank of the job must call this, member or not.

    Whatever `backend` names, MPI does the work.
    """
    world = communicator_of("new_group", None)
    assert world is not None
    members = list(world.members) if ranks is None else sorted(as_ints("new_group", ranks))
    if not members or len({*members} & {*world.members}) != len(members):
        raise ValueError(f"new_group: {members} are not distinct ranks of a job of {world.size}.")
    seconds = default_timeout() if timeout is None else timeout.total_seconds()
    group = Group(next(_ids), members, world.subset(members, seconds))
    _groups[group.id] = group
    return group


def get_group(id: int = 0) -> Group | None:
    """The group with this `id`, if there is one. Group 0 holds all ranks."""
    return _groups.get(id) if id else _get_global_group()


def destroy_process_group(group: Group | None = None) -> None:
    """Forget `group`, or by default every group. MPI itself ends with the process."""
    if group is None or group.id == 0:
        _groups.clear()
    else:
        _groups.pop(group.id, None)


def is_initialized() -> bool:
    """Whether this process has joined a job of several."""
    return 0 in _groups and _groups[0].nranks > 1


def is_available() -> bool:
    return True


def get_backend(group: Group | None = None) -> str:
    return Group.backend


def get_rank(group: Group | None = None) -> int:
    """This process's rank in `group`, or in the job."""
    return position().rank if group is None else group.rank


def get_world_size(group: Group | None = None) -> int:
    """The number of ranks in `group`, or in the job."""
    return position().size if group is None else group.world_size
