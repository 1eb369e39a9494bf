"""Optimizers for a model whose tensors, or whose optimizer's state, are divided among ranks.

Each parameter has one owner in its sharding group, which keeps its state and updates it. So any
rule works as it is, on whole parameters, and the state keeps its usual names and shapes.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ..._autograd.backward import clear_gradient, gradient_of
from ..._autograd.writes import update
from ..._core.devices import beside
from ..._core.dtypes import float32, float64, widened
from ..._core.signals import held
from ..._core.state import exactly
from ..._core.tensor import Tensor, constant, literal
from ..._primitives.elementwise import astype
from ..._primitives.indexing import SelectedRows
from ...nn import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from ...nn._clip import _rescale, _shrinkage, _square_norm, _wants_clipping
from ...optimizer import LBFGS, Lamb, Optimizer
from ...utils._unsupported import refusals
from .._absence import outline_of
from .._collectives import ReduceOp, all_reduce, broadcast
from .._converted import needs_python
from .._objects import all_gather_object
from .._reducer import average
from ..collective import Group
from ._parts import is_split, mark, part_of
from ._topology import HybridCommunicateGroup

_NONE, _SPARSE, _DENSE = range(3)  # Kinds of gradient. Each takes in those before it.


def assign_owners(parameters: Iterable[Tensor], count: int) -> dict[str, int]:
    """A rank for each name: the largest parameter first, to the rank that has least.

    Frozen parameters have no state, so they are balanced apart.
    """
    owners, loads = {}, {True: [0] * count, False: [0] * count}
    for parameter in sorted(parameters, key=lambda x: -math.prod(x._shape)):
        if parameter.name in owners:
            raise ValueError(f"Two parameters have the name {parameter.name!r}.")
        load = loads[parameter.stop_gradient]
        owners[parameter.name] = owner = load.index(min(load))
        load[owner] += math.prod(parameter._shape)
    return owners


def largest_over(group: Group, numbers: Sequence[int]) -> list[int]:
    values = literal(np.array(numbers, np.int64))
    all_reduce(values, ReduceOp.MAX, group)
    return list(values.tolist())


def _gradient_kind(parameter: Tensor) -> int:
    if parameter.stop_gradient or (grad := gradient_of(parameter)) is None:
        return _NONE
    return _SPARSE if isinstance(grad, SelectedRows) else _DENSE


class _Proxy:
    """Has the attributes of `_inner_opt`, to read and to write, beside those that it declares."""

    _inner_opt: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_inner_opt":
            raise AttributeError(name)
        return getattr(self._inner_opt, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = any(name in getattr(kind, "__annotations__", ()) for kind in type(self).__mro__)
        (super() if is_own else self._inner_opt).__setattr__(name, value)


class DividedOptimizer(_Proxy):
    """Steps `optimizer` as one process would that had the whole model and every rank's batch.

    The ranks of `sharding` and `data` have batches of their own, and those of `model` split some
    tensors. `optimizer` is left with the parameters that this rank owns.
    """

    _parameter_list: list[Tensor]  # All of them, whoever owns them.
    _param2rank: dict[str, int]
    _members: list[list[Tensor]]  # The same, by the optimizer's groups.
    _sharding: Group
    _replicas: Group
    _model: Group

    def __init__(
        self,
        optimizer: Optimizer,
        sharding: Group,
        data: Group,
        model: Group,
        others: Iterable[Tensor] = (),
    ) -> None:
        """`others` are parameters that need an owner even if `optimizer` does not have them."""
        self._inner_opt = optimizer
        self._sharding, self._replicas, self._model = sharding, data, model
        self._check_rule()
        self._members = [list(group["params"]) for group in self._groups()]
        self._parameter_list = [x for members in self._members for x in members]
        self._check_clips()
        distinct = {id(x): x for x in (*self._parameter_list, *others)}
        self._param2rank = assign_owners(distinct.values(), sharding.nranks)
        if sharding.nranks > 1:
            earlier = optimizer.state_dict()
            for group in self._groups():
                group["params"][:] = filter(self._owns, group["params"])
            self.set_state_dict(earlier)

    def _groups(self) -> list[dict[str, Any]]:
        groups = self._inner_opt._param_groups
        return groups if groups and isinstance(groups[0], dict) else [{"params": groups}]

    def _clips(self) -> list[Any]:
        return [group.get("grad_clip", self._inner_opt._grad_clip) for group in self._groups()]

    def _owns(self, parameter: Tensor) -> bool:
        return self._param2rank[parameter.name] == self._sharding.rank

    def _check_rule(self) -> None:
        inner, kind = self._inner_opt, type(self._inner_opt).__name__
        if not isinstance(inner, Optimizer):
            raise TypeError(f"Expected an optimizer that is not yet wrapped, but got {kind}.")
        if isinstance(inner, LBFGS) or hasattr(inner, "inner_optimizer"):
            raise NotImplementedError(f"{kind} does not work with a model that is divided.")
        if isinstance(inner, Lamb) and self._model.nranks > 1:
            raise NotImplementedError(f"{kind} needs whole tensors, so mp_degree must be 1.")

    def _check_clips(self) -> None:
        allowed = [type(None), ClipGradByGlobalNorm, ClipGradByValue]
        allowed += [] if any(map(is_split, self._parameter_list)) else [ClipGradByNorm]
        for kind in map(type, self._clips()):
            if kind not in allowed:
                raise NotImplementedError(
                    f"{kind.__name__} would see only this rank's share of the gradients. Use "
                    "ClipGradByGlobalNorm or ClipGradByValue."
                )

    @needs_python
    def step(self) -> None:
        """Exchange the gradients, update each parameter on its owner, and share the results."""
        self._average(self._sharding)
        self._average(self._replicas)
        self._step()

    def minimize(
        self,
        loss: Tensor,
        startup_program: None = None,
        parameters: None = None,
        no_grad_set: None = None,
    ) -> tuple[list[Any], list[Any]]:
        """`step`. As in Paddle, no gradient is computed."""
        if any(each is not None for each in (startup_program, parameters, no_grad_set)):
            raise NotImplementedError("minimize: a divided optimizer takes only the loss.")
        self.step()
        return [], self._inner_opt.backward(loss)

    def _average(self, group: Group) -> None:
        """A rank that has not used a parameter counts as zero."""
        if group.nranks == 1 or group._communicator is None:
            return
        with exactly(False):
            kinds = largest_over(group, [*map(_gradient_kind, self._parameter_list)])
            for parameter, kind in zip(self._parameter_list, kinds):
                if kind != _NONE:
                    average(parameter, group._communicator, sparse=kind == _SPARSE)

    def _step(self, parameters_list: object = None) -> None:
        """`step`, for gradients that have been exchanged."""
        self._check_clips()
        with held, exactly(False):
            for members, clip in zip(self._members, self._clips(), strict=True):
                if isinstance(clip, ClipGradByGlobalNorm):
                    self._clip(members, clip.clip_norm)
            with self._without_global_clips():
                self._inner_opt.step()
            if self._sharding.nranks > 1:
                self._share(self._parameter_list)

    def _clip(self, parameters: Sequence[Tensor], limit: float) -> None:
        """Clip by the norm over all ranks. A tensor that several have counts once."""
        if not parameters:
            return
        dtype = float64 if any(x.dtype is float64 for x in parameters) else float32
        own = [
            x for x in parameters if self._owns(x) and _wants_clipping(x) and not x.stop_gradient
        ]
        pairs = [(x, grad) for x in own if (grad := gradient_of(x)) is not None]
        counted = [grad for x, grad in pairs if self._model.rank == 0 or is_split(x)]
        square = astype(_square_norm(*counted), dtype) if counted else constant(0, dtype)
        square = beside(square, outline_of(parameters[0]))
        for group in (self._sharding, self._model):
            if group.nranks > 1:
                all_reduce(square, group=group)
        factor = _shrinkage(square, constant(limit, dtype))
        for _, grad in pairs:
            update(_rescale, grad, astype(factor, widened(grad.dtype)))

    @contextlib.contextmanager
    def _without_global_clips(self) -> Iterator[None]:
        holders = [(vars(self._inner_opt), "_grad_clip")]
        holders += [(group, "grad_clip") for group in self._groups() if "grad_clip" in group]
        clips = [holder[key] for holder, key in holders]
        for (holder, key), clip in zip(holders, clips):
            holder[key] = None if isinstance(clip, ClipGradByGlobalNorm) else clip
        try:
            yield
        finally:
            for (holder, key), clip in zip(holders, clips):
                holder[key] = clip

    def _share(self, parameters: Sequence[Tensor]) -> None:
        """Give every rank the new values of those that have changed."""
        group = self._sharding
        kinds = largest_over(group, [*map(_gradient_kind, parameters)])
        for parameter, kind in zip(parameters, kinds):
            if kind != _NONE:
                broadcast(parameter, group.ranks[self._param2rank[parameter.name]], group)

    @needs_python
    def _finite_everywhere(self, finite: Tensor) -> Tensor:
        """A GradScaler asks this, so that all ranks skip the same steps."""
        finite = finite.clone()
        for group in (self._sharding, self._replicas, self._model):
            all_reduce(finite, ReduceOp.MIN, group)
        return finite

    def _needs_hooks(self) -> bool:
        """Tells a GradScaler that a step runs in Python."""
        return True

    @needs_python
    def clear_grad(self, set_to_zero: bool = True) -> None:
        for parameter in self._parameter_list:
            clear_gradient(parameter, set_to_zero)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.clear_grad(not set_to_none)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "A divided optimizer keeps its parameters, and updates them only in step()."
        )

    apply_gradients = _apply_optimize = _add_param_group = _refuse

    def _entries(self, state: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Tensor, Any]]:
        """The keys that lead to each tensor of a state, its parameter, and the tensor."""
        named = {x.name: x for x in self._parameter_list}
        masters = [
            (("master_weights", key), x) for key, x in state.get("master_weights", {}).items()
        ]
        rest = [
            ((key,), x) for key, x in state.items() if key not in ("master_weights", "LR_Scheduler")
        ]
        for keys, value in masters + rest:
            name = keys[-1]
            while name and name not in named:
                name = name.rpartition("_")[0]
            if not name:
                raise ValueError(
                    f"set_state_dict: {keys[-1]!r} belongs to none of the parameters. Build the "
                    "model under paddle.utils.unique_name.guard() to get the same names again."
                )
            yield keys, named[name], value

    def state_dict(self) -> dict[str, Any]:
        """The state of this rank's parameters. That of a split one is marked as split too."""
        state: dict[str, Any] = self._inner_opt.state_dict()
        for _, parameter, value in self._entries(state):
            if (part := part_of(parameter)) and value._shape[-parameter.ndim :] == parameter._shape:
                mark(value, part._replace(axis=part.axis % parameter.ndim - parameter.ndim))
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from this rank's state, or its share of a whole one. All ranks must call."""
        own = {key: state_dict[key] for key in state_dict.keys() & {"LR_Scheduler"}}
        given, kept = set(), set()
        for keys, parameter, value in self._entries(state_dict):
            given.add(parameter.name)
            if self._owns(parameter):
                kept.add(parameter.name)
                holder = own.setdefault(keys[0], {}) if len(keys) > 1 else own
                holder[keys[-1]] = value[_own_region(parameter, tuple(value.shape))]
        everyone: list[tuple[set[str], set[str]]] = []
        all_gather_object(everyone, (given, kept), self._sharding)
        offered, taken = (set().union(*names) for names in zip(*everyone))
        if lost := offered - taken:
            raise ValueError(
                f"set_state_dict: the rank that owns {min(lost)} was not given its state. To "
                "resume on other ranks, save with paddle.distributed.save_state_dict."
            )
        self._inner_opt.set_state_dict(own)

    load_state_dict = set_state_dict


def _own_region(parameter: Tensor, shape: tuple[int, ...]) -> tuple[slice, ...]:
    """This rank's part of some state of `parameter`, which may be whole or that part already."""
    part, whole = part_of(parameter), tuple(slice(0, size) for size in shape)
    if part is None or shape[-parameter.ndim :] != part.whole_shape(parameter._shape):
        return whole
    return whole[: -parameter.ndim] + part.region(shape[-parameter.ndim :])


class DygraphShardingOptimizer(DividedOptimizer):
    """Fleet's sharding: each rank keeps the state of some parameters."""

    def __init__(self, optimizer: Optimizer, hcg: HybridCommunicateGroup) -> None:
        super().__init__(
            optimizer, hcg._sharding_comm_group, hcg._dp_comm_group, hcg._mp_comm_group
        )

    def reduce_gradients(self, parameter_list: object, hcg: object) -> None:
        """Average all the gradients over the sharding group, for a caller of `_step`."""
        self._average(self._sharding)


class HybridParallelOptimizer(_Proxy):
    """What `fleet.distributed_optimizer` gives. Libraries look inside it, by Paddle's names."""

    _hcg: HybridCommunicateGroup
    _sharding_enable: bool
    _dp_enable: bool

    def __init__(
        self, optimizer: Any, hcg: HybridCommunicateGroup, strategy: object = None
    ) -> None:
        sharding, data = hcg._sharding_comm_group, hcg._dp_comm_group
        self._hcg = hcg
        self._sharding_enable, self._dp_enable = sharding.nranks > 1, data.nranks > 1
        if isinstance(optimizer, DividedOptimizer):
            self._inner_opt = optimizer
        elif self._sharding_enable:
            self._inner_opt = DygraphShardingOptimizer(optimizer, hcg)
        else:
            self._inner_opt = DividedOptimizer(optimizer, sharding, data, hcg._mp_comm_group)


globals().update(refusals("sharding with split_param", "DygraphShardingOptimizerV2"))
