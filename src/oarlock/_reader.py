"""Readers: functions that return an iterable of samples."""

from __future__ import annotations

import collections
import functools
import itertools
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from .io._samplers import chunks, positive

__all__ = ["batch"]

Sample = TypeVar("Sample")
Reader = Callable[[], Iterable[Any]]


def batch(
    reader: Callable[[], Iterable[Sample]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[Sample]]]:
    """A reader of lists of `batch_size` samples."""
    size = positive("batch", "batch_size", int(batch_size))
    return lambda: chunks(reader(), size, drop_last)


def cache(reader: Reader) -> Reader:
    """It reads all the samples now, and keeps them."""
    return functools.partial(iter, tuple(reader()))


def chain(*readers: Reader) -> Reader:
    return lambda: itertools.chain.from_iterable(each() for each in readers)


def firstn(reader: Reader, n: int) -> Reader:
    return lambda: itertools.islice(reader(), n)


def map_readers(func: Callable[..., Any], *readers: Reader) -> Reader:
    return lambda: map(func, *(each() for each in readers))


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """Each run of `buf_size` samples comes in a random order."""
    runs = batch(reader, buf_size)
    return lambda: (sample for run in runs() for sample in random.sample(run, len(run)))


def xmap_readers(
    mapper: Callable[[Any], Any],
    reader: Reader,
    process_num: int,
    buffer_size: int,
    order: bool = False,
) -> Reader:
    """`process_num` threads map up to `buffer_size` samples ahead. The order is always kept."""

    def read() -> Iterator[Any]:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(process_num) as threads:
            ahead = collections.deque[Any]()
            for sample in reader():
                ahead.append(threads.submit(mapper, sample))
                if len(ahead) > buffer_size:
                    yield ahead.popleft().result()
            yield from (each.result() for each in ahead)

    return read
