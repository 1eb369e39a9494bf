"""Gradient descent, with and without momentum."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from .._autograd.writes import update
from .._core.tensor import Tensor
from .._primitives.composite import Formula
from .._primitives.indexing import SelectedRows, scatter
from ..regularizer import L2Decay, WeightDecayRegularizer, as_regularizer
from ._optimizer import Clip, Decay, Group, Optimizer, Parameters
from ._rule import NO_PENALTY, Penalty, Rule, fuse, penalty_of
from .lr import LRScheduler


def _momentum(
    parameter: Tensor, velocity: Tensor, grad: Tensor, lr: Tensor, mu: Tensor, *, nesterov: bool
) -> list[Tensor]:
    velocity = mu * velocity + grad
    return [parameter - lr * (grad + mu * velocity if nesterov else velocity), velocity]


_SGD = Rule("sgd", lambda parameter, grad, lr: [parameter - lr * grad], slots=0, rests=True)
_MOMENTUM = Rule("momentum", partial(_momentum, nesterov=False), slots=1)
_NESTEROV = Rule("nesterov", partial(_momentum, nesterov=True), slots=1)
_L2 = "l2_decay"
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

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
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
    """`velocity = momentum * velocity + rescale_grad * grad`, then `parameter -= lr * velocity`.

    As in Paddle, L2 decay is part of that update, so a subclass gets the gradient without it.
    """

    _options = (
        "momentum",
        "use_nesterov",
        "rescale_grad",
        "regularization_method",
        "regularization_coeff",
    )
    _velocity_acc_str = "velocity"
    _slot_names = (_velocity_acc_str,)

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
        self._require(momentum is not None, "momentum", momentum, "a number")
        weight_decay, l2_options = self._split_decay(weight_decay)
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._set_options(momentum=momentum, use_nesterov=use_nesterov, rescale_grad=rescale_grad)
        self._set_options(**l2_options)
        for group in self._groups() if self._is_grouped() else ():
            group.update(l2_options | group)
        self._multi_precision = bool(multi_precision)

    def _split_decay(self, weight_decay: Decay) -> tuple[WeightDecayRegularizer | None, Group]:
        """The regularizer, unless it is L2 decay, and the options that stand for L2 decay."""
        decay = as_regularizer(f"{type(self).__name__}: weight_decay", weight_decay)
        if type(decay) is L2Decay:
            return None, {"regularization_method": _L2, "regularization_coeff": decay._coeff}
        return decay, {"regularization_method": "", "regularization_coeff": 0.0}

    def _group_entries(self, given: Group) -> Group:
        if "weight_decay" not in given:
            return given
        decay, options = self._split_decay(given["weight_decay"])
        return {**options, **given, "weight_decay": decay}

    def _needs_hooks(self) -> bool:
        has_two_penalties = self.regularization is not None and any(
            self._option(group, "regularization_method") for group in self._groups()
        )
        return has_two_penalties or super()._needs_hooks()

    def _create_regularization_of_grad(
        self, param: Tensor, grad: Tensor, regularization: WeightDecayRegularizer | None = None
    ) -> Tensor:
        if type(getattr(param, "regularizer", None)) is L2Decay:
            return grad
        return super()._create_regularization_of_grad(param, grad, regularization)

    def _penalty(self, group: Group, own: Any) -> Penalty:
        if own is None and self._option(group, "regularization_method") == _L2:
            coeff = self._option(group, "regularization_coeff")
            return (L2Decay, coeff) if isinstance(coeff, Tensor) or coeff else NO_PENALTY
        return penalty_of(own) if type(own) is L2Decay else super()._penalty(group, own)

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        rule = _NESTEROV if self._option(group, "use_nesterov") else _MOMENTUM
        return rule, [lr, self._option(group, "momentum")]
