"""How a job divides its ranks among the kinds of parallelism: all of them are data-parallel."""

from __future__ import annotations

from typing import Any

from .._communicator import Communicator
from .._runtime import default_timeout
from ..collective import Group, _get_global_group, get_rank


class ParallelMode:
    DATA_PARALLEL = 0
    TENSOR_PARALLEL = 1
    PIPELINE_PARALLEL = 2
    SHARDING_PARALLEL = 3
    SEGMENT_PARALLEL = 4


def _alone() -> Group:
    return Group(-1, [get_rank()], Communicator([get_rank()], 0, default_timeout(), None))


class HybridCommunicateGroup:
    """The group of each kind of parallelism. For every kind but `data`, a rank is on its own.

    For the kinds `data`, `model`, `pipe`, `sharding` and `sep`, it has `get_<kind>_parallel_`
    `group`, `rank`, `world_size` and `group_src_rank`.
    """

    def get_parallel_mode(self) -> int:
        return ParallelMode.DATA_PARALLEL

    def get_global_rank(self) -> int:
        return get_rank()

    def get_stage_id(self) -> int:
        return 0

    def get_check_parallel_group(self, sharding: bool = False) -> Group:
        return _alone()


def _add_questions(kind: str, group: Any) -> None:
    answers = {
        "group": lambda self: group(),
        "rank": lambda self: group().rank,
        "world_size": lambda self: group().nranks,
        "group_src_rank": lambda self: group().ranks[0],
    }
    for question, answer in answers.items():
        setattr(HybridCommunicateGroup, f"get_{kind}_parallel_{question}", answer)


for _kind in ("data", "model", "pipe", "sharding", "sep"):
    _add_questions(_kind, _get_global_group if _kind == "data" else _alone)
