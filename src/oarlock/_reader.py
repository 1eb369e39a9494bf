"""Readers: functions that return an iterable of samples."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from .io._samplers import chunks, positive

__all__ = ["batch"]

Sample = TypeVar("Sample")


def batch(
    reader: Callable[[], Iterable[Sample]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[Sample]]]:
    """A reader of lists of `batch_size` samples."""
    size = positive("batch", "batch_size", int(batch_size))
    return lambda: chunks(reader(), size, drop_last)
