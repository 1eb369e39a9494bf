"""Resilient propagation."""

from __future__ import annotations

from typing import Any

from .._core.dtypes import widened
from .._core.tensor import Tensor
from .._primitives.activation import clip
from .._primitives.elementwise import keep, sign, where
from .._primitives.movement import filled
from ._groups import own_rate
from ._optimizer import Clip, Group, Optimizer, Parameters
from ._rule import Rule
from ._state import State
from .lr import LRScheduler


def _rprop(parameter: Tensor, previous: Tensor, rate: Tensor, *rest: Tensor) -> list[Tensor]:
    grad, shrink, grow, least, most = rest
    agreement = sign(grad) * sign(previous)
    rate = clip(
        where(agreement > 0, rate * grow, where(agreement < 0, rate * shrink, rate)), least, most
    )
    grad = keep(~(agreement < 0), grad)
    return [parameter - sign(grad) * rate, grad, rate]


_RPROP = Rule("rprop", _rprop, slots=2)


class Rprop(Optimizer):
    """Steps by the gradient's sign, at a rate for each element. It suits whole-batch training.

    A rate starts at `learning_rate`, and is multiplied by one of `etas` as the sign flips or holds.
    """

    _options = ("learning_rate_range", "etas")
    _prevs_acc_str = "prevs"
    _learning_rates_acc_str = "learning_rates"
    _slot_names = (_prevs_acc_str, _learning_rates_acc_str)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Parameters = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        (least, most), (shrink, grow), rate = learning_rate_range, etas, self.get_lr()
        self._require(
            0 < least <= rate <= most,
            "learning_rate",
            rate,
            f"in a positive range, here {least} to {most}",
        )
        self._require(0 < shrink < 1 < grow, "etas", etas, "one number in (0, 1) and one above 1")
        self._set_options(learning_rate_range=learning_rate_range, etas=etas)
        self._multi_precision = bool(multi_precision)

    def _new_state(self, group: Group, parameter: Tensor) -> State:
        state = super()._new_state(group, parameter)
        rate = own_rate(parameter)
        rate = float(rate) if isinstance(rate, Tensor) else self.get_lr() * rate
        state.slots[1] = filled(parameter._shape, rate, widened(parameter.dtype))
        return state

    def _rule(self, group: Group, lr: Any, decays: bool) -> tuple[Rule, list[Any]]:
        return _RPROP, [*self._option(group, "etas"), *self._option(group, "learning_rate_range")]
