"""A step that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from .._core.tensor import Tensor

_DECREASE, _CURVATURE = 1e-4, 0.9
_MAX_TRIALS = 25


class Trial(NamedTuple):
    """What was found at a distance `step` along the line."""

    step: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Trial, b: Trial, low: float, high: float) -> float:
    """Where in [low, high] the cubic through two trials is least, or else the middle."""
    a, b = sorted((a, b), key=lambda trial: trial.step)
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / (b.step - a.step)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        best = b.step - (b.step - a.step) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        best = math.nan
    return (low + high) / 2 if math.isnan(best) else min(max(best, low), high)


def strong_wolfe(
    attempt: Callable[[float], Trial], start: Trial, step: float, resolution: float
) -> Trial:
    """The best trial, from a first one at `step`. Steps within `resolution` count as equal."""

    def overshoots(trial: Trial, rival: Trial) -> bool:
        enough = trial.loss <= start.loss + _DECREASE * trial.step * start.slope
        return not enough or (rival is not start and trial.loss >= rival.loss)

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -_CURVATURE * start.slope

    # Stride outwards until a minimum lies between two trials.
    best, other, trials = start, attempt(step), 1
    while not overshoots(other, best):
        if is_flat(other) or trials > _MAX_TRIALS:
            return other
        if other.slope >= 0:
            best, other = other, best
            break
        step = _cubic_minimum(
            best, other, other.step + (other.step - best.step) / 100, other.step * 10
        )
        best, other, trials = other, attempt(step), trials + 1

    # Close in. A trial may hug an end of the interval, but not twice in a row.
    hugged = False
    for _ in range(trials, _MAX_TRIALS + 1):
        low, high = sorted((best.step, other.step))
        if high - low < resolution:
            break
        step, margin = _cubic_minimum(best, other, low, high), (high - low) / 10
        inner = min(max(step, low + margin), high - margin)
        if hugged or step in (low, high):
            step = inner
        hugged, trial = step != inner, attempt(step)
        if overshoots(trial, best):
            other = trial
        elif is_flat(trial):
            return trial
        else:
            best, other = trial, best if trial.slope * (other.step - best.step) >= 0 else other
    return best
