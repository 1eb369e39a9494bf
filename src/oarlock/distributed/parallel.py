"""Data-parallel training: every rank holds the model, and they average their gradients."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._core import gpus
from .._core.devices import current_device
from .._core.job import is_undecided, join, position, selected_device
from .._core.shapes import describe
from .._core.state import state
from .._core.tensor import Tensor
from .._ops.operators import delegating
from ..nn import Embedding, Layer
from . import parallel_helper as parallel_helper
from ._collectives import broadcast, flattened, unflattened
from ._communicator import Communicator
from ._converted import needs_python, scripted
from ._reducer import Reducer, Settings
from ._runtime import default_timeout
from ._wrapper import Divided, Wrapper
from .collective import Group, _get_global_group, _groups, communicator_of
from .collective import get_rank as get_rank
from .collective import get_world_size as get_world_size

__all__ = ["DataParallel", "ParallelEnv", "init_parallel_env"]

_MEBIBYTE = 1 << 20


def init_parallel_env(nccl_config: Any = None) -> Group | None:
    """Join the job, waiting for all its ranks, each on its own GPU. A lone process gets None."""
    if is_undecided() and _groups:
        raise RuntimeError(
            "init_parallel_env: call it before DataParallel, new_group and any collective. Under "
            "srun or mpiexec, those that came earlier have reached no other rank."
        )
    join()
    group = _get_global_group() if position().size > 1 else None
    current_device()  # GPUs meet as they are opened, which every rank must do.
    return group


class ParallelEnv:
    """This process's place in the job. As in Paddle, `local_rank` is its rank in the whole job."""

    nrings = 1

    def __init__(self) -> None:
        self.rank, self.world_size = self.local_rank, self.nranks = position()
        self.device_id = self.dev_id = selected_device() or 0
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
        self.pg_timeout = round(default_timeout() * 1000)

    @property
    def device_type(self) -> str:
        return "gpu" if gpus.identities() else "cpu"


@dataclasses.dataclass
class ParallelStrategy:
    """The older description of a job. DataParallel only checks it against the real one."""

    nranks: int = 1
    local_rank: int = 0
    trainer_endpoints: list[str] = dataclasses.field(default_factory=list)
    current_endpoint: str = ""
    nrings: int = 1


def _shared_state(layer: Layer) -> dict[str, Tensor]:
    """The parameters and persistable buffers that are the same on every rank, each once."""
    distinct: dict[int, tuple[str, Tensor]] = {}
    for name, x in layer._gather({}, True, "", False, True).items():
        if not getattr(x, "no_sync", False):
            distinct.setdefault(id(x), (name, x))
    return dict(distinct.values())


def _described(x: Tensor) -> str:
    part = "part {} of {}, ".format(*vars(x)["_split"]) if "_split" in vars(x) else ""
    return f"{part}{'frozen ' * x.stop_gradient}{describe(x._spec)}"


def _require_same_model(tensors: Mapping[str, Tensor], ranks: Communicator) -> None:
    outline = [f"{name} ({_described(x)})" for name, x in tensors.items()]
    first, *others = ranks.all_gather_object(outline)
    for member, other in zip(ranks.members[1:], others):
        for ours, theirs in itertools.zip_longest(first, other, fillvalue="nothing more"):
            if ours != theirs:
                raise ValueError(
                    f"DataParallel: the ranks have different models. Where rank "
                    f"{ranks.members[0]} has {ours}, rank {member} has {theirs}."
                )


@needs_python
def sync_params_buffers(model: Layer, comm_group: Group | None = None, src_rank: int = 0) -> None:
    """Give every rank the parameters and persistable buffers of rank `src_rank`."""
    if (ranks := communicator_of("sync_params_buffers", comm_group)) is not None:
        tensors = _shared_state(model)
        _require_same_model(tensors, ranks)
        for tensor in tensors.values():
            broadcast(tensor, src_rank, comm_group)


class DataParallel(Wrapper):
    """Starts `layers` from the first rank's state, and averages its gradients in `backward`.

    Gradients travel in buckets of `comm_buffer_size` MiB; the one that is sent last holds
    `last_comm_buffer_size`. With `find_unused_parameters`, the parameters that get a gradient may
    differ from step to step and from rank to rank.
    """

    _role = "data_parallel"

    def __init__(
        self,
        layers: Layer,
        strategy: ParallelStrategy | None = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: Group | None = None,
    ) -> None:
        super().__init__(layers)
        if any(isinstance(each, Divided) for each in layers.sublayers(include_self=True)):
            raise TypeError(
                "DataParallel and paddle.Model cannot take a model that is sharded or split: it "
                "already exchanges its gradients. Train it in a loop of your own."
            )
        self.group = group
        self.find_unused_parameters = find_unused_parameters
        self.comm_buffer_size = int(comm_buffer_size * _MEBIBYTE)
        self.last_comm_buffer_size = int(last_comm_buffer_size * _MEBIBYTE)
        self.grad_need_sync = True
        self._held_in: object = None  # The trace or capture in which `no_sync` was entered.
        self._reducer: Reducer | None = None
        if strategy is not None and strategy.nranks != get_world_size():
            raise ValueError(
                f"DataParallel: the strategy is for {strategy.nranks} ranks, but the job has "
                f"{get_world_size()}."
            )
        ranks = communicator_of("DataParallel", group)
        if ranks is not None and ranks.size > 1:
            sync_params_buffers(layers, group, ranks.members[0])
            self._reducer = self._new_reducer(ranks)

    def _new_reducer(self, ranks: Communicator) -> Reducer:
        parameters = {id(parameter) for parameter in self._layers.parameters()}
        shared = {k: x for k, x in _shared_state(self._layers).items() if id(x) in parameters}
        embeddings = (each for each in self._layers.sublayers(True) if isinstance(each, Embedding))
        tables = {id(each.weight) for each in embeddings if each._sparse}
        sparse = {name for name, x in shared.items() if id(x) in tables}
        # Ranks send a bucket at different points among their other collectives.
        own = ranks.subset(range(ranks.size), ranks.timeout)
        assert own is not None
        sizes = self.last_comm_buffer_size, self.comm_buffer_size
        return Reducer(shared, sparse, own, Settings(*sizes, self.find_unused_parameters))

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes made inside stay local, until the next exchange."""
        previous = {"grad_need_sync": self.grad_need_sync, "_held_in": self._held_in}
        # An assignment would count as a new setting of the layer, and so cause a new trace.
        vars(self).update(grad_need_sync=False, _held_in=state.watcher)
        try:
            yield
        finally:
            vars(self).update(previous)

    def _is_held_inside(self) -> bool:
        """Whether `no_sync` is part of the code that is being recorded, and not around it."""
        return self._held_in is not None and self._held_in is state.watcher

    def _announce_forward(self, reducer: Reducer, is_held: bool) -> None:
        """Tell the reducer of a forward pass, now or else before each replay."""
        is_held = is_held or self._is_held_inside()
        reducer.before_forward(lambda: self.grad_need_sync and not is_held)

    @delegating
    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._reducer is not None:
            scripted(self._announce_forward, self._reducer, self._is_held_inside())
        return self._layers(*inputs, **kwargs)

    def scale_loss(self, loss: Tensor) -> Tensor:
        """`loss` itself. Older programs call this, but gradients are averaged without it."""
        return loss

    def apply_collective_grads(self) -> None:
        """Older programs call this, but `backward` has already exchanged the gradients."""


def _coalesce_tensors(var_groups: Mapping[Any, Sequence[Tensor]]) -> list[list[Any]]:
    """For each group: all its values in one vector, its tensors, and their shapes."""
    return [[flattened(group), group, [x.shape for x in group]] for group in var_groups.values()]


def _split_tensors(coalesced_grads_and_grad_vars: Sequence[Sequence[Any]]) -> None:
    """Give the tensors of `_coalesce_tensors` the values that their vectors now hold."""
    for whole, tensors, shapes in coalesced_grads_and_grad_vars:
        for tensor, part in zip(tensors, unflattened(whole, shapes), strict=True):
            _reshape_inplace(tensor, part.shape)
            tensor.set_value(part)


def _reshape_inplace(x: Tensor, shape: Sequence[int]) -> None:
    if x.shape != shape:
        x.reshape_(shape)
