"""The DataLoader."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .._compiler.trees import leaves_of
from .._core.devices import HOST, manager
from .._core.tensor import Tensor
from .._ops.places import Place, as_device, place_of
from ._datasets import IterableDataset, NoLengthError
from ._fetcher import Exhausted, Fetcher, Setback, as_tensors
from ._samplers import BatchSampler, RandomSampler, SequenceSampler, positive
from .dataloader.collate import default_collate_fn

if TYPE_CHECKING:
    from ._pool import Pool


class _StreamLengthError(NoLengthError, ValueError):
    """Paddle raises ValueError."""


def _only_place(places: Any) -> Place | None:
    listed = places if isinstance(places, (list, tuple)) else [places]
    devices = {as_device("DataLoader", place) for place in listed if place is not None}
    if len(devices) > 1:
        raise ValueError("DataLoader: a process loads for one device, but places has several.")
    return place_of(devices.pop()) if devices else None


class DataLoader:
    """Batches of tensors from `dataset`, in the same order whatever the number of workers.

    `batch_size=None` passes each sample on as it is. `num_workers` processes each keep
    `prefetch_factor` batches ready; they are seeded anew each epoch from the `paddle.seed` stream,
    and `timeout` limits the seconds spent waiting for one. Batches go to `places`, by default the
    current device. With a `feed_list` and `return_list=False`, a batch is a feed for
    `Executor.run`. The buffer and shared-memory options are hints.

    After an error in a sample or in `collate_fn`, the next batch follows; after a time-out, the one
    that was late. An epoch that cannot go on, as when a stream or a worker fails, keeps raising.
    """

    def __init__(
        self,
        dataset: Any,
        feed_list: Sequence[Tensor] | None = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        self._is_stream = isinstance(dataset, IterableDataset)
        problems = {
            "num_workers and timeout must not be negative": num_workers < 0 or timeout < 0,
            "an IterableDataset takes neither shuffle nor a batch_sampler": self._is_stream
            and (shuffle or batch_sampler is not None),
            "a batch_sampler decides batch_size, shuffle and drop_last": batch_sampler is not None
            and (batch_size != 1 or shuffle or drop_last),
        }
        for problem, occurs in problems.items():
            if occurs:
                raise ValueError(f"DataLoader: {problem}.")
        if batch_size is not None:
            positive("DataLoader", "batch_size", batch_size)
        self._place = _only_place(places)
        self._feed_names = [] if return_list else [x.name for x in feed_list or ()]
        self.auto_collate_batch = batch_size is not None
        self.batch_size = batch_size if batch_sampler is None else None
        self._shuffle = shuffle
        if batch_sampler is None and batch_size is not None and not self._is_stream:
            batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.dataset = dataset
        self.batch_sampler = batch_sampler
        self.drop_last = drop_last
        self.collate_fn = collate_fn
        self.num_workers = num_workers
        self.prefetch_factor = positive("DataLoader", "prefetch_factor", prefetch_factor)
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self._persistent_workers = persistent_workers
        self._idle_pool: Pool | None = None

    def __len__(self) -> int:
        if self._is_stream:
            raise _StreamLengthError("DataLoader: an IterableDataset has no length.")
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __iter__(self) -> _Epoch:
        return _Epoch(self, self._from_workers() if self.num_workers else self._from_here())

    __call__ = __iter__

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle_pool": None}

    def _delivered(self, batch: Any) -> Any:
        batch = as_tensors(batch, self._place)
        if not (names := self._feed_names):
            return batch
        if len(fields := list(leaves_of(batch))) != len(names):
            raise ValueError(f"DataLoader: feed_list has {names}, but a batch has {len(fields)}.")
        return [dict(zip(names, fields))]  # One for each place.

    def _fetcher(self) -> Fetcher:
        batched = self.auto_collate_batch
        collate = self.collate_fn or (default_collate_fn if batched else None)
        size = self.batch_size or 1
        return Fetcher(self.dataset, collate, batched, self._is_stream, size, self.drop_last)

    def _tasks(self) -> Iterable[Any]:
        if self._is_stream:
            return itertools.repeat(None)
        if self.batch_sampler is not None:
            return self.batch_sampler
        return (RandomSampler if self._shuffle else SequenceSampler)(self.dataset)

    def _from_here(self) -> Generator[Any]:
        fetcher = self._fetcher()
        yield None
        for task in self._tasks():
            try:
                with manager().choosing(HOST):  # As in a worker. A batch moves as a whole.
                    batch = fetcher.fetch(task)
            except Exhausted:
                return
            except Exception as error:
                if fetcher.is_broken:
                    raise
                batch = Setback(error)
            yield batch

    def _from_workers(self) -> Generator[Any]:
        from ._pool import Pool  # It imports multiprocessing, which is slow.
        from ._spawning import Unsendable

        # An epoch has its pool to itself, so that several epochs can be open at once.
        pool, self._idle_pool = self._idle_pool, None
        try:
            pool = pool or Pool(self._fetcher(), self.num_workers, self.worker_init_fn)
        except Unsendable as reason:
            warnings.warn(
                f"DataLoader: the data cannot be sent to worker processes ({reason}). It is loaded "
                "in this process, as Paddle always does on this system.",
                stacklevel=4,
            )
            self.num_workers = 0
        if pool is None:
            yield from self._from_here()
            return
        reusable = False
        try:
            with suppress(GeneratorExit):  # Leaving early is no fault of the workers.
                batches = pool.begin(self._tasks(), self.prefetch_factor, self.timeout)
                yield None
                yield from batches
            reusable = self._persistent_workers and not pool.is_stalled
        finally:
            if reusable:
                self._idle_pool = pool
            else:
                pool.close()


class _Epoch(Iterator[Any]):
    """One pass over a loader. `batches` first yields nothing of use, once it has started work.

    An exception ends a generator, so `batches` yields a `Setback` for one that it can outlive.
    """

    def __init__(self, loader: DataLoader, batches: Generator[Any]) -> None:
        self._loader = loader
        self._batches = batches
        self._ended_by: str | None = None
        next(batches)

    def __next__(self) -> Any:
        if self._ended_by is not None:
            raise RuntimeError(
                "DataLoader: the rest of this epoch cannot be loaded. Iterate over the loader "
                f"again to begin a new one. It was cut short by {self._ended_by}"
            )
        try:
            batch = next(self._batches)
        except StopIteration:
            raise
        except BaseException as error:
            self._ended_by = f"{error!r}."
            raise
        if not isinstance(batch, Setback):
            return self._loader._delivered(batch)
        try:
            if isinstance(batch.error, StopIteration):  # It would pass for the end of the epoch.
                raise RuntimeError(
                    "DataLoader: making a batch raised StopIteration."
                ) from batch.error
            raise batch.error
        finally:
            del batch  # A cycle through the traceback would keep the workers alive.

    def __len__(self) -> int:
        return len(self._loader)

    next = __next__
