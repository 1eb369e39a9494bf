"""What all optimizers share: groups, learning rates, clipping, decay and the step."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from .._autograd.backward import clear_gradient, gradient_of
from .._autograd.sparse_rows import row_totals
from .._autograd.writes import update
from .._core.devices import manager
from .._core.dtypes import default_float, widened
from .._core.hooks import is_static
from .._core.repeating import depend_on, unrepeatable
from .._core.signals import held
from .._core.state import exactly
from .._core.state import state as thread
from .._core.tensor import Tensor
from .._ops.operands import widen
from .._ops.operators import composite
from .._primitives.composite import Formula
from .._primitives.differentiation import dense
from .._primitives.elementwise import astype
from .._primitives.indexing import SelectedRows, gather, scatter
from .._primitives.movement import copy
from ..regularizer import WeightDecayRegularizer, as_regularizer
from ._groups import Group as Group
from ._groups import ParameterGroup, Prepared, marked, own_rate, packed, refused_keys, unpacked
from ._hooks import BLOCK, Block, is_built_in, overridden
from ._keeper import StateKeeper
from ._rule import NO_PENALTY, Penalty, Plan, Rule, fuse, hyperparameters, penalty_of
from ._settings import Census, Setting, own_settings
from ._settings import Traits as Traits
from .lr import LRScheduler

Pairs: TypeAlias = list[tuple[Tensor, Tensor]]
Parameters: TypeAlias = "Iterable[Tensor] | Iterable[Group] | None"
Decay: TypeAlias = "float | WeightDecayRegularizer | None"
Clip: TypeAlias = "Callable[[Pairs], Pairs] | None"


class Optimizer(StateKeeper):
    """Changes `parameters` by their gradients.

    `parameters` may instead be dicts, each with "params" and options of its own. A group's
    "learning_rate" multiplies the optimizer's, and each group is clipped by itself. As in Paddle,
    groups take the place of the learning rate and regularizer in a `ParamAttr`.

    A subclass overrides `step`, or Paddle's hooks: `_create_accumulators`, `_append_optimize_op`
    for each parameter, and `_finish_update`. Python then runs every step, even a compiled one.
    """

    _options: tuple[str, ...] = ()  # Those that a group may set. Each is the attribute `_{name}`.
    _decouples_decay = False  # Then "weight_decay" is not a penalty on the gradient.
    _penalises_first = False  # Then `_gradients` accounts for the penalty.
    _lazy_mode = False
    _rescale_grad = 1.0
    _captured_settings: list[Any] | None = None
    _settings_vary = False  # Then a replay reads each parameter's own numbers afresh.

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
        parameters = [] if parameters is None and is_static() else parameters  # Until `minimize`.
        if parameters is None or isinstance(parameters, (Tensor, dict, set)):
            raise TypeError(
                f"{kind}: parameters must be a list of tensors, such as model.parameters(), or a "
                f"list of dicts, but it is {type(parameters).__name__}."
            )
        if grad_clip is not None and not callable(grad_clip):
            raise TypeError(f"{kind}: grad_clip must be one of paddle.nn's ClipGradBy classes.")
        self._learning_rate = learning_rate
        self.regularization = as_regularizer(f"{kind}: weight_decay", weight_decay)
        self._grad_clip = grad_clip
        self._name = name
        self._auxiliary_vars: dict[str, Any] = {}
        self._censuses: dict[int, Census] = {}  # By group.
        self._default_dict: Group = {"grad_clip": grad_clip}
        if not self._decouples_decay:
            self._default_dict["weight_decay"] = self.regularization
        self._parameter_list: list[Any] = list(parameters)
        self._param_groups = self._parameter_list
        if self._is_grouped():
            self._param_groups = []
            for group in self._parameter_list:
                self._add_param_group(group)
        else:
            self._param_groups = self._parameter_list = self._distinct(self._parameter_list)

    def _set_options(self, **options: Any) -> None:
        """Set the optimizer's own values of `_options`, which a group has unless it sets them."""
        self._default_dict.update(options)
        for name, value in options.items():
            setattr(self, f"_{name}", value)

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
        if not self._is_grouped():
            return [{"params": self._parameter_list}]
        for index, group in enumerate(self._param_groups):
            if type(group) is not ParameterGroup:  # It was put in the list directly.
                self._param_groups[index] = self._new_group(group)
            elif group.is_stale():
                group.update(self._group_entries(group.written_to_given()))
                self._settle(group)
        return self._param_groups

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self._groups() for parameter in group["params"]]

    def _add_param_group(self, param_group: Group) -> None:
        if self._param_groups and not self._is_grouped():
            raise ValueError(
                f"{type(self).__name__}: a group can be added only to an optimizer that was given "
                "groups, as in parameters=[{'params': model.parameters()}]."
            )
        self._param_groups.append(self._new_group(param_group))

    def _new_group(self, given: Group) -> ParameterGroup:
        if not isinstance(given, dict) or "params" not in given:
            kind = type(self).__name__
            raise ValueError(f"{kind}: each group must be a dict with the key 'params'.")
        members = given["params"]
        given["params"] = self._distinct([members] if isinstance(members, Tensor) else members)
        group = ParameterGroup(given, self._default_dict | self._group_entries(given))
        self._settle(group)
        return group

    def _group_entries(self, given: Group) -> Group:
        """What a group holds in place of the entries `given`."""
        return given

    def _settle(self, group: ParameterGroup) -> None:
        """Check a group that is new or has changed, and let it take effect."""
        if is_built_in(type(self)):  # A subclass may read any key.
            kind: type = type(self)
            refused = refused_keys(kind, self._options)
            for key in filter(refused.__contains__, group):
                raise ValueError(refused[key])
        others = (g for g in self._param_groups if type(g) is ParameterGroup and g is not group)
        taken = {id(parameter) for other in others for parameter in other["params"]}
        if not taken.isdisjoint(map(id, group["params"])):
            raise ValueError(f"{type(self).__name__}: a parameter is in more than one group.")
        group.hand_down(penalises=not self._decouples_decay)

    def _option(self, group: Group, name: str) -> Any:
        """The group's own value of an option, or else the optimizer's."""
        if name in group:
            return group[name]
        if type(group) is ParameterGroup and name in self._default_dict:
            return self._default_dict[name]
        return getattr(self, f"_{name}")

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

    @composite
    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Make the gradients zeros, or else None, which also skips a parameter in `step`."""
        for parameter in self._parameters():
            clear_gradient(parameter, set_to_zero)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        """`clear_grad`, in PyTorch's spelling."""
        self.clear_grad(not set_to_none)

    @composite
    def step(self) -> None:
        """Update every parameter that has a gradient."""
        if thread.watcher is not None:
            self._watch()
        with held:  # A checkpoint that a signal handler saves has all of this step, or none.
            for index, group in enumerate(self._groups()):
                self._apply(group, _with_gradients(group["params"]), index)
        manager().end_step()

    @composite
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

    @composite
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

    @composite
    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> None:
        """`step`, with the given gradients."""
        if thread.watcher is not None:
            self._watch()
        waiting = {id(p): (p, grad) for p, grad in params_grads if grad is not None}
        for index, group in enumerate(self._groups()):
            pairs = [waiting.pop(id(p)) for p in group["params"] if id(p) in waiting]
            self._apply(group, pairs, index)
        if waiting:
            self._apply({}, list(waiting.values()), 0)
        manager().end_step()

    # What a replayed step takes for granted. The options' numbers it reads afresh.

    def _watch(self) -> None:
        if self._needs_hooks():
            unrepeatable(f"{type(self).__name__} updates its parameters in Python")
            return
        settings = self._assumed(self._groups())
        if self._captured_settings not in (None, settings):
            self._settings_vary = True
        self._captured_settings = settings
        depend_on(self._arrangement)

    def _assumed(self, groups: list[Group]) -> list[Any]:
        """Parameters with equal settings share operands, until one of those has been changed."""
        found = []
        for index, group in enumerate(groups):
            parameters, census = group["params"], self._censuses.get(index)
            traits = self._traits(group, parameters)
            if census is None or not census.describes(parameters, traits):
                census = self._censuses[index] = Census(parameters, traits)
            found.append(census.marked([self._mark(group, each) for each in census.distinct]))
        return found

    def _mark(self, group: Group, setting: Setting) -> tuple[Any, ...]:
        rate, own, (ratio, decays) = setting
        kind, coeff = self._penalty(group, own)
        sizes = None if self._settings_vary else (marked(rate), own, ratio)
        return kind, decays, _identity(rate), _identity(coeff), sizes

    def _arrangement(self) -> list[Any]:
        groups = self._groups()
        found = [self._revision, self._multi_precision, self._switches(), self._assumed(groups)]
        found += self._needs_hooks(), self._skips()
        for group in groups:
            found += self._option(group, "grad_clip"), self._option(group, "rescale_grad") == 1
            for name in self._options:
                value = self._option(group, name)
                found.append(bool(value) if isinstance(value, float) else marked(value))
        return found

    def _switches(self) -> Any:
        """Whatever else decides which operations a step has."""

    # One group's step, as Paddle's subclasses know it.

    def _needs_hooks(self) -> bool:
        return bool(overridden(self))

    def _skips(self) -> bool:
        return bool(self._auxiliary_vars.get("found_inf"))

    def _set_auxiliary_var(self, key: str, val: Any) -> None:
        self._auxiliary_vars[key] = val

    def _get_auxiliary_var(self, key: str) -> Any:
        return self._auxiliary_vars.get(key)

    def _apply(self, group: Group, pairs: Pairs, index: int) -> None:
        """Where no hook is overridden, `_update` does the work of them all, for all the pairs."""
        with exactly(False):
            if self._needs_hooks():
                given = {**group, "params": pairs} if type(group) is ParameterGroup else pairs
                self._apply_optimize(None, None, given, param_group_idx=index)
            elif pairs and not self._skips():
                self._update(group, self._clipped(group, pairs))

    def _clipped(self, group: Group, pairs: Pairs) -> Pairs:
        clip = self._option(group, "grad_clip")
        return pairs if clip is None or not pairs else clip(pairs)

    def _apply_optimize(
        self,
        loss: Tensor | None,
        startup_program: None,
        params_grads: Any,
        param_group_idx: int = 0,
    ) -> list[Any]:
        """Clip, add penalties, and update. Each hook gets a group as a dict, with its "params"."""
        unrepeatable(f"{type(self).__name__} updates its parameters in Python")
        group, pairs = unpacked(params_grads)
        with exactly(False):
            pairs = self.append_regularization_ops(self._clipped(group, pairs), self.regularization)
            return self._create_optimization_pass(
                packed(group, pairs), param_group_idx=param_group_idx
            )

    def append_regularization_ops(
        self, parameters_and_grads: Pairs, regularization: WeightDecayRegularizer | None = None
    ) -> Pairs:
        """The pairs, with the slope of each one's own regularizer, or else of `regularization`."""
        return [
            (parameter, self._create_regularization_of_grad(parameter, grad, regularization))
            for parameter, grad in parameters_and_grads
        ]

    def _create_regularization_of_grad(
        self, param: Tensor, grad: Tensor, regularization: WeightDecayRegularizer | None = None
    ) -> Tensor:
        decay = getattr(param, "regularizer", None) or regularization
        if decay is None or grad is None:
            return grad
        return astype(self._penalised(param, grad, decay), grad.dtype)

    def _penalised(self, parameter: Tensor, grad: Tensor, decay: Any) -> Tensor:
        if not callable(decay):
            raise TypeError(
                f"The regularizer of {parameter.name} must be an L1Decay or an L2Decay, but it is "
                f"a {type(decay).__name__}."
            )
        unrepeatable(f"{type(decay).__name__} computes a penalty in Python")
        state, grad = self._states.get(id(parameter)), widen(dense(grad))
        weights = widen(parameter) if state is None or state.master is None else state.master
        penalised: Tensor = grad + decay(weights, grad, BLOCK)
        return penalised

    def _create_optimization_pass(
        self, parameters_and_grads: Any, param_group_idx: int = 0
    ) -> list[Any]:
        if self._skips():
            return []
        group, pairs = unpacked(parameters_and_grads)
        pairs = [pair for pair in pairs if not pair[0].stop_gradient]
        self._create_accumulators(BLOCK, packed(group, [parameter for parameter, _ in pairs]))
        for pair in pairs:
            if pair[1] is not None:
                self._append_optimize_op(BLOCK, packed(group, pair))
        self._finish_update(BLOCK, parameters_and_grads)
        return []

    def _update_param_group(self, parameters: Group) -> Any:
        """Make the options of a group the optimizer's attributes, and return its "params"."""
        for name in self._options:
            if name in parameters or name in self._default_dict:
                setattr(self, f"_{name}", parameters.get(name, self._default_dict.get(name)))
        return parameters["params"]

    def _contents(self, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return self._update_param_group(given) or given["params"]

    def _create_accumulators(self, block: Block, parameters: Any) -> None:
        """Make whatever the parameters still lack. It is called at every step."""
        if type(self)._update is Optimizer._update and type(self)._rule is Optimizer._rule:
            return  # There is no built-in rule to make anything for.
        for parameter in self._contents(parameters):
            if parameter.name not in self._already_create_accumulator:
                has_master = self._multi_precision and parameter.dtype._narrow
                owner = self._create_master_weight(parameter) if has_master else parameter
                self._add_moments_pows(owner)
                self._already_create_accumulator.add(parameter.name)

    def _add_moments_pows(self, p: Tensor) -> None:
        """Make the built-in rule's accumulators, for a parameter or its master weight."""
        self._started({}, self._state_of(p).parameter)

    def _append_optimize_op(self, block: Block, param_and_grad: Any) -> None:
        """Update one parameter, whose gradient is clipped and includes its penalty."""
        parameter, grad = pair = self._contents(param_and_grad)
        with exactly(False):
            self._update(Prepared(self._create_param_lr(pair)), [(parameter, grad)])

    def _finish_update(self, block: Block, parameters_and_grads: Any) -> None:
        """Follows the updates of a group."""

    def _global_learning_rate(self, program: None = None) -> Tensor:
        first = next((group["params"][0] for group in self._groups() if group["params"]), None)
        dtype = widened(default_float() if first is None else first.dtype)
        return copy(hyperparameters(lambda: [self.get_lr()], dtype)[0])

    def _create_param_lr(self, param_and_grad: Sequence[Tensor]) -> Tensor:
        """The learning rate of one parameter."""
        parameter = param_and_grad[0]
        depend_on(lambda: marked(own_rate(parameter)))
        rate = own_rate(parameter)
        return rate if isinstance(rate, Tensor) else self._global_learning_rate() * rate

    # The built-in rules.

    def _update(self, group: Group, pairs: Pairs) -> None:
        apart = self._settings_vary and thread.watcher is not None
        plans: dict[Any, Plan] = {}  # Most parameters share one.
        parameters = list(map(operator.itemgetter(0), pairs))
        settings = self._settings(group, parameters)
        for parameter, setting, grad in zip(parameters, settings, self._gradients(group, pairs)):
            state = self._states.get(id(parameter))
            if state is None or not state.is_started:
                state = self._started(group, parameter)
            key = id(parameter) if apart else (setting, parameter.dtype)
            plan = plans.get(key)
            if plan is None:
                plan = plans[key] = self._plan(group, parameter, setting, apart)
            rule, formula, constants, has_master, by_rows, custom_penalty = plan
            if has_master is (state.master is None):  # The dtype or the setting has changed.
                self._set_master(state, self._new_master(parameter))
            if custom_penalty is not None:
                grad = self._penalised(parameter, grad, custom_penalty)
            targets = [parameter] if state.master is None else [parameter, state.master]
            targets += state.slots[: rule.slots]
            if type(grad) is not SelectedRows:
                update(formula, *targets, grad, *state.scalars, *constants)
            elif by_rows:
                self._update_rows(formula, targets, grad, [*state.scalars, *constants])
            else:
                update(formula, *targets, grad._dense(), *state.scalars, *constants)

    def _gradients(self, group: Group, pairs: Pairs) -> Iterable[Tensor]:
        """What the rule is given for each pair."""
        return map(operator.itemgetter(1), pairs)

    def _settings(self, group: Group, parameters: Sequence[Tensor]) -> list[Setting]:
        rates, regularizers = own_settings(parameters)
        if type(group) is Prepared:
            rates = [group.rate] * len(parameters)
        return list(zip(rates, regularizers, self._traits(group, parameters)))

    def _traits(self, group: Group, parameters: Sequence[Tensor]) -> list[Traits]:
        return [(1.0, True)] * len(parameters)

    def _penalty(self, group: Group, own: Any) -> Penalty:
        """What the update adds to the gradient of a parameter whose regularizer is `own`."""
        decay = own or self.regularization
        return NO_PENALTY if decay is None or type(group) is Prepared else penalty_of(decay)

    def _plan(self, group: Group, parameter: Tensor, setting: Setting, apart: bool) -> Plan:
        """If the plan is `apart`, it serves `parameter` alone, and follows its settings."""
        dtype, (_, own, (_, decays)) = parameter.dtype, setting
        penalty, coeff = NO_PENALTY if self._penalises_first else self._penalty(group, own)
        is_eager = thread.watcher is None
        fused = penalty if isinstance(penalty, type) else None
        rescales = self._option(group, "rescale_grad") != 1

        def values() -> list[Any]:
            rate, own, (ratio, _) = self._settings(group, [parameter])[0] if apart else setting
            rate = rate if isinstance(rate, Tensor) else self.get_lr() * rate
            found = self._rule(group, rate * ratio, decays)[1]
            found += [self._option(group, "rescale_grad")] if rescales else []
            if fused:
                found.append(coeff if is_eager else self._penalty(group, own)[1])
            return found

        rule = self._rule(group, 0.0, decays)[0]
        has_master = bool(self._multi_precision) and dtype._narrow
        by_rows = self._option(group, "lazy_mode") or (rule.rests and not penalty)
        formula = fuse(rule, fused, rescales, has_master)
        constants = hyperparameters(values, widened(dtype))
        return Plan(rule, formula, constants, has_master, by_rows, None if fused else penalty)

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        """The rule, and its hyperparameters."""
        raise NotImplementedError(
            f"{type(self).__name__} has no update rule: override `_append_optimize_op` or `step`."
        )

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

    def state_dict(self) -> dict[str, Any]:
        """The tensors that the optimizer keeps, and its scheduler's state, by Paddle's names."""
        entries = self._saved_states()
        if isinstance(self._learning_rate, LRScheduler):
            entries["LR_Scheduler"] = self._learning_rate.state_dict()
        return entries

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from a copy of `state_dict`. If that does not fit, nothing changes."""
        states = self._read_states(state_dict)
        if isinstance(self._learning_rate, LRScheduler):
            if "LR_Scheduler" not in state_dict:
                raise ValueError(
                    "set_state_dict: the optimizer has a scheduler, but the state has no "
                    "'LR_Scheduler'."
                )
            self._learning_rate.set_state_dict(state_dict["LR_Scheduler"])
        self._adopt_states(states)

    load_state_dict = set_state_dict


def _identity(value: Any) -> Any:
    """Tells a tensor from any other, and from a number. Numbers are all alike."""
    return id(value) if isinstance(value, Tensor) else None


def _with_gradients(parameters: Iterable[Tensor]) -> Pairs:
    return [
        (parameter, grad)
        for parameter in parameters
        if parameter._fresh()._edge is not None and (grad := gradient_of(parameter)) is not None
    ]
