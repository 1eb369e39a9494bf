"""What all optimizers share: groups, learning rates, clipping, decay and state."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._core.backward import clear_gradient, gradient_of
from .._core.composite import Formula
from .._core.devices import beside, manager
from .._core.dtypes import DType, widened
from .._core.primitives.elementwise import astype
from .._core.primitives.indexing import SelectedRows, gather, scatter
from .._core.primitives.movement import copy, filled, reshape
from .._core.repeating import depend_on
from .._core.sparse_rows import row_totals
from .._core.state import exactly
from .._core.tensor import Tensor
from .._core.views import detach
from .._core.writes import update
from .._ops.conversion import loose_tensor
from ..regularizer import L2Decay, WeightDecayRegularizer
from ._rule import Rule, fuse, hyperparameters
from ._state import State, by_owner, match_owners
from .lr import LRScheduler

Group: TypeAlias = dict[str, Any]
Pairs: TypeAlias = list[tuple[Tensor, Tensor]]
Parameters: TypeAlias = "Iterable[Tensor] | Iterable[Group] | None"
Decay: TypeAlias = "float | WeightDecayRegularizer | None"
Clip: TypeAlias = "Callable[[Pairs], Pairs] | None"


class Plan(NamedTuple):
    """How the parameters with the same settings are updated."""

    rule: Rule
    formula: Formula
    constants: list[Tensor]
    has_master: bool
    by_rows: bool  # A sparse gradient leaves the other rows alone.


class Optimizer:
    """Changes `parameters` by their gradients.

    `parameters` may instead be dicts, each with "params" and options of its own. A group's
    "learning_rate" multiplies the optimizer's, and each group is clipped by itself. As in Paddle,
    groups take the place of the learning rate and regularizer in a `ParamAttr`.
    """

    _slot_names: tuple[str, ...] = ()
    _scalar_names: tuple[str, ...] = ()
    _decouples_decay = False  # Then "weight_decay" is not a penalty on the gradient.
    _multi_precision = False
    _lazy_mode = False
    _rescale_grad = 1.0
    _revision = 0  # Moves when the state is held in other tensors.

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        kind = type(self).__name__
        if not isinstance(learning_rate, (numbers.Real, LRScheduler)):
            raise TypeError(
                f"{kind}: learning_rate must be a number or an LRScheduler, but it is a "
                f"{type(learning_rate).__name__}. The parameters go in `parameters=`."
            )
        if parameters is None or isinstance(parameters, (Tensor, dict, set)):
            raise TypeError(
                f"{kind}: parameters must be a list of tensors, such as model.parameters(), or a "
                f"list of dicts, but it is {type(parameters).__name__}."
            )
        if grad_clip is not None and not callable(grad_clip):
            raise TypeError(f"{kind}: grad_clip must be one of paddle.nn's ClipGradBy classes.")
        self._learning_rate = learning_rate
        self.regularization = self._as_regularizer(weight_decay)
        self._grad_clip = grad_clip
        self._name = name
        self._states: dict[int, State] = {}
        self._parameter_list: list[Any] = list(parameters)
        self._param_groups = self._parameter_list
        if self._is_grouped():
            self._param_groups = []
            for group in self._parameter_list:
                self._add_param_group(group)
        else:
            self._param_groups = self._parameter_list = self._distinct(self._parameter_list)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)  # In a copy, the parameters have other identities.
        self._states = {id(state.parameter): state for state in self._states.values()}

    def _as_regularizer(self, decay: Any) -> WeightDecayRegularizer | None:
        if decay is None or isinstance(decay, WeightDecayRegularizer):
            return decay
        if isinstance(decay, numbers.Real):
            return L2Decay(float(decay))
        raise TypeError(
            f"{type(self).__name__}: weight_decay must be a number, an L1Decay or an L2Decay, but "
            f"it is a {type(decay).__name__}."
        )

    def _distinct(self, parameters: Iterable[Any]) -> list[Tensor]:
        found = list({id(parameter): parameter for parameter in parameters}.values())
        for parameter in found:
            if not isinstance(parameter, Tensor):
                raise TypeError(
                    f"{type(self).__name__}: a parameter must be a Tensor, but one is a "
                    f"{type(parameter).__name__}."
                )
        return found

    def _is_grouped(self) -> bool:
        return bool(self._param_groups) and isinstance(self._param_groups[0], dict)

    def _groups(self) -> list[Group]:
        return self._param_groups if self._is_grouped() else [{"params": self._parameter_list}]

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self._groups() for parameter in group["params"]]

    def _add_param_group(self, param_group: Group) -> None:
        kind = type(self).__name__
        if not isinstance(param_group, dict) or "params" not in param_group:
            raise ValueError(f"{kind}: each group must be a dict with the key 'params'.")
        given = param_group["params"]
        parameters = self._distinct([given] if isinstance(given, Tensor) else given)
        taken = {id(parameter) for group in self._param_groups for parameter in group["params"]}
        if not taken.isdisjoint(map(id, parameters)):
            raise ValueError(f"{kind}: a parameter is in more than one group.")
        self._param_groups.append({**param_group, "params": parameters})

    def _option(self, group: Group, name: str) -> Any:
        """The group's own value of an option, or else the optimizer's."""
        return group[name] if name in group else getattr(self, f"_{name}")

    def _require(self, holds: Any, name: str, value: Any, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {name} must be {wanted}, but it is {value}.")

    def get_lr(self) -> float:
        """The current learning rate."""
        rate = self._learning_rate
        return float(rate() if isinstance(rate, LRScheduler) else rate)

    def set_lr(self, value: float) -> None:
        """Change a learning rate that no scheduler controls."""
        if not isinstance(value, numbers.Real):
            raise TypeError(f"set_lr: expected a number, but got {type(value).__name__}.")
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("set_lr: a scheduler controls this optimizer's learning rate.")
        self._learning_rate = float(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Put the learning rate under the control of `scheduler`."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler: {type(scheduler).__name__} is not an LRScheduler.")
        self._learning_rate = scheduler

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Make the gradients zeros, or else None, which also skips a parameter in `step`."""
        for parameter in self._parameters():
            clear_gradient(parameter, set_to_zero)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        """`clear_grad`, in PyTorch's spelling."""
        self.clear_grad(not set_to_none)

    def step(self) -> None:
        """Update every parameter that has a gradient."""
        depend_on(self._arrangement)
        for group in self._groups():
            self._apply(group, _with_gradients(group["params"]))
        manager().end_step()

    def minimize(
        self,
        loss: Tensor,
        startup_program: None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], Pairs]:
        """`step`, for some of the parameters if they are named. No gradient is computed."""
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        self.apply_gradients(pairs)
        return [], pairs

    def backward(
        self,
        loss: Tensor,
        startup_program: None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
        callbacks: None = None,
    ) -> Pairs:
        """The parameters, each with the gradient that it has already. As in Paddle, that is all."""
        if startup_program is not None or callbacks is not None:
            raise ValueError("startup_program and callbacks are for static graphs only.")
        spared = {each if isinstance(each, str) else each.name for each in no_grad_set or ()}
        chosen = parameters or self._parameters()
        return _with_gradients(p for p in chosen if not (spared and p.name in spared))

    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> None:
        """`step`, with the given gradients."""
        depend_on(self._arrangement)
        waiting = {id(p): (p, grad) for p, grad in params_grads if grad is not None}
        for group in self._groups():
            self._apply(group, [waiting.pop(id(p)) for p in group["params"] if id(p) in waiting])
        self._apply({}, list(waiting.values()))
        manager().end_step()

    def _arrangement(self) -> tuple[Any, ...]:
        """What a replayed step takes for granted. Hyperparameters it reads afresh."""
        groups: list[Any] = self._param_groups if self._is_grouped() else []
        options = [
            [v for v in group.values() if not isinstance(v, (list, Tensor))] for group in groups
        ]
        return (
            self._revision,
            len(self._param_groups),
            self._grad_clip,
            self.regularization,
            options,
        )

    def _apply(self, group: Group, pairs: Pairs) -> None:
        if not pairs:
            return
        with exactly(False):
            clip = self._option(group, "grad_clip")
            self._update(group, pairs if clip is None else clip(pairs))

    def _update(self, group: Group, pairs: Pairs) -> None:
        grouped = self._is_grouped()
        scale, decay = group.get("learning_rate", 1.0), self._penalty(group)
        own_decay = None
        plans: dict[Any, Plan] = {}  # Most parameters share one.
        for parameter, grad in pairs:
            state = self._states.get(id(parameter)) or self._start(group, parameter)
            if not grouped:
                attributes = getattr(parameter, "optimize_attr", None)
                scale = attributes.get("learning_rate", 1.0) if attributes else 1.0
            if not grouped or self._decouples_decay:
                own_decay = getattr(parameter, "regularizer", None)
            key = (scale, own_decay or decay, parameter.dtype, self._traits(parameter))
            plan = plans.get(key)
            if plan is None:
                plan = plans[key] = self._plan(group, *key)
            rule, formula, constants, has_master, by_rows = plan
            if has_master is (state.master is None):  # The dtype or the setting has changed.
                state.master = self._new_master(parameter)
                self._revision += 1
            targets = [parameter] if state.master is None else [parameter, state.master]
            targets += state.slots[: rule.slots]
            if type(grad) is not SelectedRows:
                update(formula, *targets, grad, *state.scalars, *constants)
            elif by_rows:
                self._update_rows(formula, targets, grad, [*state.scalars, *constants])
            else:
                update(formula, *targets, grad._dense(), *state.scalars, *constants)

    def _penalty(self, group: Group) -> WeightDecayRegularizer | None:
        if "weight_decay" in group and not self._decouples_decay:
            return self._as_regularizer(group["weight_decay"])
        return self.regularization

    def _plan(
        self,
        group: Group,
        scale: float,
        decay: WeightDecayRegularizer | None,
        dtype: DType,
        traits: Any,
    ) -> Plan:
        rescales = self._option(group, "rescale_grad") != 1
        penalty: Any = type(decay) if decay and decay._coeff else None

        def values() -> list[Any]:
            found = self._rule(group, self.get_lr() * scale, traits)[1]
            found += [self._option(group, "rescale_grad")] if rescales else []
            return [*found, decay._coeff] if decay and penalty else found

        rule = self._rule(group, 0.0, traits)[0]
        has_master = self._multi_precision and dtype._narrow
        by_rows = self._option(group, "lazy_mode") or (rule.rests and not penalty)
        formula = fuse(rule, penalty, rescales, has_master)
        return Plan(rule, formula, hyperparameters(values, widened(dtype)), has_master, by_rows)

    def _traits(self, parameter: Tensor) -> Any:
        """Whatever else about a parameter `_rule` depends on."""
        return None

    def _rule(self, group: Group, lr: float, traits: Any) -> tuple[Rule, list[Any]]:
        """The rule, and its hyperparameters."""
        raise NotImplementedError(f"{type(self).__name__} has no update rule: override `step`.")

    def _update_rows(
        self,
        formula: Formula,
        targets: Sequence[Tensor],
        grad: SelectedRows,
        others: Sequence[Tensor],
    ) -> None:
        """A row that repeats is computed, and written, as often, each time with the same result."""
        parts = [gather(target, grad._rows) for target in targets]
        update(formula, *parts, row_totals(grad), *others)
        for target, part in zip(targets, parts):
            update(scatter, target, part, grad._rows, add=False)

    def _use_master_weights(self, use: bool) -> None:
        self._multi_precision = use
        self._revision += 1

    def _new_master(self, parameter: Tensor) -> Tensor | None:
        has_master = self._multi_precision and parameter.dtype._narrow
        return astype(detach(parameter), widened(parameter.dtype)) if has_master else None

    def _start(self, group: Group, parameter: Tensor) -> State:
        state = self._states[id(parameter)] = self._new_state(group, parameter)
        return state

    def _new_state(self, group: Group, parameter: Tensor) -> State:
        if parameter.dtype._kind != "float":
            raise TypeError(
                f"{type(self).__name__}: only floating parameters can be optimized, but "
                f"{parameter.name} is {parameter.dtype}."
            )
        slots = [self._new_slot(group, parameter) for _ in self._slot_names]
        return State(parameter, self._new_master(parameter), slots)

    def _new_slot(self, group: Group, parameter: Tensor) -> Tensor:
        return beside(filled(parameter._shape, 0, widened(parameter.dtype)), parameter)

    def state_dict(self) -> dict[str, Any]:
        """The tensors that the optimizer keeps, and its scheduler's state, by Paddle's names."""
        entries: dict[str, Any] = {}
        masters = {}
        for state in self._states.values():
            owner = state.parameter.name
            if state.master is not None:
                masters[owner] = state.master
                owner = state.master.name = f"{owner}_fp32_master_0"
            scalars = [copy(reshape(scalar, shape=(1,))) for scalar in state.scalars]
            for slot, tensor in zip(self._slot_names + self._scalar_names, state.slots + scalars):
                tensor.name = f"{owner}_{slot}_0"
                if entries.setdefault(tensor.name, tensor) is not tensor:
                    raise ValueError(f"state_dict: two parameters have the name {owner!r}.")
        if masters:
            entries["master_weights"] = masters
        if isinstance(self._learning_rate, LRScheduler):
            entries["LR_Scheduler"] = self._learning_rate.state_dict()
        return entries

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a copy of `state_dict`. If that does not fit, nothing changes."""
        saved = by_owner(state_dict, self._slot_names + self._scalar_names)
        pairs = match_owners(saved, self._parameters())
        states = {
            id(parameter): self._restored(parameter, saved[name]) for name, parameter in pairs
        }
        if isinstance(self._learning_rate, LRScheduler):
            if "LR_Scheduler" not in state_dict:
                raise ValueError(
                    "set_state_dict: the optimizer has a scheduler, but the state has no "
                    "'LR_Scheduler'."
                )
            self._learning_rate.set_state_dict(state_dict["LR_Scheduler"])
        self._states = states
        self._revision += 1

    load_state_dict = set_state_dict

    def _restored(self, parameter: Tensor, saved: Mapping[str, Any]) -> State:
        def read(slot: str, like: Tensor) -> Tensor:
            if slot not in saved:
                raise ValueError(f"set_state_dict: the state has no {slot} for {parameter.name}.")
            value = beside(loose_tensor(saved[slot]), parameter)
            shape = (1,) if slot in self._scalar_names else like._shape
            if value._shape != shape:
                raise ValueError(
                    f"set_state_dict: the {slot} of {parameter.name} must have shape "
                    f"{list(shape)}, but it has shape {list(value._shape)}."
                )
            return copy(reshape(astype(value, like.dtype), shape=like._shape))

        state = self._new_state({}, parameter)
        state.slots = list(map(read, self._slot_names, state.slots))
        state.scalars = list(map(read, self._scalar_names, state.scalars))
        if state.master is not None and "master" in saved:
            state.master = read("master", state.master)
        return state


def _with_gradients(parameters: Iterable[Tensor]) -> Pairs:
    return [
        (parameter, grad)
        for parameter in parameters
        if not parameter.stop_gradient and (grad := gradient_of(parameter)) is not None
    ]
