"""Adam and AdamW."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from .._autograd.writes import update
from .._core.dtypes import DType, widened
from .._core.repeating import making_state
from .._core.tensor import Tensor
from .._primitives.composite import Formula
from .._primitives.elementwise import maximum, sqrt
from .._primitives.movement import copy, filled
from ._moments import Averaging, running_means
from ._optimizer import Clip, Decay, Group, Pairs, Parameters, Traits
from ._rule import Rule, hyperparameters
from ._state import Scalars, State, regroup
from .lr import LRScheduler


def _adam(parameter: Tensor, first: Tensor, second: Tensor, *rest: Tensor) -> list[Tensor]:
    *peak, grad, power1, power2, lr, beta1, beta2, epsilon, kept = rest  # `peak` is AMSGrad's.
    first, second = running_means(first, second, grad, beta1, beta2)
    peak = [maximum(earlier, second) for earlier in peak]
    # The bias corrections are folded into scalars, which leaves one root and one division.
    correction = sqrt(1 - power2)
    direction = first / (sqrt(peak[0] if peak else second) + epsilon * correction)
    return [parameter * kept - (lr * correction / (1 - power1)) * direction, first, second, *peak]


_ADAM = Rule("adam", _adam, slots=2)
_AMSGRAD = Rule("amsgrad", _adam, slots=3)
_advance = Formula(
    "adam_powers",
    lambda power1, power2, beta1, beta2: [power1 * beta1, power2 * beta2],
    overwrites=(0, 1),
)


class Adam(Averaging):
    """Steps by the running mean of the gradient over the root of its running mean square.

    With `lazy_mode`, a row-sparse gradient changes only its own rows.
    """

    _options: tuple[str, ...] = ("beta1", "beta2", "epsilon", "lazy_mode")
    _moment1_acc_str = "moment1"
    _moment2_acc_str = "moment2"
    _moment2_acc_max_str = "moment2_max"
    _beta1_pow_acc_str = "beta1_pow_acc"
    _beta2_pow_acc_str = "beta2_pow_acc"
    _scalar_names = (_beta1_pow_acc_str, _beta2_pow_acc_str)
    _slot_names: tuple[str, ...] = (_moment1_acc_str, _moment2_acc_str)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._set_rates(beta1, beta2, epsilon)
        self._set_options(lazy_mode=lazy_mode)
        self._multi_precision = bool(multi_precision)
        self._amsgrad = amsgrad
        if amsgrad:
            self._slot_names += (self._moment2_acc_max_str,)

    def _switches(self) -> Any:
        return self._amsgrad

    def _betas(self, group: Group, dtype: DType) -> list[Tensor]:
        return hyperparameters(lambda: [self._option(group, f"beta{i}") for i in (1, 2)], dtype)

    def _new_state(self, group: Group, parameter: Tensor) -> State:
        state = super()._new_state(group, parameter)
        state.scalars = list(map(copy, self._betas(group, widened(parameter.dtype))))
        return state

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        options = [self._option(group, name) for name in ("beta1", "beta2", "epsilon")]
        if self._amsgrad and len(self._slot_names) < _AMSGRAD.slots:
            raise RuntimeError(f"{type(self).__name__}: only the constructor can set amsgrad.")
        return _AMSGRAD if self._amsgrad else _ADAM, [lr, *options, 1.0]

    def _update(self, group: Group, pairs: Pairs) -> None:
        super()._update(group, pairs)
        cohorts: dict[Any, list[State]] = {}  # Each shares `beta ** (steps + 1)` for both betas.
        for parameter, _ in pairs:
            state = self._states[id(parameter)]
            shared = type(state.scalars) is Scalars
            cohorts.setdefault(id(state.scalars) if shared else _values(state), []).append(state)
        for states in cohorts.values():
            powers = states[0].scalars
            if not isinstance(powers, Scalars) or powers.users != len(states):
                powers = regroup(states)
                self._revision += 1
            update(_advance, *powers, *self._betas(group, powers[0].dtype))


def _values(state: State) -> tuple[Any, ...]:
    making_state()
    return state.scalars[0].dtype, *(power.item() for power in state.scalars)


class AdamW(Adam):
    """Adam, after `parameter *= 1 - lr * weight_decay`.

    `apply_decay_param_fun(name)` says which parameters decay, and `lr_ratio(parameter)` scales
    the learning rate of each. A parameter's own regularizer always applies as well.
    """

    _options = (*Adam._options, "weight_decay")
    _decouples_decay = True

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: float | Tensor = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            grad_clip=grad_clip,
            lazy_mode=lazy_mode,
            multi_precision=multi_precision,
            amsgrad=amsgrad,
            name=name,
        )
        self._set_options(weight_decay=weight_decay)
        for group in self._groups():
            if self._is_grouped():  # Paddle fills in all of them for this optimizer alone.
                group.update(self._default_dict | group)
            decay = self._option(group, "weight_decay")
            if not isinstance(decay, (numbers.Real, Tensor)):
                raise TypeError(
                    f"AdamW: weight_decay must be a number, but it is {type(decay).__name__}."
                )
        self._use_lowprecision_moment = use_lowprecision_moment
        self._lr_ratio = lr_ratio
        self._apply_decay_param_fun = apply_decay_param_fun

    def _new_slot(self, group: Group, parameter: Tensor) -> Tensor:
        if self._use_lowprecision_moment:
            return filled(parameter._shape, 0, parameter.dtype)
        return super()._new_slot(group, parameter)

    def _traits(self, group: Group, parameters: Sequence[Tensor]) -> list[Traits]:
        ratio, decays = self._lr_ratio, self._apply_decay_param_fun
        if ratio is None and decays is None:
            return super()._traits(group, parameters)
        return [
            (1.0 if ratio is None else float(ratio(each)), not decays or bool(decays(each.name)))
            for each in parameters
        ]

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        rule, values = super()._rule(group, lr, decays)
        if decays:
            values[-1] = 1 - lr * self._option(group, "weight_decay")
        return rule, values
