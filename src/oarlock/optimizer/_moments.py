"""Relatives of Adam that differ in how they normalise the step or correct its bias."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any, ClassVar

from .._autograd.writes import update
from .._core.dtypes import DType, widened
from .._core.tensor import Tensor
from .._ops.conversion import loose_tensor
from .._primitives.composite import Formula
from .._primitives.elementwise import absolute, exp, expm1, keep, log, maximum, sqrt, where
from .._primitives.movement import broadcast, copy, filled
from ._groups import Prepared, unpacked
from ._hooks import Block
from ._optimizer import Clip, Decay, Group, Optimizer, Pairs, Parameters
from ._rule import Rule, hyperparameter, hyperparameters
from ._state import State
from .lr import LRScheduler


def faded(x: Tensor) -> Tensor:
    """`x`, or 0 before it becomes a denormal number, which would slow every later step."""
    return keep(x > 1e-30, x)


class Averaging(Optimizer):
    """Keeps running means at the rates `beta1` and `beta2`."""

    _options: tuple[str, ...] = ("beta1", "beta2", "epsilon")

    def _set_rates(self, beta1: Any, beta2: Any, epsilon: Any) -> None:
        self._set_options(beta1=beta1, beta2=beta2, epsilon=epsilon)
        for group in self._groups():
            for option in ("beta1", "beta2"):
                beta = self._option(group, option)
                self._require(0 <= beta < 1, option, beta, "at least 0 and less than 1")
        self._require(epsilon >= 0, "epsilon", epsilon, "at least 0")


class MomentOptimizer(Averaging):
    """Gives each parameter scalars of its own, which correct the bias of its running means.

    After each step, `_advance(*scalars, *options)` changes a parameter's scalars in place.
    """

    _advance: ClassVar[Formula]
    _advance_options: ClassVar[tuple[str, ...]] = ("beta1", "beta2")

    def _rates(self, group: Group) -> list[Any]:
        return [self._option(group, name) for name in ("beta1", "beta2", "epsilon")]

    def _first_scalars(self, group: Group) -> list[Any]:
        return self._rates(group)[: len(self._scalar_names)]

    def _new_state(self, group: Group, parameter: Tensor) -> State:
        state, dtype = super()._new_state(group, parameter), widened(parameter.dtype)
        state.scalars = [copy(hyperparameter(x, dtype)) for x in self._first_scalars(group)]
        return state

    def _update(self, group: Group, pairs: Pairs) -> None:
        super()._update(group, pairs)
        self._advance_scalars(group, pairs)

    def _advance_scalars(self, group: Group, pairs: Pairs) -> None:
        @functools.cache
        def options(dtype: DType) -> list[Tensor]:
            names = self._advance_options
            return hyperparameters(lambda: [self._option(group, name) for name in names], dtype)

        for parameter, _ in pairs:
            scalars = self._started(group, parameter).scalars
            update(self._advance, *scalars, *options(scalars[0].dtype))


def _adamax(parameter: Tensor, moment: Tensor, norm: Tensor, *rest: Tensor) -> list[Tensor]:
    grad, power, lr, beta1, beta2, epsilon = rest
    moment = beta1 * moment + (1 - beta1) * grad
    norm = maximum(absolute(grad), beta2 * norm + epsilon)
    return [parameter - lr / (1 - power) * moment / norm, moment, norm]


_ADAMAX = Rule("adamax", _adamax, slots=2)


class Adamax(MomentOptimizer):
    """Adam with a fading maximum of the gradient's size in place of its root mean square."""

    _advance = Formula("adamax_power", lambda power, beta: faded(power * beta), overwrites=(0,))
    _advance_options = ("beta1",)
    _moment_acc_str = "moment"
    _inf_norm_acc_str = "inf_norm"
    _beta1_pow_acc_str = "beta1_pow_acc"
    _slot_names = (_moment_acc_str, _inf_norm_acc_str)
    _scalar_names = (_beta1_pow_acc_str,)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._set_rates(beta1, beta2, epsilon)

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        return _ADAMAX, [lr, *self._rates(group)]

    def _advance_scalars(self, group: Group, pairs: Pairs) -> None:
        if type(group) is not Prepared:  # Paddle's subclasses leave it to `_finish_update`.
            super()._advance_scalars(group, pairs)

    def _finish_update(self, block: Block, parameters_and_grads: Any) -> None:
        group, pairs = unpacked(parameters_and_grads)
        stepped = [(p, grad) for p, grad in pairs if grad is not None and not p.stop_gradient]
        beta1 = (self._default_dict | group)["beta1"] if group else self._option(group, "beta1")
        self._advance_scalars({"beta1": beta1}, stepped)


class _Counting(MomentOptimizer):
    """Works from the number of steps taken, which is the last scalar.

    Paddle keeps powers instead, which underflow, and repeats them for every element. They are
    saved in that form too, so that each framework can continue from the other's state.
    """

    _moment1_acc_str = "moment1"
    _moment2_acc_str = "moment2"
    _beta2_pow_acc_str = "beta2_pow"
    _slot_names = (_moment1_acc_str, _moment2_acc_str)

    def _entries(self, state: State) -> dict[str, Tensor]:
        entries = super()._entries(state)
        for name, scalar in zip(self._scalar_names[:-1], state.scalars):
            entries[name] = copy(broadcast(scalar, shape=state.parameter._shape))
        return entries

    def _restored(self, parameter: Tensor, saved: Mapping[str, Any]) -> State:
        scalars = {
            name: loose_tensor(saved[name]).flatten()[:1]
            if 0 not in parameter._shape
            else filled((1,), 1, parameter.dtype)
            for name in self._scalar_names
            if name in saved
        }
        if "step" not in scalars and self._beta2_pow_acc_str in scalars:
            group = next(g for g in self._groups() if any(p is parameter for p in g["params"]))
            power, beta = (
                math.log(max(float(x), 1e-45))
                for x in (scalars[self._beta2_pow_acc_str], self._option(group, "beta2"))
            )
            scalars["step"] = loose_tensor([round(power / beta)])
        return super()._restored(parameter, {**saved, **scalars})


def running_means(
    first: Tensor, second: Tensor, grad: Tensor, *betas: Tensor
) -> tuple[Tensor, Tensor]:
    beta1, beta2 = betas
    return beta1 * first + (1 - beta1) * grad, beta2 * second + (1 - beta2) * grad * grad


def _power(beta: Tensor, step: Tensor) -> Tensor:
    return faded(exp(step * log(beta)))


def _correction(beta: Tensor, step: Tensor) -> Tensor:
    """`1 - beta ** step`, accurate even in the first steps."""
    return -expm1(step * log(beta))


def _warmed(beta: Tensor, step: Tensor, decay: Tensor) -> Tensor:
    return beta * (1 - exp(step * decay * math.log(0.96)) / 2)


def _nadam(parameter: Tensor, first: Tensor, second: Tensor, *rest: Tensor) -> list[Tensor]:
    grad, _, _, product, taken, lr, beta1, beta2, epsilon, decay = rest
    first, second = running_means(first, second, grad, beta1, beta2)
    now, ahead = _warmed(beta1, taken + 1, decay), _warmed(beta1, taken + 2, decay)
    mean = ahead / (1 - product * now * ahead) * first + (1 - now) / (1 - product * now) * grad
    size = sqrt(second / _correction(beta2, taken + 1)) + epsilon
    return [parameter - lr * mean / size, first, second]


def _nadam_scalars(*values: Tensor) -> list[Tensor]:
    decay_power, _, product, taken, beta1, beta2, decay = values
    product = faded(product * _warmed(beta1, taken + 1, decay))
    return [faded(decay_power * 0.96), _power(beta2, taken + 1), product, taken + 1]


def _shortfall(beta2: Tensor, step: Tensor) -> Tensor:
    """Half of what the mean square's effective sample size still lacks of its limit."""
    return step * _power(beta2, step) / _correction(beta2, step)


def _radam(parameter: Tensor, first: Tensor, second: Tensor, *rest: Tensor) -> list[Tensor]:
    grad, _, _, _, taken, lr, beta1, beta2, epsilon = rest
    first, second = running_means(first, second, grad, beta1, beta2)
    step, limit = taken + 1, 2 / (1 - beta2) - 1
    rho = limit - 2 * _shortfall(beta2, step)
    trust = (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho)
    rectified = first * sqrt(trust * _correction(beta2, step)) / (sqrt(second) + epsilon)
    return [
        parameter - lr / _correction(beta1, step) * where(rho > 5, rectified, first),
        first,
        second,
    ]


def _radam_scalars(*values: Tensor) -> list[Tensor]:
    step, beta1, beta2 = values[3] + 1, *values[4:]
    return [_power(beta1, step), _power(beta2, step), _shortfall(beta2, step), step]


_NADAM = Rule("nadam", _nadam, slots=2)
_RADAM = Rule("radam", _radam, slots=2)


class NAdam(_Counting):
    """Adam with Nesterov's momentum, whose rate rises towards `beta1` as `momentum_decay` says."""

    _options = (*Averaging._options, "momentum_decay")
    _advance = Formula("nadam_scalars", _nadam_scalars, overwrites=(0, 1, 2, 3))
    _advance_options = ("beta1", "beta2", "momentum_decay")
    _momentum_decay_pow_acc_str = "momentum_decay_pow"
    _mu_product_acc_str = "mu_product"
    _scalar_names = (_momentum_decay_pow_acc_str, "beta2_pow", _mu_product_acc_str, "step")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.002,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._set_rates(beta1, beta2, epsilon)
        self._require(momentum_decay >= 0, "momentum_decay", momentum_decay, "at least 0")
        self._set_options(momentum_decay=momentum_decay)

    def _first_scalars(self, group: Group) -> list[Any]:
        return [1, 1, 1, 0]

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        return _NADAM, [lr, *self._rates(group), self._option(group, "momentum_decay")]


class RAdam(_Counting):
    """Adam that damps its steps while the mean square rests on few gradients."""

    _advance = Formula("radam_scalars", _radam_scalars, overwrites=(0, 1, 2, 3))
    _beta1_pow_acc_str = "beta1_pow"
    _rho_acc_str = "rho"
    _scalar_names = (_beta1_pow_acc_str, "beta2_pow", _rho_acc_str, "step")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._set_rates(beta1, beta2, epsilon)

    def _first_scalars(self, group: Group) -> list[Any]:
        return [1, 1, 1, 0]

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        return _RADAM, [lr, *self._rates(group)]
