"""Callbacks that send the loss and the metrics to a tracker of experiments."""

from __future__ import annotations

from typing import Any

from ..utils import try_import
from ._callback import Callback, Logs
from ._ranks import is_first
from ._values import first_number

__all__ = ["VisualDL", "WandbCallback"]


class _Tracker(Callback):
    """Records `train/<name>` after each batch and `eval/<name>` after each evaluation."""

    def __init__(self, package: str) -> None:
        super().__init__()
        advice = f"{type(self).__name__} needs {package}. Run `pip install {package}`."
        self._package = try_import(package, advice)
        self._steps = {"train": 0, "eval": 0}
        self._is_fitting = False

    def _write(self, stage: str, step: int, values: dict[str, float]) -> None:
        raise NotImplementedError

    def _close(self) -> None:
        raise NotImplementedError

    def _record(self, stage: str, logs: Logs) -> None:
        if logs and is_first():
            names = [name for name in self.params["metrics"] if name in logs]
            values = {f"{stage}/{x}": first_number(logs[x]) for x in names}
            self._write(stage, self._steps[stage], values)
        self._steps[stage] += 1

    def on_train_begin(self, logs: Logs = None) -> None:
        self._is_fitting = True

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self._record("train", logs)

    def on_eval_end(self, logs: Logs = None) -> None:
        self._record("eval", logs)
        if not self._is_fitting:
            self._close()

    def on_train_end(self, logs: Logs = None) -> None:
        self._is_fitting = False
        self._close()


class VisualDL(_Tracker):
    """Writes scalars for VisualDL into `log_dir`."""

    def __init__(self, log_dir: str) -> None:
        super().__init__("visualdl")
        self.log_dir = log_dir
        self.writer: Any = None

    def _write(self, stage: str, step: int, values: dict[str, float]) -> None:
        if self.writer is None:
            self.writer = self._package.LogWriter(self.log_dir)
        for tag, value in values.items():
            self.writer.add_scalar(tag=tag, step=step, value=value)

    def _close(self) -> None:
        if self.writer is not None:
            self.writer.close()
        self.writer = None


class WandbCallback(_Tracker):
    """Logs to the current run of Weights & Biases, or to one that these arguments start."""

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        name: str | None = None,
        dir: str | None = None,
        mode: str | None = None,
        job_type: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__("wandb")
        named = {"project": project, "entity": entity, "name": name, "dir": dir, "mode": mode}
        self.wandb_args = {**named, "job_type": job_type, **kwargs}
        self._run: Any = None

    @property
    def run(self) -> Any:
        if self._run is None and is_first():
            self._run = self._package.run or self._package.init(**self.wandb_args)
            for stage in self._steps:
                self._run.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
        return self._run

    def _write(self, stage: str, step: int, values: dict[str, float]) -> None:
        self.run.log({**values, f"{stage}/step": step})

    def _close(self) -> None:
        if self._run is not None:
            self._run.finish()
        self._run = None
