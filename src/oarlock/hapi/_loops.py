"""Passes over data: making loaders, and calling callbacks around each batch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, cast

from ..io import DataLoader, Dataset, DistributedBatchSampler, IterableDataset
from ._callback import Callback
from ._progress import ProgBarLogger
from ._ranks import rank, world_size
from ._values import leaves, listed


class Batches:
    """The batches of a `Dataset`, or of any other iterable, which is taken to give batches."""

    def __init__(
        self, data: Any, size: int, workers: int, shuffle: bool = False, drop_last: bool = False
    ) -> None:
        if isinstance(data, IterableDataset):
            data = DataLoader(data, batch_size=size, drop_last=drop_last, num_workers=workers)
        elif isinstance(data, Dataset):
            sized: Any = data
            sampler = DistributedBatchSampler(sized, size, world_size(), rank(), shuffle, drop_last)
            data = DataLoader(data, batch_sampler=sampler, num_workers=workers)
        if not isinstance(data, Iterable):
            raise TypeError(f"Expected a Dataset or a DataLoader, but got {type(data).__name__}.")
        self.source = cast(Any, data)
        self.at_last = False
        try:
            self.steps = len(data) if isinstance(data, Sized) else None
        except TypeError:  # A loader of a stream.
            self.steps = None
        # The number of samples that the ranks share, or None if each rank has data of its own.
        shared = getattr(getattr(data, "batch_sampler", None), "nranks", 1) > 1
        self.shared_samples = len(self.source.dataset) if shared else None

    def take(self, limit: int | None, looks_ahead: bool = False) -> Iterator[Any]:
        """At most `limit` batches. With `looks_ahead`, `at_last` says whether one is the last."""
        batches = itertools.islice(self.source, limit)
        if not looks_ahead:
            yield from batches
            return
        end = object()
        for batch, following in itertools.pairwise(itertools.chain(batches, [end])):
            self.at_last = following is end
            yield batch

    def count(self, limit: int | None) -> int | None:
        return min((n for n in (self.steps, limit) if n is not None), default=None)


class Callbacks:
    """The callbacks of one call of `fit`, `evaluate` or `predict`."""

    def __init__(self, model: Any, given: Any, log_freq: int, **params: Any) -> None:
        self.all: list[Callback] = listed(given)
        if params["verbose"] and not self._has(ProgBarLogger):
            self.all.insert(0, ProgBarLogger(log_freq, params["verbose"]))
        self._model = model
        self._params = {"batch_size": None, "epochs": None, "steps": None, "metrics": [], **params}
        for callback in self.all:
            self._introduce(callback)

    def _has(self, kind: type) -> bool:
        return any(isinstance(callback, kind) for callback in self.all)

    def _introduce(self, callback: Callback) -> None:
        callback.set_model(self._model)
        callback.set_params(self._params)

    def add_default(self, callback: Callback, covers: Callable[[Any], bool] | None = None) -> None:
        """Add `callback`, unless there is one of its kind, which `covers` its work if given."""
        others = [each for each in self.all if isinstance(each, type(callback))]
        if not any(covers is None or covers(each) for each in others):
            self._introduce(callback)
            self.all.append(callback)

    def __call__(self, stage: str, *args: Any) -> None:
        for callback in self.all:
            getattr(callback, f"on_{stage}")(*args)

    def run(
        self,
        stage: str,
        batches: Iterable[Any],
        work: Callable[[int, list[Any]], dict[str, Any]],
    ) -> dict[str, Any]:
        """Call `work(step, fields)` on each batch, and return the last logs."""
        logs: dict[str, Any] = {}
        for step, batch in enumerate(batches):
            fields = leaves(batch)
            self(f"{stage}_batch_begin", step, logs)
            size = next(iter(getattr(fields[0], "shape", ())), 1)
            logs = {"step": step, "batch_size": size * world_size()} | work(step, fields)
            self(f"{stage}_batch_end", step, logs)
        return logs
