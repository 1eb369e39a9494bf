"""Optimizers whose direction is not elementwise work, and so is found before the update."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from .._autograd.writes import update
from .._core.dtypes import int64, widened
from .._core.tensor import Tensor
from .._ops.norms import vector_norm
from .._ops.operands import widen
from .._primitives.assignment import store
from .._primitives.composite import Formula
from .._primitives.differentiation import dense
from .._primitives.elementwise import astype, like, minimum, sqrt, where
from .._primitives.indexing import gather, scatter
from .._primitives.movement import filled, reshape
from ._moments import MomentOptimizer, faded, running_means
from ._optimizer import Clip, Decay, Group, Optimizer, Pairs, Parameters, Traits
from ._rule import Penalty, Rule, hyperparameters
from ._state import State
from .lr import LRScheduler

_DESCENT = Rule(
    "descent", lambda parameter, direction, *rest: [parameter - rest[-1] * direction], 0
)


class _Directed(Optimizer):
    """`parameter -= lr * direction`."""

    _penalises_first = True

    def _direction(self, group: Group, state: State, weights: Tensor, grad: Tensor) -> Tensor:
        """From the dense gradient, with any penalty added. It updates the state's slots."""
        raise NotImplementedError

    def _gradients(self, group: Group, pairs: Pairs) -> Iterator[Tensor]:
        for parameter, grad in pairs:  # One at a time, so that only one direction takes memory.
            state = self._started(group, parameter)
            weights = widen(parameter) if state.master is None else state.master
            grad = self._with_penalty(group, parameter, weights, widen(dense(grad)))
            yield self._direction(group, state, weights, grad)

    def _with_penalty(
        self, group: Group, parameter: Tensor, weights: Tensor, grad: Tensor
    ) -> Tensor:
        def penalty() -> Penalty:
            return self._penalty(group, getattr(parameter, "regularizer", None))

        kind = penalty()[0]
        if kind is None:
            return grad
        if not isinstance(kind, type):
            return self._penalised(parameter, grad, kind)
        (coeff,) = hyperparameters(lambda: [penalty()[1]], grad.dtype)
        return grad + coeff * cast(Any, kind)._slope(weights)

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        return _DESCENT, [lr]


def _lamb_direction(weights: Tensor, first: Tensor, second: Tensor, *scalars: Tensor) -> Tensor:
    power1, power2, epsilon, decay = scalars
    return first / (1 - power1) / (sqrt(second / (1 - power2)) + epsilon) + decay * weights


_update_means = Formula("lamb_means", running_means, overwrites=(0, 1))
_adam_direction = Formula("lamb_direction", _lamb_direction)
_trust = Formula(
    "lamb_trust", lambda size, step: where((size > 0) & (step > 0), size / step, like(size, 1))
)


class Lamb(_Directed, MomentOptimizer):
    """AdamW's step, scaled to `lr` times the norm of its parameter.

    A parameter for which `exclude_from_weight_decay_fn` is true does not decay. Without decay a
    step is not scaled either, unless `always_adapt`.
    """

    _options = (*MomentOptimizer._options, "lamb_weight_decay", "exclude_from_weight_decay_fn")
    _advance = Formula(
        "lamb_powers",
        lambda a, b, beta1, beta2: [faded(a * beta1), faded(b * beta2)],
        overwrites=(0, 1),
    )
    _moment1_acc_str = "moment1"
    _moment2_acc_str = "moment2"
    _beta1_pow_acc_str = "beta1_pow_acc"
    _beta2_pow_acc_str = "beta2_pow_acc"
    _slot_names = (_moment1_acc_str, _moment2_acc_str)
    _scalar_names = (_beta1_pow_acc_str, _beta2_pow_acc_str)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-6,
        parameters: Parameters = None,
        grad_clip: Clip = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._set_rates(beta1, beta2, epsilon)
        self._set_options(
            lamb_weight_decay=lamb_weight_decay,
            exclude_from_weight_decay_fn=exclude_from_weight_decay_fn,
        )
        self._multi_precision = bool(multi_precision)
        self.always_adapt = always_adapt

    def _switches(self) -> Any:
        return self.always_adapt

    def _traits(self, group: Group, parameters: Sequence[Tensor]) -> list[Traits]:
        spares = self._option(group, "exclude_from_weight_decay_fn")
        return [(1.0, not (spares and spares(each))) for each in parameters]

    def _direction(self, group: Group, state: State, weights: Tensor, grad: Tensor) -> Tensor:
        ((_, decays),) = self._traits(group, [state.parameter])

        def decay() -> Any:
            return self._option(group, "lamb_weight_decay") if decays else 0

        options = hyperparameters(lambda: [*self._rates(group), decay()], grad.dtype)
        update(_update_means, *state.slots, grad, *options[:2])
        direction = _adam_direction(weights, *state.slots, *state.scalars, *options[2:])
        if not (decay() or self.always_adapt):
            return direction
        return direction * _trust(vector_norm(weights), vector_norm(direction))


class ASGD(_Directed):
    """Stochastic average gradient: steps by the mean of the last `batch_num` gradients."""

    # The sum of those gradients, each of them, and the step count.
    _d_acc_str = "d"
    _y_acc_str = "y"
    _m_acc_str = "m"
    _slot_names = (_d_acc_str, _y_acc_str, _m_acc_str)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        batch_num: int = 1,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._require(batch_num > 0, "batch_num", batch_num, "positive")
        self._batch_num = int(batch_num)
        self._multi_precision = bool(multi_precision)

    def _new_state(self, group: Group, parameter: Tensor) -> State:
        state = super()._new_state(group, parameter)
        history = filled((self._batch_num, *parameter._shape), 0, widened(parameter.dtype))
        state.slots[1:] = history, filled((1,), 0, int64)
        return state

    def _direction(self, group: Group, state: State, weights: Tensor, grad: Tensor) -> Tensor:
        total, history, count = state.slots
        taken = reshape(count, shape=())
        oldest = taken % self._batch_num
        update(store, total, total - gather(history, oldest) + grad)
        update(scatter, history, grad, oldest, add=False)
        kept = minimum(taken + 1, like(taken, self._batch_num))
        update(store, count, count + 1)
        return total / astype(kept, total.dtype)
