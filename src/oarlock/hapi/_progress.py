"""Reporting progress on the terminal."""

from __future__ import annotations

import sys
import time
from typing import Any

import numpy as np

from ._callback import Callback, Logs
from ._ranks import is_first
from ._values import leaves

__all__ = ["ProgBarLogger"]


def _shown(value: Any) -> str:
    numbers = np.concatenate([np.ravel(each) for each in leaves(value)]).tolist()
    return " ".join(f"{x:.4f}" if abs(x) > 1e-3 or not x else f"{x:.4e}" for x in numbers)


def _new_bar(steps: int | None) -> Any:
    try:
        from tqdm import tqdm
    except ImportError:
        return None
    return tqdm(total=steps, file=sys.stdout, unit="step")


class _Pass:
    """The report on one pass over the data."""

    def __init__(self, steps: int | None, names: list[str], verbose: int, log_freq: int) -> None:
        self.steps, self.names, self.verbose, self.log_freq = steps, names, verbose, log_freq
        self.done = self.reported = self.samples = 0
        self.start = time.perf_counter()
        self.bar = _new_bar(steps) if verbose == 1 else None

    def advance(self, logs: dict[str, Any]) -> None:
        self.done += 1
        self.samples += logs.get("batch_size", 0)
        if self.bar is not None:
            self.bar.update()
        if self.done % self.log_freq == 0:
            self._report(logs)

    def finish(self, logs: dict[str, Any]) -> None:
        self._report(logs)
        if self.bar is not None:
            self.bar.close()

    def _report(self, logs: dict[str, Any]) -> None:
        if not self.verbose or self.reported == self.done:
            return
        self.reported = self.done
        values = [f"{name}: {_shown(logs[name])}" for name in self.names if name in logs]
        if self.bar is not None:
            self.bar.set_postfix_str(" - ".join(values), refresh=False)
            return
        seconds = (time.perf_counter() - self.start) / self.done
        pace = f"{seconds:.0f}s" if seconds >= 1 else f"{seconds * 1000:.0f}ms"
        place = f"{self.done}/{self.steps}" if self.steps else self.done
        print(f"step {place}", *values, f"{pace}/step", sep=" - ", flush=True)


class ProgBarLogger(Callback):
    """Reports every `log_freq` steps: `verbose=1` draws a bar if tqdm is installed, and 2 prints.

    The loss is that of the last batch, and the metrics are those of the whole pass so far.
    """

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        super().__init__()
        if log_freq < 1:
            raise ValueError(f"ProgBarLogger: log_freq must be positive, but got {log_freq}.")
        self.log_freq, self.verbose = log_freq, verbose

    def _say(self, text: str) -> None:
        if self.verbose and is_first():
            print(text)

    def _begin(self, title: str, plan: Logs) -> None:
        self._say(title)
        steps, names = (plan or {}).get("steps"), (plan or {}).get("metrics", [])
        self._pass = _Pass(steps, names, self.verbose if is_first() else 0, self.log_freq)

    def _end(self, stage: str, logs: Logs) -> None:
        self._pass.finish(logs or {})
        self._say(f"{stage} samples: {self._pass.samples}")

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._begin(f"Epoch {epoch + 1}/{self.params.get('epochs')}", self.params)

    def on_eval_begin(self, logs: Logs = None) -> None:
        self._begin("Eval begin...", logs)

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._begin("Predict begin...", logs)

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self._pass.advance(logs or {})

    on_eval_batch_end = on_predict_batch_end = on_train_batch_end

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._pass.finish(logs or {})

    def on_eval_end(self, logs: Logs = None) -> None:
        self._end("Eval", logs)

    def on_predict_end(self, logs: Logs = None) -> None:
        self._end("Predict", logs)
