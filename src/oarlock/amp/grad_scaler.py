"""Loss scaling, which keeps small float16 gradients from vanishing.

All that changes from step to step is in tensors, so a compiled step needs no Python for it.
"""

from __future__ import annotations

import enum
import math
import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._autograd.backward import gradient_of
from .._autograd.writes import only_if, update
from .._core.dtypes import bfloat16, bool_, float32, widened
from .._core.repeating import depend_on, making_state
from .._core.state import recording, state
from .._core.tensor import Tensor, constant, literal
from .._ops.arguments import tensor_argument
from .._primitives.assignment import store
from .._primitives.composite import Formula
from .._primitives.elementwise import astype, equal, like, maximum, where
from .._primitives.movement import copy
from .._primitives.totals import total_of, zero_term
from ..optimizer import Optimizer
from ..optimizer._hooks import is_built_in
from ..optimizer._rule import hyperparameters
from .auto_cast import _latest_policy

__all__ = ["AmpScaler", "GradScaler", "OptimizerState"]

_FLOAT32 = np.finfo(np.float32)


class OptimizerState(enum.Enum):
    """How far an optimizer has come since the last `update`."""

    INIT = 0
    UNSCALED = 1
    STEPPED = 2


def _variable(value: float, dtype: type = np.float32) -> Tensor:
    return literal(np.array(value, dtype))


def _assign(target: Tensor, value: float) -> None:
    update(store, target, like(target, value))


class _Progress:
    """One optimizer's `OptimizerState`, and whether its gradients were finite."""

    def __init__(self) -> None:
        self.stage, self.finite = _variable(0, np.int32), _variable(True, np.bool_)

    def refuse_after(self, stage: OptimizerState, message: str) -> None:
        if state.watcher is None and int(self.stage) >= stage.value:
            raise RuntimeError(message)

    def reset(self) -> None:
        _assign(self.stage, OptimizerState.INIT.value)
        _assign(self.finite, True)


def _next_scale(scale: Tensor, good: Tensor, bad: Tensor, *rest: Tensor) -> list[Tensor]:
    finite, incr_ratio, decr_ratio, incr_every, decr_every = rest
    zero = like(scale, 0)
    good, bad = where(finite, good + 1, zero), where(finite, zero, bad + 1)
    grows, shrinks = good >= incr_every, bad >= decr_every
    larger = where(scale * incr_ratio <= float(_FLOAT32.max), scale * incr_ratio, scale)
    smaller = maximum(scale * decr_ratio, like(scale, float(_FLOAT32.tiny)))
    scale = where(grows, larger, where(shrinks, smaller, scale))
    return [scale, where(grows, zero, good), where(shrinks, zero, bad)]


_adapt = Formula("loss_scaling", _next_scale, overwrites=(0, 1, 2))
_unscale = Formula("unscale", lambda grad, factor: grad * factor, overwrites=(0,))

_RANGES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "init_loss_scaling": (lambda value: 0 < value < math.inf, "positive and finite"),
    "incr_ratio": (lambda value: value > 1, "greater than 1"),
    "decr_ratio": (lambda value: 0 < value < 1, "between 0 and 1"),
    "incr_every_n_steps": (lambda value: value >= 1, "at least 1"),
    "decr_every_n_nan_or_inf": (lambda value: value >= 1, "at least 1"),
}
_SCHEDULE = tuple(_RANGES)[1:]


def _checked(name: str, value: Any) -> Any:
    holds, wanted = _RANGES[name]
    if not holds(value):
        raise ValueError(f"GradScaler: {name} must be {wanted}, but it is {value}.")
    return value


def _accessors(name: str) -> tuple[Callable[..., Any], Callable[..., None]]:
    def get(self: AmpScaler) -> Any:
        return getattr(self, f"_{name}")

    def set_(self: AmpScaler, *args: Any, **kwargs: Any) -> None:
        keyword = f"new_{name}"
        if len(args) + len(kwargs) != 1 or kwargs.keys() - {keyword}:
            raise TypeError(f"set_{name} takes one argument, {keyword}.")
        setattr(self, f"_{name}", _checked(name, kwargs[keyword] if kwargs else args[0]))

    return get, set_


class AmpScaler:
    """Multiplies the loss by a scale, and divides the gradients by it before they are used.

    A step whose gradients are not finite is skipped. With `use_dynamic_loss_scaling`, the scale
    shrinks by `decr_ratio` after `decr_every_n_nan_or_inf` such steps in a row, and grows by
    `incr_ratio` after `incr_every_n_steps` others. bfloat16 has the range of float32, so dynamic
    scaling switches itself off when it is used with that.
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**15,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 1000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        self._enable = bool(enable)
        self._use_dynamic_loss_scaling = self._enable and bool(use_dynamic_loss_scaling)
        schedule = (incr_ratio, decr_ratio, incr_every_n_steps, decr_every_n_nan_or_inf)
        for name, value in zip(_SCHEDULE, schedule):
            setattr(self, f"_{name}", _checked(name, value) if enable else value)
        start = _checked("init_loss_scaling", init_loss_scaling) if enable else 1.0
        self._init_loss_scaling, self._scale = start, _variable(start)
        self._good_steps, self._bad_steps = _variable(0), _variable(0)
        self._cache_found_inf = _variable(False, np.bool_)  # Whether the last step was skipped.
        self._progress: weakref.WeakKeyDictionary[Any, _Progress] = weakref.WeakKeyDictionary()
        self._earlier_policy = _latest_policy()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_progress": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self._cache_found_inf = _variable(False, np.bool_)
        vars(self).update(attributes, _progress=weakref.WeakKeyDictionary())
        self._earlier_policy = _latest_policy()

    def _is_active(self) -> bool:
        depend_on(self._arrangement)
        return self._enable

    def _arrangement(self) -> tuple[Any, ...]:
        """What a replayed step takes for granted."""
        return self._enable, self._use_dynamic_loss_scaling, len(self._progress)

    def scale(self, var: Tensor) -> Tensor:
        """`var` times the scale, in at least float32."""
        tensor_argument("GradScaler.scale", var)
        policy = _latest_policy()
        is_needless = policy is not self._earlier_policy and policy and policy.dtype is bfloat16
        if is_needless and self._use_dynamic_loss_scaling:
            warnings.warn("GradScaler is switched off: bfloat16 needs no scaling.", stacklevel=2)
            self._enable = self._use_dynamic_loss_scaling = False
        if not self._is_active():
            return var
        dtype = widened(var.dtype) if var.dtype._kind == "float" else float32
        # The tape keeps a copy, since `update` may come before the backward pass.
        return astype(var, dtype) * astype(copy(self._scale), dtype)

    def minimize(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """`step` through `optimizer.minimize(*args, **kwargs)`, and then `update`."""
        result = self._step(optimizer, lambda: optimizer.minimize(*args, **kwargs))
        self._update()
        return (None, None) if result is None else result

    def _progress_of(self, optimizer: Optimizer) -> _Progress:
        if optimizer not in self._progress:
            if not hasattr(optimizer, "_parameter_list"):
                raise TypeError(f"GradScaler: {type(optimizer).__name__} is not an optimizer.")
            making_state()
            self._progress[optimizer] = _Progress()
        return self._progress[optimizer]

    def _unscale(self, optimizer: Optimizer) -> None:
        progress = self._progress_of(optimizer)
        if self._is_active():
            progress.refuse_after(
                OptimizerState.UNSCALED,
                "unscale_() has already been called on this optimizer since the last update(), "
                "or step() has.",
            )
            self._divide(optimizer, progress)

    def _divide(self, optimizer: Optimizer, progress: _Progress) -> None:
        """Unscale the gradients unless that has been done, and note whether they are finite."""
        if state.watcher is None and int(progress.stage):
            return
        with recording(False):
            is_due = equal(progress.stage, like(progress.stage, OptimizerState.INIT.value))
            factor = where(is_due, 1 / self._scale, like(self._scale, 1))
            grads = [x for x in map(gradient_of, _parameters_of(optimizer)) if x is not None]
            for grad in grads:
                update(_unscale, grad, astype(factor, widened(grad.dtype)))
            if grads:
                total = total_of(zero_term, grads)
                update(store, progress.finite, progress.finite & equal(total, total))
            if hasattr(optimizer, "_finite_everywhere"):  # Other ranks have other gradients.
                update(store, progress.finite, optimizer._finite_everywhere(progress.finite))
            _assign(progress.stage, OptimizerState.UNSCALED.value)

    def _step(self, optimizer: Optimizer, step: Callable[[], Any]) -> Any:
        progress = self._progress_of(optimizer)
        if not self._is_active():
            return step()
        progress.refuse_after(
            OptimizerState.STEPPED, "step() has already been called since the last update()."
        )
        self._divide(optimizer, progress)
        if state.watcher is not None and _changes_tensors_only(optimizer):
            with only_if(progress.finite):
                result = step()
        else:
            result = step() if progress.finite else None
        _assign(progress.stage, OptimizerState.STEPPED.value)
        update(store, self._cache_found_inf, ~progress.finite)
        if not self._use_dynamic_loss_scaling:
            progress.reset()
        return result

    def _update(self) -> None:
        if not self._is_active():
            return
        with recording(False):
            finite = constant(True, bool_)
            for progress in self._progress.values():
                finite = finite & progress.finite
                progress.reset()
            if self._use_dynamic_loss_scaling:
                schedule = hyperparameters(self._schedule, float32)
                update(_adapt, self._scale, self._good_steps, self._bad_steps, finite, *schedule)

    def _schedule(self) -> list[Any]:
        return [getattr(self, f"_{name}") for name in _SCHEDULE]

    def is_enable(self) -> bool:
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Start again from this scale."""
        self._init_loss_scaling = _checked("init_loss_scaling", new_init_loss_scaling)
        _assign(self._scale, new_init_loss_scaling)

    get_incr_ratio, set_incr_ratio = _accessors("incr_ratio")
    get_decr_ratio, set_decr_ratio = _accessors("decr_ratio")
    get_incr_every_n_steps, set_incr_every_n_steps = _accessors("incr_every_n_steps")
    get_decr_every_n_nan_or_inf, set_decr_every_n_nan_or_inf = _accessors("decr_every_n_nan_or_inf")

    def state_dict(self) -> dict[str, Any]:
        """The scale, its schedule and its counters. Empty if the scaler is switched off."""
        if not self._enable:
            return {}
        return {
            "scale": np.array([float(self._scale)], np.float32),
            **dict(zip(_SCHEDULE, self._schedule())),
            "incr_count": int(self._good_steps),
            "decr_count": int(self._bad_steps),
            "use_dynamic_loss_scaling": self._use_dynamic_loss_scaling,
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from `state_dict`. If that does not fit, nothing changes."""
        if not self._enable:
            return
        if not state_dict:
            raise RuntimeError("GradScaler: the state is empty. Its scaler was switched off.")
        if missing := [key for key in self.state_dict() if key not in state_dict]:
            raise ValueError(f"GradScaler: the state has no {missing}.")
        values = {key: np.asarray(state_dict[key]).item() for key in self.state_dict()}
        schedule = {f"_{name}": _checked(name, values[name]) for name in _SCHEDULE}
        self.set_init_loss_scaling(values["scale"])
        vars(self).update(schedule)
        _assign(self._good_steps, values["incr_count"])
        _assign(self._bad_steps, values["decr_count"])
        self._use_dynamic_loss_scaling = bool(values["use_dynamic_loss_scaling"])


class GradScaler(AmpScaler):
    """`scale(loss).backward()`, then `step(optimizer)` for each optimizer, then `update()`."""

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        schedule = (incr_ratio, decr_ratio, incr_every_n_steps, decr_every_n_nan_or_inf)
        super().__init__(enable, init_loss_scaling, *schedule, use_dynamic_loss_scaling)

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the gradients by the scale now, to look at them or clip them before `step`."""
        self._unscale(optimizer)

    def step(self, optimizer: Optimizer) -> None:
        """Unscale the gradients, and let `optimizer` step if they are all finite."""
        self._step(optimizer, optimizer.step)

    def update(self) -> None:
        """Adapt the scale to the steps since the last call."""
        self._update()


def _parameters_of(optimizer: Any) -> list[Tensor]:
    if isinstance(optimizer, Optimizer):
        return optimizer._parameters()
    entries = optimizer._parameter_list  # A library's wrapper.
    return [p for each in entries for p in (each["params"] if isinstance(each, dict) else [each])]


def _changes_tensors_only(optimizer: Any) -> bool:
    """Whether a step has no effect in Python, which could not be skipped inside compiled code."""
    is_ours = is_built_in(type(optimizer)) and not optimizer._needs_hooks()
    inner = getattr(optimizer, "inner_optimizer", None)
    return is_ours and (inner is None or _changes_tensors_only(inner))
