"""A network with its loss, optimizer and metrics, and the loops that run them."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from .._core.tensor import Tensor
from .._formats import checkpoint
from .._ops.conversion import to_tensor
from ..autograd import enable_grad, no_grad
from ..metric import Metric
from ..nn import Layer, _state
from ..utils._files import opened_together, replace_together
from . import _ranks
from ._loops import Batches, Callbacks
from ._precision import Precision
from ._steering import EarlyStopping, LRScheduler, ModelCheckpoint
from ._values import listed
from .model_summary import summary

__all__ = ["Model"]


def _tensors(values: Any) -> list[Any]:
    return [x if isinstance(x, Tensor) else to_tensor(x) for x in listed(values)]


def _arrays(values: Any) -> list[Any]:
    return [x.numpy() if isinstance(x, Tensor) else x for x in listed(values)]


def _specs(given: Any, network: Layer) -> list[Any] | None:
    if isinstance(given, Mapping):
        return [
            given[name] for name in inspect.signature(network.forward).parameters if name in given
        ]
    return None if given is None else listed(given)


def _is_same_folder(first: Any, second: Any) -> bool:
    return bool(first and second) and os.path.realpath(first) == os.path.realpath(second)


class Model:
    """Trains, evaluates and runs `network`. Call `prepare` first.

    A batch holds the network's inputs and then the labels. `inputs` and `labels` are `InputSpec`s.
    Without them, the network takes as many fields as `forward` has parameters.
    """

    def __init__(self, network: Layer, inputs: Any = None, labels: Any = None) -> None:
        self.network = network
        self.mode = "train"
        self.stop_training = False
        self._inputs, self._labels = _specs(inputs, network), listed(labels)
        self._seen: list[Any] | None = None  # The shapes and dtypes of the last inputs.
        self._parallel: Any = None
        self._optimizer: Any = None
        self._loss: Any = None
        self._metrics: list[Metric] = []
        self._precision = Precision()

    def prepare(
        self, optimizer: Any = None, loss: Any = None, metrics: Any = None, amp_configs: Any = None
    ) -> None:
        """Set what the loops use. `loss(*outputs, *labels)` gives one loss or a list to add up."""
        if loss is not None and not callable(loss):
            raise TypeError(f"prepare: loss must be callable, but got {type(loss).__name__}.")
        for metric in listed(metrics):
            if not isinstance(metric, Metric):
                raise TypeError(f"prepare: {type(metric).__name__} is not a paddle.metric.Metric.")
        self._loss, self._metrics, self._precision = loss, listed(metrics), Precision(amp_configs)
        self.network, self._optimizer = self._precision.decorate(self.network, optimizer)
        if self._parallel is None and optimizer is not None:
            self._parallel = _ranks.replicated(self.network)

    def parameters(self, *args: Any, **kwargs: Any) -> list[Any]:
        return self.network.parameters(*args, **kwargs)

    def _forward(self, mode: str, inputs: Any) -> list[Any]:
        self.mode, inputs = mode, _tensors(inputs)
        self._seen = [(x._shape, x.dtype) for x in inputs]
        network = self._parallel if mode == "train" and self._parallel is not None else self.network
        if mode == "train":
            network.train()
        else:
            network.eval()
        with self._precision.casts():
            return listed(network(*inputs))

    def _results(self, outputs: list[Any], labels: list[Any], losses: list[Tensor]) -> Any:
        with no_grad():
            scores = [x.update(*_arrays(x.compute(*outputs, *labels))) for x in self._metrics]
        return (_arrays(losses), scores) if losses and scores else _arrays(losses) or scores

    def _losses(self, outputs: list[Any], labels: list[Any]) -> list[Tensor]:
        with self._precision.casts():
            return [] if self._loss is None else listed(self._loss(*outputs, *labels))

    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """One step. Without `update`, the gradients only accumulate.

        Returns the list of losses, paired with a list of the metrics' results if there are any.
        """
        if self._optimizer is None or self._loss is None:
            raise RuntimeError("train_batch: call prepare with an optimizer and a loss first.")
        labels = _tensors(labels)
        alone = not update and self._parallel is not None
        with enable_grad(), self._parallel.no_sync() if alone else nullcontext():
            outputs = self._forward("train", inputs)
            losses = self._losses(outputs, labels)
            first, *others = (loss.sum() if loss.ndim else loss for loss in losses)
            self._precision.backward(sum(others, first))
        results = self._results(outputs, labels, losses)
        if update:
            self._precision.step(self._optimizer)
            self._optimizer.clear_grad()
            self.network.clear_gradients()
        return results

    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """The losses and the metrics' results, as from `train_batch`, in evaluation mode."""
        with no_grad():
            outputs, labels = self._join(self._forward("eval", inputs), _tensors(labels))
            return self._results(outputs, labels, self._losses(outputs, labels))

    def predict_batch(self, inputs: Any) -> list[Any]:
        """The network's outputs in evaluation mode, as a list of arrays."""
        with no_grad():
            return _arrays(*self._join(self._forward("test", inputs)))

    _join = _ranks.Joiner(None)  # A pass over data that the ranks share sets its own.

    def _split(self, fields: list[Any], labelled: bool) -> tuple[list[Any], list[Any]]:
        """The inputs and the labels among the fields of a batch."""
        if self._inputs is not None:
            return fields[: len(self._inputs)], fields[len(self._inputs) :]
        slots = inspect.signature(self.network.forward).parameters.values()
        named = [x for x in slots if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
        count = len(fields) if any(x.kind is x.VAR_POSITIONAL for x in slots) else len(named)
        if labelled:  # Optional parameters do not take the labels.
            required = sum(x.default is x.empty for x in named)
            count = max(min(count, len(fields) - (len(self._labels) or 1)), required, 1)
        return fields[:count], fields[count:]

    def _names(self) -> list[str]:
        names = [name for metric in self._metrics for name in listed(metric.name())]
        return names if self._loss is None else ["loss", *names]

    def _logs(self, results: Any) -> dict[str, Any]:
        values = [value for metric in self._metrics for value in listed(metric.accumulate())]
        if self._loss is not None:
            losses = results[0] if self._metrics else results
            values.insert(0, [loss.item() if loss.size == 1 else loss for loss in losses])
        return dict(zip(self._names(), values))

    def _reset_metrics(self) -> None:
        for metric in self._metrics:
            metric.reset()

    def fit(
        self,
        train_data: Any = None,
        eval_data: Any = None,
        batch_size: Any = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Any = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Train for `epochs`, or for `num_iters` batches, evaluating every `eval_freq` epochs.

        A `DataLoader` keeps its own batching. `batch_size` may be a pair, whose second is for
        evaluation. Each update adds up the gradients of `accumulate_grad_batches` batches.
        """
        counts = eval_freq, save_freq, accumulate_grad_batches, num_iters
        if any(count is not None and count < 1 for count in counts):
            raise ValueError(
                "fit: eval_freq, save_freq, accumulate_grad_batches and num_iters must be positive."
            )
        sizes = listed(batch_size)
        batches = Batches(train_data, sizes[0], num_workers, shuffle, drop_last)
        held_out = None if eval_data is None else Batches(eval_data, sizes[-1], num_workers)
        if num_iters and batches.steps:
            epochs = -(-num_iters // batches.steps)
        plan = {"epochs": epochs, "steps": batches.count(num_iters), "metrics": self._names()}
        notify = Callbacks(self, callbacks, log_freq, verbose=verbose, **plan)
        saver = ModelCheckpoint(save_freq, save_dir)
        notify.add_default(saver, lambda other: _is_same_folder(other.save_dir, save_dir))
        notify.add_default(LRScheduler())
        for callback in notify.all:
            if isinstance(callback, EarlyStopping) and save_dir is not None:
                callback.save_dir = save_dir

        # An epoch's last batch always updates, and a stream does not say which that is.
        looks_ahead = batches.steps is None and accumulate_grad_batches > 1

        def work(step: int, fields: list[Any]) -> dict[str, Any]:
            is_last = batches.at_last or step + 1 == batches.count(num_iters)
            due = is_last or (step + 1) % accumulate_grad_batches == 0
            return self._logs(self.train_batch(*self._split(fields, True), update=due))

        self.stop_training = False
        logs: dict[str, Any] = {}
        notify("train_begin", None)
        for epoch in range(epochs):
            notify("epoch_begin", epoch, None)
            self._reset_metrics()
            logs = notify.run("train", batches.take(num_iters, looks_ahead), work)
            num_iters = num_iters and num_iters - (logs.get("step", -1) + 1)
            notify("epoch_end", epoch, logs)
            if held_out is not None and epoch % eval_freq == 0:
                logs = self._evaluate(notify, held_out, None)
            if self.stop_training or num_iters == 0:
                break
        notify("train_end", logs)
        self._reset_metrics()

    def _pass(
        self, stage: str, notify: Callbacks, batches: Batches, limit: int | None, work: Any
    ) -> dict[str, Any]:
        """One pass without training, in which every rank sees the results of all."""

        def counted(step: int, fields: list[Any]) -> dict[str, Any]:
            logs = work(fields)
            return logs if join.last is None else logs | {"batch_size": join.last}

        self._join = join = _ranks.Joiner(batches.shared_samples)
        try:
            return notify.run(stage, batches.take(limit), counted)
        finally:
            del self._join

    def _evaluate(self, notify: Callbacks, batches: Batches, limit: int | None) -> dict[str, Any]:
        def work(fields: list[Any]) -> dict[str, Any]:
            return self._logs(self.eval_batch(*self._split(fields, True)))

        self._reset_metrics()
        notify("eval_begin", {"steps": batches.count(limit), "metrics": self._names()})
        logs = self._pass("eval", notify, batches, limit, work)
        notify("eval_end", logs)
        self._reset_metrics()
        return logs

    def evaluate(
        self,
        eval_data: Any,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Any = None,
        num_iters: int | None = None,
    ) -> dict[str, Any]:
        """The metrics over `eval_data`, and as in Paddle, the `loss` of its last batch."""
        notify = Callbacks(self, callbacks, log_freq, verbose=verbose, metrics=self._names())
        logs = self._evaluate(notify, Batches(eval_data, batch_size, num_workers), num_iters)
        return {name: logs[name] for name in self._names() if name in logs}

    def predict(
        self,
        test_data: Any,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Any = None,
    ) -> list[Any]:
        """For each output of the network, a tuple of its batches, or one array of them all."""
        batches, outputs = Batches(test_data, batch_size, num_workers), []

        def work(fields: list[Any]) -> dict[str, Any]:
            outputs.append(self.predict_batch(self._split(fields, False)[0]))
            return {}

        notify = Callbacks(self, callbacks, 1 if verbose == 1 else 10, verbose=verbose)
        notify("predict_begin", {"steps": batches.steps})
        notify("predict_end", self._pass("predict", notify, batches, None, work))
        columns = list(zip(*outputs))
        return (
            [np.concatenate([*map(np.atleast_1d, x)]) for x in columns]
            if stack_outputs
            else columns
        )

    def _input_specs(self, name: str) -> list[Any]:
        if self._inputs is not None:
            return self._inputs
        if self._seen is None:
            raise RuntimeError(f"{name}: pass `inputs` to Model, or run it on a batch first.")
        spec = import_module("oarlock.static").InputSpec
        return [spec([None, *shape[1:]] if shape else [], dtype) for shape, dtype in self._seen]

    def save(self, path: str | os.PathLike[str], training: bool = True) -> None:
        """Write `path.pdparams` and `path.pdopt`, or without `training`, use `paddle.jit.save`.

        The files of an earlier save to `path` are replaced together, or not at all.
        """
        path = os.fspath(path)
        if not os.path.basename(path):
            raise ValueError(f"save: the path must end in a file's stem, but it is {path!r}.")
        if not _ranks.is_first():
            return
        if not training:
            self.network.eval()
            import_module("oarlock.jit").save(self.network, path, self._input_specs("save"))
            return
        parts = {"params": self.network, "opt": self._optimizer, "scaler": self._precision.scaler}
        writers = {
            f".pd{name}": None if part is None else partial(checkpoint.save, part.state_dict())
            for name, part in parts.items()
        }
        replace_together(path, writers)

    def load(
        self,
        path: str | os.PathLike[str],
        skip_mismatch: bool = False,
        reset_optimizer: bool = False,
    ) -> None:
        """Read what `save` wrote. A missing or misshapen tensor is an error, or with
        `skip_mismatch`, a warning. With `reset_optimizer`, only the network is read.
        """
        stem = os.fspath(path).removesuffix(".pdparams").removesuffix(".pdopt")
        parts: dict[str, Any] = {"opt": self._optimizer, "scaler": self._precision.scaler}
        names = [name for name, part in parts.items() if part is not None and not reset_optimizer]
        paths = [f"{stem}.pd{name}" for name in ("params", *names)]
        with opened_together(*paths) as (first, *files):  # All are read before anything changes.
            weights = checkpoint.load(first or paths[0])
            states = {name: checkpoint.load(file) for name, file in zip(names, files) if file}
        targets = self.network.state_dict()
        values, problems = _state.match(targets, weights)
        for key, problem in problems.items():
            if not skip_mismatch:
                raise ValueError(f"load: {key} does not fit: {problem}.")
            warnings.warn(f"Skip loading for {key}: {problem}.", stacklevel=2)
        if "opt" in states:  # First, since it may be refused.
            parts["opt"].set_state_dict(states["opt"])
        if "scaler" in states:
            parts["scaler"].load_state_dict(states["scaler"])
        _state.load(targets, values)

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        """`paddle.summary` of the network, by default for the model's `inputs`."""
        sizes = self._input_specs("summary") if input_size is None else input_size
        return summary(self.network, sizes, dtype)
