"""Schedules that rise as well as fall. Each depends on the epoch alone, so any can be resumed."""

from __future__ import annotations

import math
from collections.abc import Callable

from ._scheduler import LRScheduler


def _along_cosine(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2


def _along_line(start: float, end: float, done: float) -> float:
    return start + (end - start) * done


class CosineAnnealingDecay(LRScheduler):
    """Follows a cosine down to `eta_min` in `T_max` steps, and then up again."""

    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require_positive(T_max=T_max)
        self.T_max, self.eta_min = T_max, float(eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _along_cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows a cosine down in `T_0` steps, and restarts with a span `T_mult` times as long."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require_positive(T_0=T_0)
        self._require(T_mult >= 1, f"T_mult must be at least 1, but it is {T_mult}")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        self._require(self.last_epoch >= 0, f"the epoch {self.last_epoch} is negative")
        self.T_i = self.T_0
        self.T_cur = self.last_epoch % self.T_0 if self.T_mult == 1 else self.last_epoch
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        return _along_cosine(self.base_lr, self.eta_min, self.T_cur / self.T_i)

    def step(self, epoch: int | None = None) -> None:
        """Move to the next epoch, or to `epoch`, which may be fractional."""
        super().step(epoch)
        self.last_epoch = math.floor(self.last_epoch)


class OneCycleLR(LRScheduler):
    """Rises to `max_learning_rate` over `phase_pct` of the steps, then falls to the end."""

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._require_positive(total_steps=total_steps, divide_factor=divide_factor)
        self._require(end_learning_rate >= 0, "end_learning_rate must not be negative")
        self._require_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        fits = 0 <= phase_pct < 0.5 if three_phase else 0 <= phase_pct <= 1
        self._require(fits, "phase_pct must be in [0, 1], and under 0.5 with three_phase")
        self.total_steps = total_steps
        self._anneal = _along_cosine if anneal_strategy == "cos" else _along_line
        initial, peak = max_learning_rate / divide_factor, phase_pct * total_steps - 1
        self._corners = [  # (step, learning rate)
            (0, initial),
            (peak, max_learning_rate),
            *([(2 * peak, initial)] if three_phase else []),
            (total_steps - 1, end_learning_rate),
        ]
        super().__init__(initial, last_epoch, verbose)

    def get_lr(self) -> float:
        now = self.last_epoch
        self._require(now <= self.total_steps, f"step {now} is past its {self.total_steps} steps")
        ahead = (i for i, (step, _) in enumerate(self._corners) if i and now <= step)
        corner = next(ahead, len(self._corners) - 1)
        (first, start), (last, end) = self._corners[corner - 1 : corner + 1]
        # Past the last step a line would run on to a negative rate.
        rate = self._anneal(start, end, (now - first) / (last - first)) if last > first else end
        return max(rate, 0.0)


class CyclicLR(LRScheduler):
    """Goes up and down between two rates in straight lines, with a height that may shrink."""

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        down = step_size_up if step_size_down is None else step_size_down
        self._require_positive(step_size_up=step_size_up, step_size_down=down)
        self._require(max_learning_rate >= 0, "max_learning_rate must not be negative")
        self._require_choice("scale_mode", scale_mode, "cycle", "iterations")
        if scale_fn is None:
            self._require_choice("mode", mode, "triangular", "triangular2", "exp_range")
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.cycle_size = step_size_up + down
        self.step_up_pct = step_size_up / self.cycle_size
        self.max_lr, self.mode, self.gamma = max_learning_rate, mode, exp_gamma
        self.scale_fn, self.scale_mode = scale_fn or self._scale, scale_mode
        super().__init__(base_learning_rate, last_epoch, verbose)

    def _scale(self, count: float) -> float:
        if self.mode == "exp_range":
            return self.gamma**count
        return 0.5 ** (count - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> float:
        cycles, position = divmod(self.last_epoch, self.cycle_size)
        done = position / self.cycle_size
        height = min(done / self.step_up_pct, (1 - done) / (1 - self.step_up_pct))
        scale = self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        return self.base_lr + (self.max_lr - self.base_lr) * height * scale
