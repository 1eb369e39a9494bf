"""Data sets, and ways to combine and divide them."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from .._core.tensor import Tensor
from .._ops.sampling import randperm

Sample = TypeVar("Sample")


class Dataset(Generic[Sample]):
    """Samples by index. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")


class NoLengthError(TypeError, RuntimeError):
    """`len` of a stream. As a TypeError, it lets `list` and progress bars carry on without one."""


class IterableDataset(Dataset[Sample]):
    """A stream of samples. A subclass defines `__iter__`, which each worker runs in full."""

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")

    def __getitem__(self, idx: int) -> Sample:
        raise RuntimeError(f"{type(self).__name__} is an IterableDataset, so it has no indices.")

    def __len__(self) -> int:
        raise NoLengthError(f"{type(self).__name__} is an IterableDataset, so it has no length.")


def _members(name: str, datasets: Iterable[Any], streams: bool) -> list[Any]:
    members = list(datasets)
    if not members:
        raise ValueError(f"{name}: there must be at least one data set.")
    if any(isinstance(member, IterableDataset) != streams for member in members):
        raise TypeError(f"{name}: a part must {'' if streams else 'not '}be an IterableDataset.")
    return members


def _require_one_length(name: str, parts: Sequence[Any]) -> None:
    lengths = [len(part) for part in parts]
    if len(set(lengths)) != 1:
        raise ValueError(f"{name}: the parts must have one length, but they have {lengths}.")


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is row `i` of each tensor."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        _require_one_length("TensorDataset", tensors)
        self.tensors = tensors

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Sample `i` has the fields of sample `i` of each data set."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = _members("ComposeDataset", datasets, streams=False)
        _require_one_length("ComposeDataset", self.datasets)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        fields: list[Any] = []
        for dataset in self.datasets:
            sample = dataset[idx]
            fields += sample if isinstance(sample, (list, tuple)) else [sample]
        return tuple(fields)

    def __len__(self) -> int:
        return len(self.datasets[0])


class ChainDataset(IterableDataset[Any]):
    """One stream after another."""

    def __init__(self, datasets: Iterable[IterableDataset[Any]]) -> None:
        self.datasets = _members("ChainDataset", datasets, streams=True)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


class ConcatDataset(Dataset[Sample]):
    """One data set after another."""

    def __init__(self, datasets: Iterable[Dataset[Sample]]) -> None:
        self.datasets = _members("ConcatDataset", datasets, streams=False)
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """The running total of the lengths."""
        return list(itertools.accumulate(map(len, sequence)))

    def __getitem__(self, idx: int) -> Sample:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"ConcatDataset: index {idx} is out of range for {len(self)} samples.")
        idx %= len(self)
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[part][idx - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class Subset(Dataset[Sample]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[Sample], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: int) -> Sample:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Dataset[Sample], lengths: Sequence[float], generator: None = None
) -> list[Subset[Sample]]:
    """Disjoint random subsets. `lengths` are counts, or fractions that sum to 1."""
    if generator is not None:
        raise ValueError("random_split: a generator is not supported. Call paddle.seed instead.")
    total, sizes = len(dataset), list(lengths)
    if math.isclose(sum(lengths), 1):
        sizes = [math.floor(total * fraction) for fraction in lengths]
        for i in range(int(total - sum(sizes))):
            sizes[i % len(sizes)] += 1
    if sum(sizes) != total or any(size < 0 or size % 1 for size in sizes):
        raise ValueError(
            f"random_split: lengths must be counts that sum to {total}, or fractions that sum to "
            f"1, but they are {list(lengths)}."
        )
    order = randperm(total).tolist()
    bounds = itertools.accumulate(map(int, sizes), initial=0)
    return [Subset(dataset, order[start:stop]) for start, stop in itertools.pairwise(bounds)]
