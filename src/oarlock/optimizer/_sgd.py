"""Gradient descent, with and without momentum."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from .._core.composite import Formula
from .._core.primitives.indexing import SelectedRows, scatter
from .._core.tensor import Tensor
from .._core.writes import update
from ._optimizer import Clip, Decay, Group, Optimizer, Parameters
from ._rule import Rule, fuse
from .lr import LRScheduler


def _momentum(
    parameter: Tensor, velocity: Tensor, grad: Tensor, lr: Tensor, mu: Tensor, *, nesterov: bool
) -> list[Tensor]:
    velocity = mu * velocity + grad
    return [parameter - lr * (grad + mu * velocity if nesterov else velocity), velocity]


_SGD = Rule("sgd", lambda parameter, grad, lr: [parameter - lr * grad], slots=0, rests=True)
_MOMENTUM = Rule("momentum", partial(_momentum, nesterov=False), slots=1)
_NESTEROV = Rule("nesterov", partial(_momentum, nesterov=True), slots=1)
_descent = Formula("sgd_descent", lambda grad, lr: -lr * grad)


class SGD(Optimizer):
    """`parameter -= lr * grad`."""

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = bool(multi_precision)

    def _rule(self, group: Group, lr: float, traits: Any) -> tuple[Rule, list[Any]]:
        return _SGD, [lr]

    def _update_rows(
        self,
        formula: Formula,
        targets: Sequence[Tensor],
        grad: SelectedRows,
        others: Sequence[Tensor],
    ) -> None:
        if formula is fuse(_SGD, None, False, False) and not targets[0].dtype._narrow:
            update(scatter, *targets, _descent(grad, *others), grad._rows, add=True)
        else:
            super()._update_rows(formula, targets, grad, others)


class Momentum(Optimizer):
    """`velocity = momentum * velocity + rescale_grad * grad`, then `parameter -= lr * velocity`."""

    _slot_names = ("velocity",)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._require(momentum is not None, "momentum", momentum, "a number")
        self._momentum = momentum
        self._use_nesterov = use_nesterov
        self._multi_precision = bool(multi_precision)
        self._rescale_grad = rescale_grad

    def _rule(self, group: Group, lr: float, traits: Any) -> tuple[Rule, list[Any]]:
        rule = _NESTEROV if self._option(group, "use_nesterov") else _MOMENTUM
        return rule, [lr, self._option(group, "momentum")]
