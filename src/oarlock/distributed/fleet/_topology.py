"""How a job divides its ranks among the kinds of parallelism."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._communicator import Communicator
from .._runtime import default_timeout
from ..collective import Group, _get_global_group, get_rank, get_world_size, new_group

SHORT_NAMES = {"data": "dp", "pipe": "pp", "sharding": "sharding", "sep": "sep", "model": "mp"}
_latest: list[HybridCommunicateGroup] = []


class ParallelMode:
    DATA_PARALLEL = 0
    TENSOR_PARALLEL = 1
    PIPELINE_PARALLEL = 2
    SHARDING_PARALLEL = 3
    SEGMENT_PARALLEL = 4


class CommunicateTopology:
    """The ranks, laid out row-major on a grid with an axis for each kind of parallelism."""

    def __init__(
        self,
        hybrid_group_names: Sequence[str] = ("data", "pipe", "sharding", "sep", "context", "model"),
        dims: Sequence[int] = (1, 1, 1, 1, 1, 1),
    ) -> None:
        self._names, self._grid = list(hybrid_group_names), np.arange(math.prod(dims)).reshape(dims)
        self.coordinate: Any = collections.namedtuple("Coordinate", self._names)  # type: ignore[misc]

    def get_hybrid_group_names(self) -> list[str]:
        return self._names

    def get_dim(self, axis_name: str) -> int:
        return int(self._grid.shape[self._names.index(axis_name)])

    get_dim_size = get_dim

    def world_size(self) -> int:
        return self._grid.size

    def get_rank(self, **args: int) -> int:
        return int(self._grid[self.coordinate(**args)])

    def get_coord(self, rank: int) -> Any:
        return self.coordinate(*map(int, np.unravel_index(rank, self._grid.shape)))

    def get_rank_from_stage(self, global_rank: int, **kwargs: int) -> int:
        """The rank whose coordinates are those of `global_rank`, but for the given ones."""
        return self.get_rank(**self.get_coord(global_rank)._asdict() | kwargs)

    def get_axis_list(self, axis_name: str, index: int) -> list[int]:
        """The ranks at one position of an axis."""
        return [*map(int, np.ravel(self._grid.take(index, self._names.index(axis_name))))]

    def get_comm_list(self, axis_name: str) -> list[list[int]]:
        """Each line of ranks along an axis."""
        lines = np.moveaxis(self._grid, self._names.index(axis_name), -1)
        return list(lines.reshape(-1, lines.shape[-1]).tolist())


def alone() -> Group:
    return Group(-1, [get_rank()], Communicator([get_rank()], 0, default_timeout(), None))


def _own_line(topology: CommunicateTopology, kind: str) -> Group:
    if kind not in topology.get_hybrid_group_names():
        return alone()
    if topology.get_dim(kind) == topology.world_size() and kind == "data":
        return _get_global_group()
    (ranks,) = (line for line in topology.get_comm_list(kind) if get_rank() in line)
    return new_group(ranks) if len(ranks) > 1 else alone()


class HybridCommunicateGroup:
    """This rank's group for each kind of parallelism. Layers use the latest that was made.

    For the kinds `data`, `model`, `pipe`, `sharding` and `sep`, it has `get_<kind>_parallel_`
    `group`, `rank`, `world_size` and `group_src_rank`.
    """

    _dp_comm_group: Group
    _sharding_comm_group: Group
    _mp_comm_group: Group

    def __init__(self, topology: CommunicateTopology) -> None:
        built = {"data", "sharding", "model"} & {*topology.get_hybrid_group_names()}
        if not get_world_size() == topology.world_size() == math.prod(map(topology.get_dim, built)):
            raise ValueError(
                "HybridCommunicateGroup: the axes data, sharding and model must hold all of the "
                f"{get_world_size()} ranks. No other kind of parallelism is supported."
            )
        self._topo, self.global_rank, self.nranks = topology, get_rank(), get_world_size()
        for kind, short in SHORT_NAMES.items():
            group = _own_line(topology, kind)
            vars(self).update({f"_{short}_comm_group": group, f"_{short}_degree": group.nranks})
        _latest[:] = [self]

    def topology(self) -> CommunicateTopology:
        return self._topo

    def get_parallel_mode(self) -> int:
        if self._mp_comm_group.nranks > 1:
            return ParallelMode.TENSOR_PARALLEL
        if self._sharding_comm_group.nranks > 1:
            return ParallelMode.SHARDING_PARALLEL
        return ParallelMode.DATA_PARALLEL

    def get_global_rank(self) -> int:
        return self.global_rank

    def get_stage_id(self) -> int:
        return 0

    def get_rank_from_stage(self, stage_id: int, **kwargs: int) -> int:
        return self._topo.get_rank_from_stage(self.global_rank, pipe=stage_id, **kwargs)

    def get_check_parallel_group(self, sharding: bool = False) -> Group:
        """The ranks that share one batch."""
        return self._mp_comm_group


def _add_questions(kind: str, attribute: str) -> None:
    answers = {
        "group": lambda self: getattr(self, attribute),
        "rank": lambda self: getattr(self, attribute).rank,
        "world_size": lambda self: getattr(self, attribute).nranks,
        "group_src_rank": lambda self: getattr(self, attribute).ranks[0],
    }
    for question, answer in answers.items():
        setattr(HybridCommunicateGroup, f"get_{kind}_parallel_{question}", answer)


for _kind, _short in SHORT_NAMES.items():
    _add_questions(_kind, f"_{_short}_comm_group")


def model_group() -> Group:
    """The ranks that split the model's tensors. Before `fleet.init`, each rank is on its own."""
    return _latest[0]._mp_comm_group if _latest else alone()
