"""`group_sharded_parallel`: sharding the optimizer's state, the gradients and the parameters."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Sequence
from typing import Any, TypeVar

from ..._core.tensor import Tensor
from ..._formats.checkpoint import save
from ...nn import Layer
from ...optimizer import Optimizer
from ...utils._files import replace_together
from ...utils._unsupported import refusals
from .._absence import absence_of
from .._collectives import barrier, broadcast
from .._converted import needs_python
from .._wrapper import Divided
from ..collective import Group, _get_global_group
from ..fleet._models import start_alike
from ..fleet._optimizer import DividedOptimizer
from ..fleet._topology import alone, model_group
from ..parallel import DataParallel
from ._gradients import Collector
from ._parameters import Lender

__all__ = ["group_sharded_parallel", "save_group_sharded_model"]

Scaler = TypeVar("Scaler")


class ShardedOptimizer(DividedOptimizer):
    """For levels two and three, where `backward` has brought each gradient to its owner."""

    _lender: Lender | None = None

    def _average(self, group: Group) -> None:
        if group is not self._sharding:
            super()._average(group)

    def _step(self, parameters_list: object = None) -> None:
        if self._lender is not None:
            self._lender.before_update()
        super()._step()

    def _share(self, parameters: Sequence[Tensor]) -> None:
        if self._lender is not None:
            self._lender.put_away()
        super()._share([x for x in parameters if absence_of(x) is None])


class GroupSharded(Divided):
    """A sharded model. It also has the attributes of the one inside."""

    def __init__(
        self, layers: Layer, group: Group, lender: Lender | None, sync_buffers: bool
    ) -> None:
        super().__init__(layers)
        self._group, self._lender, self._sync_buffers = group, lender, sync_buffers

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("__") or "_layers" not in vars(self):
                raise
        return self._layers if name == "_layer" else getattr(self._layers, name)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        for buffer in self._layers.buffers() if self._sync_buffers else ():
            broadcast(buffer, self._group.ranks[0], self._group)
        return self._layers(*inputs, **kwargs)

    @needs_python
    def get_all_parameters(self, convert2cpu: bool = False) -> None:
        """Give every rank all the values, until training goes on. Every rank must call this.

        They stay on their device: `convert2cpu` is a hint.
        """
        if self._lender is not None:
            self._lender.gather()

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Load a whole state. Every rank must call this."""
        self.get_all_parameters()
        return super().set_state_dict(*args, **kwargs)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        self.get_all_parameters()
        return super().load_state_dict(*args, **kwargs)

    set_dict = load_dict = set_state_dict


globals().update(
    refusals(
        "sharding's inner workings", "GroupShardedOptimizerStage2", "Call group_sharded_parallel."
    )
)


def GroupShardedScaler(scaler: Scaler) -> Scaler:
    """`scaler` itself: every one learns of an overflow on another rank."""
    return scaler


def _large_parameters(model: Layer, size: int, excluded: Sequence[str | int]) -> list[Tensor]:
    layers = model.sublayers(include_self=True)
    spared = [each for each in layers if type(each).__name__ in excluded or id(each) in excluded]
    whole = {id(x) for each in spared for x in each.parameters()}
    return [x for x in model.parameters() if id(x) not in whole and math.prod(x._shape) > size]


def _check(model: Layer, optimizer: Optimizer, level: str, *groups: Group) -> None:
    name = "group_sharded_parallel"
    if level not in ("os", "os_g", "p_g_os"):
        raise AssertionError(f"{name}: level must be os, os_g or p_g_os, but it is {level!r}.")
    if not isinstance(model, Layer) or isinstance(model, (DataParallel, GroupSharded)):
        raise TypeError(f"{name}: expected a plain Layer, but got {type(model).__name__}.")
    if level != "os" and getattr(optimizer, "_lazy_mode", False):
        raise NotImplementedError(f"{name}: {level} makes gradients dense, so lazy_mode needs os.")
    others = [rank for each in groups for rank in each.ranks if rank != each.ranks[each.rank]]
    if len({*others}) < len(others) or not all(each.is_member() for each in groups):
        raise ValueError(
            f"{name}: group, dp_group and fleet's model group must share this rank and no other, "
            f"but they are {[each.ranks for each in groups]}."
        )


def group_sharded_parallel(
    model: Layer,
    optimizer: Optimizer,
    level: str,
    scaler: Scaler | None = None,
    group: Group | None = None,
    offload: bool = False,
    sync_buffers: bool = False,
    buffer_max_size: int = 2**23,
    segment_size: int = 2**20,
    sync_comm: bool = False,
    dp_group: Group | None = None,
    exclude_layer: Sequence[str | int] | None = None,
) -> tuple[GroupSharded, DividedOptimizer, Scaler | None]:
    """The model, optimizer and scaler with which `group` trains data-parallel in less memory.

    Each parameter gets an owner, which alone keeps its optimizer's state ("os"), also its gradient
    ("os_g"), and also its values ("p_g_os"). Every rank keeps the values of a parameter of at most
    `segment_size` elements, and of the layers in `exclude_layer`, which holds class names or ids.
    `dp_group` has the same shares, and other batches. `buffer_max_size` and `sync_comm` are hints.
    """
    groups = group, replicas, _ = group or _get_global_group(), dp_group or alone(), model_group()
    _check(model, optimizer, level, *groups)
    if offload and not all(x.place.is_cpu_place() for x in model.parameters()):
        raise NotImplementedError("group_sharded_parallel: offload from a device is not supported.")
    start_alike(model, group, replicas)
    kind = DividedOptimizer if level == "os" else ShardedOptimizer
    divided, lender = kind(optimizer, *groups, model.parameters()), None
    if level != "os" and group.nranks > 1:
        Collector(divided._parameter_list, divided._param2rank, group)
    if level == "p_g_os" and group.nranks > 1:
        large = _large_parameters(model, segment_size, exclude_layer or ())
        divided._lender = lender = Lender(model, large, divided._param2rank, group)
    return GroupSharded(model, group, lender, sync_buffers), divided, scaler


def save_group_sharded_model(
    model: GroupSharded, output: str | os.PathLike[str], optimizer: DividedOptimizer | None = None
) -> None:
    """Write `model.pdmodel` and `model.pdopt` in the folder `output`. Every rank must call this.

    They are whole, so `paddle.load` and `set_state_dict` take them on any number of ranks.
    """
    if not isinstance(model, GroupSharded) or not isinstance(optimizer, DividedOptimizer | None):
        raise ValueError("save_group_sharded_model: pass what group_sharded_parallel returned.")
    ranks = model._group._communicator
    assert ranks is not None
    folders = ranks.all_gather_object(os.path.abspath(output))
    writers = [*map(folders.index, dict.fromkeys(folders))]
    model.get_all_parameters()
    states = {".pdmodel": model.state_dict()}
    if optimizer is not None:
        outgoing = dict.fromkeys(writers, optimizer.state_dict())
        states[".pdopt"] = _joined(ranks.exchange_objects("save_group_sharded_model", outgoing))
    if ranks.rank in writers:
        savers = {name: functools.partial(save, state) for name, state in states.items()}
        replace_together(os.path.join(output, "model"), {".pdopt": None} | savers)
    barrier(model._group)


def _joined(shares: Sequence[dict[str, Any]]) -> dict[str, Any]:
    whole = {key: value for share in shares for key, value in share.items()}
    masters = {k: x for share in shares for k, x in share.get("master_weights", {}).items()}
    return whole | {"master_weights": masters} if masters else whole
