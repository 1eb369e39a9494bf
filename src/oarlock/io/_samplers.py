"""Orders in which to visit a data set. As in Paddle, `numpy.random.seed` fixes the random ones."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from .._core.job import is_undecided, position
from .._core.tensor import Tensor
from .._ops.sampling import randperm
from ._datasets import IterableDataset, NoLengthError

Item = TypeVar("Item")


def positive(name: str, argument: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < 1:
        raise ValueError(f"{name}: {argument} must be a positive integer, but it is {value!r}.")
    return int(value)


def chunks(items: Iterable[Item], size: int, drop_last: bool) -> Iterator[list[Item]]:
    """Lists of `size` items, and a shorter one for the rest unless `drop_last`."""
    iterator = iter(items)
    while len(chunk := list(itertools.islice(iterator, size))) == size:
        yield chunk
    if chunk and not drop_last:
        yield chunk


def count_chunks(count: int, size: int, drop_last: bool) -> int:
    return count // size if drop_last else -(-count // size)


class Sampler(Generic[Item]):
    """An iterable of indices. A subclass defines `__iter__` and, if it can, `__len__`."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")

    def __len__(self) -> int:
        raise NoLengthError(f"{type(self).__name__} does not define __len__.")


class SequenceSampler(Sampler[int]):
    """Each index, in order."""

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, by default as many as there are, or those of `generator`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterator[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement = replacement
        self.generator = generator
        self._num_samples = num_samples
        if num_samples is not None:
            positive("RandomSampler", "num_samples", num_samples)
        if not replacement and self.num_samples > len(data_source):
            raise ValueError(
                f"RandomSampler: {num_samples} samples out of {len(data_source)} need replacement."
            )

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, self.num_samples)
        return iter(np.random.choice(len(self.data_source), len(self), self.replacement).tolist())

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """`indices`, shuffled. This sampler alone follows `paddle.seed`."""

    def __init__(self, indices: Sequence[int]) -> None:
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[i] for i in randperm(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        self.weights = weights
        self.num_samples = positive("WeightedRandomSampler", "num_samples", num_samples)
        self.replacement = replacement

    def __iter__(self) -> Iterator[int]:
        given = self.weights._array() if isinstance(self.weights, Tensor) else self.weights
        indices = []
        for row in np.atleast_2d(np.asarray(given, np.float64)):
            needed = 1 if self.replacement else self.num_samples
            if not (np.isfinite(row).all() and (row >= 0).all() and (row > 0).sum() >= needed):
                raise ValueError(
                    "WeightedRandomSampler: the weights must be finite and not negative, and at "
                    f"least {needed} must be positive."
                )
            draws = np.random.choice(len(row), self.num_samples, self.replacement, row / row.sum())
            indices += draws.tolist()
        return iter(indices)

    def __len__(self) -> int:
        shape = self.weights.shape if isinstance(self.weights, Tensor) else np.shape(self.weights)
        return self.num_samples * (shape[0] if len(shape) > 1 else 1)


class BatchSampler(Sampler[Sequence[int]]):
    """Lists of `batch_size` indices, from a `dataset` or else from a `sampler`."""

    _acc_steps = 1  # Trainers that accumulate gradients ask for so many batches at once.

    def __init__(
        self,
        dataset: Sized | None = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise ValueError("BatchSampler: give either a dataset or a sampler.")
        if isinstance(dataset, IterableDataset):
            raise TypeError("BatchSampler: an IterableDataset has no indices to sample.")
        if dataset is not None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif shuffle:
            raise ValueError("BatchSampler: with a sampler, shuffle must be False.")
        self.sampler = sampler
        self.batch_size = positive("BatchSampler", "batch_size", batch_size)
        self.shuffle = shuffle
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return chunks(self.sampler, self.batch_size * self._acc_steps, self.drop_last)

    def __len__(self) -> int:
        return count_chunks(len(self.sampler), self.batch_size * self._acc_steps, self.drop_last)


class _Derived:
    """An attribute that is worked out at each use, unless it has been assigned."""

    def __init__(self, compute: Callable[[Any], int]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else self._compute(instance)


class DistributedBatchSampler(BatchSampler):
    """The batches of one of `num_replicas` processes. Samples repeat so that the shares are equal.

    Every process shuffles alike, by the epoch, which counts up unless `set_epoch` sets it.
    """

    # Under srun or mpiexec, the program may ask for its job after it has made the sampler.
    nranks: Any = _Derived(lambda self: position().size)
    local_rank: Any = _Derived(lambda self: position().rank)
    num_samples: Any = _Derived(lambda self: count_chunks(len(self.dataset), self.nranks, False))
    total_size: Any = _Derived(lambda self: self.num_samples * self.nranks)

    def __init__(
        self,
        dataset: Sized,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is not None:
            self.nranks = positive("DistributedBatchSampler", "num_replicas", num_replicas)
        if rank is not None:
            self.local_rank = rank
        if None not in (num_replicas, rank) or not is_undecided():
            self._check_rank()
        self.dataset = dataset
        self.batch_size = positive("DistributedBatchSampler", "batch_size", batch_size)
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.epoch = 0

    def _check_rank(self) -> None:
        if not 0 <= self.local_rank < self.nranks:
            raise ValueError(
                f"DistributedBatchSampler: there is no rank {self.local_rank} among {self.nranks}."
            )

    def __iter__(self) -> Iterator[list[int]]:
        self._check_rank()
        order = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        own: list[int] = []
        for turn in chunks(order.tolist(), self.batch_size * self.nranks, False):
            size = len(turn) // self.nranks
            own += turn[self.local_rank * size :][:size]
        yield from chunks(own, self.batch_size * self._acc_steps, self.drop_last)

    def __len__(self) -> int:
        return count_chunks(self.num_samples, self.batch_size * self._acc_steps, self.drop_last)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
