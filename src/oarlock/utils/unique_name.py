"""Numbered names, such as `linear_0`, for layers, parameters and optimizer state."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["generate", "guard", "switch"]


class UniqueNameGenerator:
    """Counts from zero for each key."""

    def __init__(self, prefix: str | None = None) -> None:
        self.prefix = prefix or ""
        self._counters: dict[str, Iterator[int]] = {}

    def __call__(self, key: str) -> str:
        return f"{self.prefix}{key}_{next(self._counters.setdefault(key, itertools.count()))}"


_generator = UniqueNameGenerator()


def generate(key: str) -> str:
    """`key` followed by a number that it has not had before."""
    return _generator(key)


def switch(
    new_generator: UniqueNameGenerator | None = None, new_para_name_checker: None = None
) -> tuple[UniqueNameGenerator, None]:
    """Use `new_generator`, or start counting afresh. Returns the arguments that switch back."""
    global _generator
    previous, _generator = _generator, new_generator or UniqueNameGenerator()
    return previous, None


@contextmanager
def guard(new_generator: UniqueNameGenerator | str | bytes | None = None) -> Iterator[None]:
    """Count afresh within the block. A string is put before every name."""
    if isinstance(new_generator, bytes):
        new_generator = new_generator.decode()
    if isinstance(new_generator, str):
        new_generator = UniqueNameGenerator(new_generator)
    previous = switch(new_generator)
    try:
        yield
    finally:
        switch(*previous)
