"""Averages of a parameter's past values. Counts are tensors, so a recorded step can be replayed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from ..._autograd.writes import update
from ..._core.dtypes import float64, int64
from ..._core.state import recording
from ..._core.tensor import Tensor
from ..._ops.operands import widen
from ..._primitives.assignment import store
from ..._primitives.elementwise import astype, keep, where
from ..._primitives.movement import copy, filled
from ...optimizer._optimizer import Group, Optimizer, Pairs, Parameters
from ...optimizer._state import State

_SPILL_STEPS = 16384  # A running sum is set aside this often, before it grows too coarse.


def _assign(target: Tensor, value: Tensor) -> None:
    update(store, target, astype(value, target.dtype))


def _is_averaged(parameter: Tensor) -> bool:
    return getattr(parameter, "do_model_average", True) is not False


class LookAhead(Optimizer):
    """After every `k` steps of `inner_optimizer`, goes back to `alpha` of the way that they went.

    As in Paddle, the way starts after the first step, and the state holds only its start.
    """

    _slow_str = "slow"
    _slot_names = (_slow_str,)

    def __init__(
        self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5, name: str | None = None
    ) -> None:
        if not isinstance(inner_optimizer, Optimizer):
            raise TypeError(f"LookAhead: {type(inner_optimizer).__name__} is not an optimizer.")
        super().__init__(alpha, inner_optimizer._parameters(), name=name)
        self._require(0 <= alpha <= 1, "alpha", alpha, "from 0 to 1")
        self._require(isinstance(k, int) and k > 0, "k", k, "a positive integer")
        self.inner_optimizer, self.alpha, self.k = inner_optimizer, alpha, k
        self._steps = filled((), 0, int64)

    def _new_slot(self, group: Group, parameter: Tensor) -> Tensor:
        return copy(widen(self._fast(parameter)))

    def _use_master_weights(self, use: bool) -> None:
        self.inner_optimizer._use_master_weights(use)

    def _set_auxiliary_var(self, key: str, val: Any) -> None:
        super()._set_auxiliary_var(key, val)
        self.inner_optimizer._set_auxiliary_var(key, val)

    def _fast(self, parameter: Tensor) -> Tensor:
        state = self.inner_optimizer._states.get(id(parameter))
        return parameter if state is None or state.master is None else state.master

    def _switches(self) -> Any:
        return self.inner_optimizer, self.alpha, self.k

    def set_lr(self, value: Any) -> None:
        raise RuntimeError("LookAhead has no learning rate: set that of its inner_optimizer.")

    def set_lr_scheduler(self, scheduler: Any) -> None:
        self.set_lr(scheduler)

    def step(self) -> None:
        self.inner_optimizer.step()
        _assign(self._steps, self._steps + 1)
        super().step()

    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> None:
        pairs = list(params_grads)
        self.inner_optimizer.apply_gradients(pairs)
        _assign(self._steps, self._steps + 1)
        super().apply_gradients(pairs)

    def _update(self, group: Group, pairs: Pairs) -> None:
        is_due = self._steps % self.k < 1
        for parameter, _ in pairs:
            (slow,) = self._started(group, parameter).slots
            fast = self._fast(parameter)
            _assign(slow, where(is_due, slow + self.alpha * (widen(fast) - slow), slow))
            _assign(fast, where(is_due, slow, widen(fast)))
            if fast is not parameter:
                _assign(parameter, fast)


class ModelAverage(Optimizer):
    """Each `step` adds the parameters to an average, which `apply` puts in their place.

    The average covers the last full window and the present one. A window is `average_window_rate`
    of all the steps so far, within the two limits.
    """

    _slot_names = ("sum_1", "sum_2", "sum_3", "restore")
    _scalar_names = ("num_accumulates", "old_num_accumulates", "num_updates")

    def __init__(
        self,
        average_window_rate: float,
        parameters: Parameters = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        super().__init__(0.0, parameters, name=name)
        ordered = min_average_window <= max_average_window
        self._require(ordered, "min_average_window", min_average_window, "at most the maximum")
        self.average_window = average_window_rate
        self.min_average_window, self.max_average_window = min_average_window, max_average_window
        self._replaced: list[State] = []  # Those whose parameters `restore` would put back.
        self._is_inside_apply = False

    def _switches(self) -> Any:
        chosen = list(map(_is_averaged, self._parameters()))
        return self.average_window, self.min_average_window, self.max_average_window, chosen

    def _new_state(self, group: Group, parameter: Tensor) -> State:
        state = super()._new_state(group, parameter)
        state.scalars = [filled((), 0, int64) for _ in self._scalar_names]
        return state

    def _update(self, group: Group, pairs: Pairs) -> None:
        for parameter, _ in pairs:
            if not _is_averaged(parameter):
                continue
            state = self._started(group, parameter)
            (recent, spilled, previous, _), (count, old_count, steps) = state.slots, state.scalars
            _assign(steps, steps + 1)
            window = astype(astype(steps, float64) * self.average_window, int64)
            is_full = count + 1 >= window.clip(self.min_average_window, self.max_average_window)
            spills, latest = is_full | (steps % _SPILL_STEPS < 1), recent + widen(parameter)
            _assign(previous, where(is_full, spilled + latest, previous))
            _assign(spilled, keep(~is_full, spilled + keep(spills, latest)))
            _assign(recent, keep(~spills, latest))
            _assign(old_count, where(is_full, count + 1, old_count))
            _assign(count, keep(~is_full, count + 1))

    @contextlib.contextmanager
    def apply(self, executor: None = None, need_restore: bool = True) -> Iterator[None]:
        """Inside this context the parameters are their averages."""
        if self._is_inside_apply and self._replaced:  # Saving now would lose the trained values.
            yield
            return
        self._replaced = list(self._states.values())
        with recording(False):
            for state in self._replaced:
                (recent, spilled, previous, own), (count, old_count, _) = state.slots, state.scalars
                _assign(own, state.parameter)
                total = recent + spilled + previous
                _assign(state.parameter, total / astype(count + old_count, total.dtype))
        self._is_inside_apply = True
        try:
            yield
        finally:
            self._is_inside_apply = False
            if need_restore:
                self.restore()

    def restore(self, executor: None = None) -> None:
        """Undo `apply`, if it has not been undone."""
        with recording(False):
            for state in self._replaced:
                _assign(state.parameter, state.slots[-1])
        self._replaced = []
