"""Making one batch, in whichever process. Batches travel as arrays, and arrive as tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from ._samplers import chunks


class Exhausted(Exception):
    """A stream has no more batches."""


class Setback(NamedTuple):
    """Takes the place of a batch: an error for the user, after which the epoch can go on."""

    error: Exception


def _map_fields(batch: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(batch, (list, tuple)):
        return [_map_fields(field, convert) for field in batch]
    if isinstance(batch, Mapping):
        return {key: _map_fields(field, convert) for key, field in batch.items()}
    return convert(batch)


def as_arrays(batch: Any) -> Any:
    return _map_fields(batch, lambda x: x.numpy() if isinstance(x, Tensor) else x)


def as_tensors(batch: Any, place: Any) -> Any:
    def convert(x: Any) -> Any:
        numeric = isinstance(x, Tensor) or (isinstance(x, np.ndarray) and x.dtype.kind not in "OSU")
        return to_tensor(x, place=place) if numeric else x

    return _map_fields(batch, convert)


@dataclass
class Fetcher:
    """Reads and collates. It is `batched` unless each sample is a batch already."""

    dataset: Any
    collate: Callable[[Any], Any] | None
    batched: bool
    is_stream: bool
    batch_size: int
    drop_last: bool
    # A stream that has raised cannot go on: a generator would pretend to have reached its end.
    is_broken: bool = False
    _stream: Iterator[Any] | None = None

    def restart(self) -> None:
        self._stream, self.is_broken = None, False

    def fetch(self, indices: Any) -> Any:
        """The batch at `indices`, or the next of a stream."""
        if self.is_stream:
            samples = self._next()
        elif self.batched:
            samples = [self.dataset[index] for index in indices]
        else:
            samples = self.dataset[indices]
        return samples if self.collate is None else self.collate(samples)

    def _next(self) -> Any:
        try:
            if self._stream is None:
                self._stream = iter(self.dataset)
                if self.batched:
                    self._stream = chunks(self._stream, self.batch_size, self.drop_last)
            for samples in self._stream:
                return samples
        except Exception:
            self.is_broken = True
            raise
        self._stream = iter(())
        raise Exhausted
