"""What `fleet.distributed_model` makes of a model that is split or sharded."""

from __future__ import annotations

from typing import Any

from ..._compiler.trees import leaves_of
from ..._core.tensor import Tensor
from ...nn import Layer
from .._collectives import broadcast
from .._wrapper import Divided
from ..collective import Group
from ..parallel import sync_params_buffers
from ._parts import is_split
from ._strategy import DistributedStrategy
from ._topology import HybridCommunicateGroup


def start_alike(model: Layer, *groups: Group) -> None:
    """Give each group the state of its first rank."""
    for group in groups:
        if group.nranks > 1:
            sync_params_buffers(model, group, group.ranks[0])


class ShardingParallel(Divided):
    """Starts the copies of `layers` from one state. The optimizer exchanges their gradients."""

    def __init__(
        self,
        layers: Layer,
        hcg: HybridCommunicateGroup,
        strategy: DistributedStrategy | None = None,
    ) -> None:
        super().__init__(layers)
        self._hcg, self._strategy = hcg, strategy
        start_alike(layers, hcg._sharding_comm_group, hcg._dp_comm_group)


class TensorParallel(ShardingParallel):
    """The ranks that split `layers` also get their first's whole tensors, and its inputs."""

    def __init__(
        self,
        layers: Layer,
        hcg: HybridCommunicateGroup,
        strategy: DistributedStrategy | None = None,
    ) -> None:
        super().__init__(layers, hcg, strategy)
        configs = (strategy or DistributedStrategy()).hybrid_configs["mp_configs"]
        self._group, self._shares_inputs = hcg._mp_comm_group, configs.need_broadcast_data
        self._share([x for x in layers.state_dict(use_hook=False).values() if not is_split(x)])

    def _share(self, values: Any) -> None:
        for value in leaves_of(values):
            if isinstance(value, Tensor):
                broadcast(value, self._group.ranks[0], self._group)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._shares_inputs:
            self._share((inputs, kwargs))
        return self._layers(*inputs, **kwargs)
