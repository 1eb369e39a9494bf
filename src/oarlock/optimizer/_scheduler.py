"""The base of the learning-rate schedulers, and the one that follows a metric."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.tensor import Tensor
from .._ops.operators import composite


class LRScheduler:
    """A learning rate that changes at each `step()`. A subclass defines `get_lr`."""

    base_lr: float
    last_lr: float
    last_epoch: int
    verbose: bool

    def __init__(
        self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self._begin(learning_rate, last_epoch, verbose)
        self.step()

    def _begin(self, learning_rate: float, last_epoch: int, verbose: bool) -> None:
        if not isinstance(learning_rate, numbers.Real):
            raise TypeError(
                f"{type(self).__name__}: learning_rate must be a number, but it is a "
                f"{type(learning_rate).__name__}."
            )
        self.base_lr = self.last_lr = float(learning_rate)
        self._require(self.base_lr >= 0, f"the learning rate {learning_rate} is negative")
        self.last_epoch = last_epoch
        self.verbose = verbose

    def _require(self, holds: bool, problem: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {problem}.")

    def _require_positive(self, **values: float) -> None:
        for name, value in values.items():
            self._require(value > 0, f"{name} must be positive, but it is {value}")

    def _require_choice(self, name: str, value: Any, *choices: str) -> None:
        self._require(value in choices, f"{name} must be one of {choices}, but it is {value!r}")

    def __call__(self) -> float:
        return self.last_lr

    def get_lr(self) -> float:
        """The learning rate at `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr.")

    @composite
    def step(self, epoch: int | None = None) -> None:
        """Move to the next epoch, or to `epoch`."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        closed_form = None if epoch is None else getattr(self, "_get_closed_form_lr", None)
        self._announce((closed_form or self.get_lr)())

    def _announce(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_keys(self) -> None:
        """Set `keys` to the names of the attributes that `state_dict` saves."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        self.state_keys()
        values = {key: vars(self)[key] for key in self.keys if key in vars(self)}
        return {key: x.item() if isinstance(x, Tensor) else x for key, x in values.items()}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.state_keys()
        if missing := [key for key in self.keys if key not in state_dict]:
            raise RuntimeError(f"{type(self).__name__}: the state has no {', '.join(missing)}.")
        if unused := [key for key in state_dict if key not in self.keys]:
            warnings.warn(f"{type(self).__name__} has no use for the state {unused}.", stacklevel=2)
        for key in self.keys:
            setattr(self, key, state_dict[key])

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        """`set_state_dict`, by its older name."""
        self.set_state_dict(state_dict)


class ReduceOnPlateau(LRScheduler):
    """Multiplies by `factor` when a metric has not improved for more than `patience` steps."""

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode, self.threshold_mode = mode.lower(), threshold_mode.lower()
        self._require_choice("mode", self.mode, "min", "max")
        self._require_choice("threshold_mode", self.threshold_mode, "rel", "abs")
        self._require(factor < 1, f"factor must be less than 1, but it is {factor}")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon = cooldown, min_lr, epsilon
        self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None
        self._begin(learning_rate, 0, verbose)

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of the metric's latest value."""
        values = np.asarray(metrics._array() if isinstance(metrics, Tensor) else metrics)
        self._require(values.size == 1, f"the metric has shape {list(values.shape)}, not one value")
        metric = float(values.item())
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            return
        if self._improves(metric):
            self.best, self.num_bad_epochs = metric, 0
        else:
            self.num_bad_epochs += 1
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lowered = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lowered > self.epsilon:
                self._announce(lowered)

    def _improves(self, metric: float) -> bool:
        if self.best is None:
            return True
        margin = self.threshold * (abs(self.best) if self.threshold_mode == "rel" else 1)
        return metric < self.best - margin if self.mode == "min" else metric > self.best + margin
