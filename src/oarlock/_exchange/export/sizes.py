"""Finding how an integer that differs between the samples follows from known ones."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .builder import OPEN, Builder, NoCounterpart, Value

_MOST_FACTORS, _MOST_KNOWN = 4, 12
_IN_PYTHON = {"add": operator.add, "multiply": operator.mul, "subtract": operator.sub}


class Varying:
    """A number, or any other setting, in each sample."""

    def __init__(self, samples: tuple[Any, ...]) -> None:
        self.samples = samples


class Known(NamedTuple):
    samples: tuple[Any, ...]
    make: Callable[[], Any]


def sizes_of(builder: Builder, values: Iterable[Value]) -> Iterator[Known]:
    for x in values:
        for axis, size in enumerate(x.shape):
            if size == OPEN:
                yield Known(x.sizes(axis), functools.partial(builder.size, x, axis))


def _common(numbers: Iterable[float]) -> int | None:
    distinct = set(numbers)
    return int(*distinct) if len(distinct) == 1 and not min(distinct) % 1 else None


def _combined(builder: Builder, name: str, *parts: Known) -> Known:
    columns = zip(*(part.samples for part in parts))
    samples = tuple(functools.reduce(_IN_PYTHON[name], column) for column in columns)
    step = functools.partial(builder.arithmetic, name)
    return Known(samples, lambda: functools.reduce(step, (part.make() for part in parts)))


def _terms(builder: Builder, known: Sequence[Known]) -> Iterator[Known]:
    """The simplest first."""
    yield from known
    for count in range(2, _MOST_FACTORS + 1):
        for factors in itertools.combinations_with_replacement(known, count):
            yield _combined(builder, "multiply", *factors)
    for pair in itertools.permutations(known, 2):
        yield from (_combined(builder, name, *pair) for name in ("add", "subtract"))


def worked_out(builder: Builder, size: Varying | int, known: Iterable[Known]) -> Value | int:
    """`size` as a known number, or as a product or sum of them with one constant applied."""
    if not isinstance(size, Varying):
        return size
    distinct: dict[tuple[Any, ...], Known] = {}
    for each in known:
        distinct.setdefault(each.samples, each)
    if size.samples in distinct:
        return distinct[size.samples].make()
    usable = [each for each in distinct.values() if all(type(n) is int for n in each.samples)]
    for term in _terms(builder, usable[:_MOST_KNOWN]):
        pairs = list(zip(size.samples, term.samples))
        if (shift := _common(n - t for n, t in pairs)) is not None:
            return builder.arithmetic("add", term.make(), shift) if shift else term.make()
        if (total := _common(n + t for n, t in pairs)) is not None:
            return builder.arithmetic("subtract", total, term.make())
        if all(term.samples) and (factor := _common(n / t for n, t in pairs)):
            return builder.arithmetic("multiply", term.make(), factor)
        if all(size.samples) and (divisor := _common(t / n for n, t in pairs)):
            return builder.arithmetic("floor_divide", term.make(), divisor)
    raise NoCounterpart("it computes a number from an open size in a way that cannot be followed")
