"""Optimizers that divide by the size of past gradients."""

from __future__ import annotations

from typing import Any

from .._core.dtypes import widened
from .._core.tensor import Tensor
from .._primitives.elementwise import sqrt
from .._primitives.movement import filled
from ._optimizer import Clip, Decay, Group, Optimizer, Parameters
from ._rule import Rule
from .lr import LRScheduler


def _adagrad(parameter: Tensor, moment: Tensor, grad: Tensor, *scalars: Tensor) -> list[Tensor]:
    lr, epsilon = scalars
    moment = moment + grad * grad
    return [parameter - lr * grad / (sqrt(moment) + epsilon), moment]


def _rmsprop(parameter: Tensor, velocity: Tensor, square: Tensor, *rest: Tensor) -> list[Tensor]:
    *centre, grad, lr, rho, epsilon, momentum = rest  # `centre` is the mean gradient, if kept.
    square = rho * square + (1 - rho) * grad * grad
    centre = [rho * mean + (1 - rho) * grad for mean in centre]
    spread = square - centre[0] * centre[0] if centre else square
    velocity = momentum * velocity + lr * grad / sqrt(spread + epsilon)
    return [parameter - velocity, velocity, square, *centre]


def _adadelta(parameter: Tensor, square: Tensor, moved: Tensor, *rest: Tensor) -> list[Tensor]:
    grad, lr, rho, epsilon = rest
    square = rho * square + (1 - rho) * grad * grad
    move = grad * sqrt((moved + epsilon) / (square + epsilon))
    return [parameter - lr * move, square, rho * moved + (1 - rho) * move * move]


_ADADELTA = Rule("adadelta", _adadelta, slots=2)
_ADAGRAD = Rule("adagrad", _adagrad, slots=1, rests=True)
_RMSPROP = Rule("rmsprop", _rmsprop, slots=2)
_CENTERED_RMSPROP = Rule("centered_rmsprop", _rmsprop, slots=3)


class Adagrad(Optimizer):
    """`moment += grad ** 2`, then `parameter -= lr * grad / (sqrt(moment) + epsilon)`."""

    _options = ("epsilon", "initial_accumulator_value")
    _moment_acc_str = "moment"
    _slot_names = (_moment_acc_str,)

    @property
    def _initial_accumulator_value(self) -> float:
        return self.initial_accumulator_value  # Paddle gives this one no underscore.

    @_initial_accumulator_value.setter
    def _initial_accumulator_value(self, value: float) -> None:
        self.initial_accumulator_value: float = value

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._require(epsilon >= 0, "epsilon", epsilon, "at least 0")
        self._set_options(epsilon=epsilon, initial_accumulator_value=initial_accumulator_value)

    def _new_slot(self, group: Group, parameter: Tensor) -> Tensor:
        start = self._option(group, "initial_accumulator_value")
        return filled(parameter._shape, start, widened(parameter.dtype))

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        return _ADAGRAD, [lr, self._option(group, "epsilon")]


class RMSProp(Optimizer):
    """Divides by the root of a running mean square, or of a running variance if `centered`."""

    _options = ("rho", "epsilon", "momentum", "centered")
    _momentum_acc_str = "momentum"
    _mean_square_acc_str = "mean_square"
    _mean_grad_acc_str = "mean_grad"
    _slot_names = (_momentum_acc_str, _mean_square_acc_str, _mean_grad_acc_str)

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        for option, value in {"rho": rho, "epsilon": epsilon, "momentum": momentum}.items():
            self._require(value >= 0, option, value, "at least 0")
        self._set_options(rho=rho, epsilon=epsilon, momentum=momentum, centered=centered)

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        rule = _CENTERED_RMSPROP if self._option(group, "centered") else _RMSPROP
        return rule, [lr, *(self._option(group, name) for name in ("rho", "epsilon", "momentum"))]


class Adadelta(Optimizer):
    """Scales the gradient by the running size of past updates over that of past gradients."""

    _options = ("rho", "epsilon")
    _avg_squared_grad_acc_str = "_avg_squared_grad"
    _avg_squared_update_acc_str = "_avg_squared_update"
    _slot_names = (_avg_squared_grad_acc_str, _avg_squared_update_acc_str)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        for option, value in {"rho": rho, "epsilon": epsilon}.items():
            self._require(value >= 0, option, value, "at least 0")
        self._set_options(rho=rho, epsilon=epsilon)

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        return _ADADELTA, [lr, self._option(group, "rho"), self._option(group, "epsilon")]
