"""Callbacks that act on the model: they save it, change its learning rate, or stop it."""

from __future__ import annotations

import math
import os
from typing import Any

from ..nn.functional._operands import check_choice
from ..optimizer import lr
from ._callback import Callback, Logs
from ._ranks import is_first
from ._values import first_number

__all__ = ["EarlyStopping", "LRScheduler", "ModelCheckpoint", "ReduceLROnPlateau"]


class ModelCheckpoint(Callback):
    """Saves into `save_dir` after every `save_freq` epochs from the first, and as `final`."""

    def __init__(self, save_freq: int = 1, save_dir: str | None = None) -> None:
        super().__init__()
        self.save_freq, self.save_dir = save_freq, save_dir

    def _save(self, name: object) -> None:
        if self.save_dir and is_first():
            path = os.path.join(self.save_dir, str(name))
            print(f"save checkpoint at {os.path.abspath(path)}")
            self.model.save(path)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if epoch % self.save_freq == 0:
            self._save(epoch)

    def on_train_end(self, logs: Logs = None) -> None:
        self._save("final")


def _scheduler(model: Any) -> Any:
    rate = getattr(model._optimizer, "_learning_rate", None)
    return rate if isinstance(rate, lr.LRScheduler) else None


class LRScheduler(Callback):
    """Advances the optimizer's scheduler after each batch, or after each epoch."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        super().__init__()
        if by_step and by_epoch:
            raise ValueError("LRScheduler: by_step and by_epoch cannot both be true.")
        self.by_step, self.by_epoch = by_step, by_epoch

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        if self.by_step and (scheduler := _scheduler(self.model)):
            scheduler.step()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.by_epoch and (scheduler := _scheduler(self.model)):
            scheduler.step()


class _Watcher(Callback):
    """Follows the result `monitor` of each evaluation. With `mode="auto"`, accuracies rise."""

    def __init__(
        self, monitor: str, mode: str, patience: int, verbose: int, min_delta: float
    ) -> None:
        super().__init__()
        check_choice(type(self).__name__, "mode", mode, "auto", "min", "max")
        self.monitor, self.mode, self.patience, self.verbose = monitor, mode, patience, verbose
        self.min_delta = abs(min_delta)
        scores = ("acc", "auc", "precision", "recall")
        rises = mode == "max" or (mode == "auto" and any(name in monitor for name in scores))
        self._sign = 1 if rises else -1
        self._worst = -self._sign * math.inf

    def _current(self, logs: Logs) -> float:
        if logs is None or self.monitor not in logs:
            raise ValueError(
                f"{type(self).__name__}: the evaluation has no result named {self.monitor!r}. Set "
                f"monitor to one of {list(logs or ())}."
            )
        return first_number(logs[self.monitor])

    def _beats(self, current: float, best: float) -> bool:
        return self._sign * (current - best) > self.min_delta

    def _say(self, text: str) -> None:
        if self.verbose and is_first():
            print(text)


class EarlyStopping(_Watcher):
    """Stops training once `patience` evaluations in a row have not beaten the best one.

    The best model is saved as `best_model` in the `save_dir` of `fit`.
    """

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        self.baseline, self.save_best_model = baseline, save_best_model
        self.save_dir: str | None = None
        EarlyStopping.on_train_begin(self)

    def on_train_begin(self, logs: Logs = None) -> None:
        self.wait_epoch = self.stopped_epoch = 0
        self.best_value = self._worst if self.baseline is None else self.baseline

    def on_eval_end(self, logs: Logs = None) -> None:
        current = self._current(logs)
        self.stopped_epoch += 1
        if self._beats(current, self.best_value):
            self.best_value, self.wait_epoch = current, 0
            if self.save_best_model and self.save_dir is not None:
                self.model.save(os.path.join(self.save_dir, "best_model"))
            return
        self.wait_epoch += 1
        if self.wait_epoch >= self.patience:
            self.model.stop_training = True
            self._say(f"Epoch {self.stopped_epoch}: Early stopping.")


class ReduceLROnPlateau(_Watcher):
    """Multiplies the learning rate by `factor` after `patience` evaluations without progress."""

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        if factor >= 1:
            raise ValueError(f"ReduceLROnPlateau: factor must be below 1, but got {factor}.")
        self.factor, self.cooldown, self.min_lr = factor, cooldown, min_lr
        self._reset()

    def _reset(self) -> None:
        self.best = self._worst
        self.wait = self.cooldown_counter = self.epoch = 0

    def _refuse_scheduler(self) -> None:
        if scheduler := _scheduler(self.model):
            raise ValueError(
                f"ReduceLROnPlateau: a scheduler, {type(scheduler).__name__}, sets the learning "
                "rate. Give the optimizer a number as its learning_rate, or drop this callback."
            )

    def on_train_begin(self, logs: Logs = None) -> None:
        self._refuse_scheduler()
        self._reset()

    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def on_eval_end(self, logs: Logs = None) -> None:
        self._refuse_scheduler()
        current = self._current(logs)
        self.epoch += 1
        if self.in_cooldown():
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._beats(current, self.best):
            self.best, self.wait = current, 0
        elif not self.in_cooldown():
            self.wait += 1
            optimizer = self.model._optimizer
            if self.wait >= self.patience and optimizer.get_lr() > self.min_lr:
                rate = float(max(optimizer.get_lr() * self.factor, self.min_lr))
                optimizer.set_lr(rate)
                self.cooldown_counter, self.wait = self.cooldown, 0
                self._say(
                    f"Epoch {self.epoch}: ReduceLROnPlateau reducing learning rate to {rate}."
                )
