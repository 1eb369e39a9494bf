"""Fleet's collective mode: joining a job, and wrapping a model and an optimizer for it."""

from __future__ import annotations

import copy
import os
from typing import Any, TypeVar

import numpy as np
from typing_extensions import Self

from ..._core.dtypes import array_of
from ..._core.job import local_rank
from ..._core.tensor import literal
from ...nn import Layer, SyncBatchNorm
from .._collectives import ReduceOp, all_reduce, barrier
from .._converted import needs_python
from .._objects import all_gather_object
from .._unsupported import ADVICE
from ..collective import get_rank, get_world_size
from ..parallel import DataParallel, ParallelEnv, init_parallel_env
from ._models import ShardingParallel, TensorParallel
from ._optimizer import HybridParallelOptimizer
from ._strategy import DistributedStrategy
from ._streams import model_parallel_random_seed
from ._topology import HybridCommunicateGroup, ParallelMode

Wrapped = TypeVar("Wrapped")


class PaddleCloudRoleMaker:
    """Says whether a job is collective. The ranks' roles come from the environment."""

    def __init__(self, is_collective: bool = False, **kwargs: Any) -> None:
        self._is_collective = is_collective


def _check_world(name: str, comm_world: str) -> None:
    if comm_world not in ("worker", "all"):
        raise ValueError(
            f"{name}: a job has only workers, so comm_world must be 'worker' or 'all', but got "
            f"{comm_world!r}."
        )


class UtilBase:
    """Collectives on plain values."""

    @needs_python
    def all_reduce(self, input: Any, mode: str = "sum", comm_world: str = "worker") -> np.ndarray:
        _check_world("all_reduce", comm_world)
        if mode not in ("sum", "max", "min"):
            raise ValueError(f"all_reduce: mode must be sum, max or min, but got {mode!r}.")
        values = literal(array_of(input))
        all_reduce(values, getattr(ReduceOp, mode.upper()))
        return values.numpy()

    @needs_python
    def all_gather(self, input: Any, comm_world: str = "worker") -> list[Any]:
        _check_world("all_gather", comm_world)
        values: list[Any] = []
        all_gather_object(values, input)
        return values

    def barrier(self, comm_world: str = "worker") -> None:
        _check_world("barrier", comm_world)
        barrier()

    def get_file_shard(self, files: list[str]) -> list[str]:
        """This rank's run of `files`. The first ranks get one more if they do not divide evenly."""
        return [files[i] for i in np.array_split(range(len(files)), get_world_size())[get_rank()]]

    def print_on_rank(self, message: str, rank_id: int) -> None:
        if get_rank() == rank_id:
            print(message)


class Fleet:
    """A collective job. The functions of `paddle.distributed.fleet` are those of one Fleet."""

    def __init__(self) -> None:
        self.util = UtilBase()
        self._user_defined_strategy = DistributedStrategy()

    def init(
        self,
        role_maker: PaddleCloudRoleMaker | None = None,
        is_collective: bool = False,
        strategy: DistributedStrategy | None = None,
        log_level: int | str = "INFO",
    ) -> Self:
        """Join the job."""
        collective = is_collective or (role_maker is not None and role_maker._is_collective)
        if not collective and os.environ.get("PADDLE_PSERVERS_IP_PORT_LIST"):
            raise NotImplementedError(f"fleet.init: parameter servers are not supported. {ADVICE}")
        init_parallel_env()
        strategy = copy.deepcopy(strategy or DistributedStrategy())
        # Programs look for `_hcg` to learn of `init`.
        self._hcg = HybridCommunicateGroup(strategy._topology(get_world_size()))
        self._user_defined_strategy = strategy
        if self._mode() == ParallelMode.TENSOR_PARALLEL:
            seed = strategy.tensor_parallel_configs["tensor_init_seed"]
            model_parallel_random_seed(None if seed == -1 else seed)
        return self

    def _mode(self) -> int:
        return (
            self._hcg.get_parallel_mode() if hasattr(self, "_hcg") else ParallelMode.DATA_PARALLEL
        )

    def get_hybrid_communicate_group(self) -> HybridCommunicateGroup:
        assert hasattr(self, "_hcg"), "Call fleet.init first."  # Programs catch this type.
        return self._hcg

    def distributed_model(self, model: Layer) -> Layer:
        """`model`, wrapped as the strategy says. A lone process gets `model` itself."""
        strategy = self._user_defined_strategy
        if get_world_size() == 1:
            return model
        if strategy.sync_batch_norm:
            model = SyncBatchNorm.convert_sync_batchnorm(model)
        if self._mode() == ParallelMode.TENSOR_PARALLEL:
            return TensorParallel(model, self._hcg, strategy)
        if self._mode() == ParallelMode.SHARDING_PARALLEL:
            return ShardingParallel(model, self._hcg, strategy)
        return DataParallel(
            model,
            comm_buffer_size=strategy.fuse_grad_size_in_MB,
            last_comm_buffer_size=strategy.last_comm_group_size_MB,
            find_unused_parameters=strategy.find_unused_parameters,
        )

    def distributed_optimizer(
        self, optimizer: Any, strategy: DistributedStrategy | None = None
    ) -> Any:
        """`optimizer`, wrapped if the model is sharded or split. DataParallel needs no wrapper."""
        if strategy is not None:
            strategy._topology(get_world_size())  # It may refuse, but `init` has made the groups.
            self._user_defined_strategy = copy.deepcopy(strategy)
        if self._mode() == ParallelMode.DATA_PARALLEL:
            return optimizer
        return HybridParallelOptimizer(optimizer, self._hcg, self._user_defined_strategy)

    def distributed_scaler(self, scaler: Wrapped) -> Wrapped:
        """`scaler` itself: every one learns of an overflow on another rank."""
        return scaler

    def worker_index(self) -> int:
        return get_rank()

    def worker_num(self) -> int:
        return get_world_size()

    def is_first_worker(self) -> bool:
        return get_rank() == 0

    def is_worker(self) -> bool:
        return True

    def is_server(self) -> bool:
        return False

    def worker_endpoints(self, to_string: bool = False) -> list[str] | str:
        endpoints = ParallelEnv().trainer_endpoints
        return ",".join(endpoints) if to_string else endpoints

    def local_rank(self) -> int:
        """This rank's position among those on its host."""
        return local_rank()

    def barrier_worker(self) -> None:
        barrier()
