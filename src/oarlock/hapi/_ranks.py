"""What `Model` does differently in a job of several ranks. A lone process never loads MPI."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from .._core.job import position
from .._core.tensor import Tensor
from .._ops.joining import concat
from ..nn import Layer


def world_size() -> int:
    return position().size


def rank() -> int:
    return position().rank


def is_first() -> bool:
    return rank() == 0


def _distributed() -> Any:
    distributed = import_module("oarlock.distributed")
    if not distributed.is_initialized():
        distributed.init_parallel_env()
    return distributed


def replicated(network: Layer) -> Layer | None:
    """`network` as a `DataParallel`, or None if this is the only rank."""
    if world_size() == 1:
        return None
    parallel = _distributed().DataParallel
    return network if isinstance(network, parallel) else parallel(network)


class Joiner:
    """Joins each rank's part of a batch, during a pass over `samples` that the ranks share.

    The samples that were repeated to even out the shares are dropped. With None, it does nothing.
    """

    def __init__(self, samples: int | None) -> None:
        self._left = samples
        self.last: int | None = None  # The number of samples in the last joined batch.

    def _joined(self, part: Tensor) -> Tensor:
        parts: list[Tensor] = []
        _distributed().all_gather(parts, part)
        if not part.ndim:  # Such as a loss that the network computes.
            return sum(parts[1:], parts[0]) / len(parts)
        whole = concat(parts)[: self._left]
        self.last = len(whole)
        return whole

    def __call__(self, *groups: list[Tensor]) -> tuple[list[Tensor], ...]:
        if self._left is None:
            return groups
        joined = tuple([self._joined(part) for part in group] for group in groups)
        self._left -= self.last or 0
        return joined
