"""Ranges of positions whose ends may be open."""

from __future__ import annotations

from typing import Any, NamedTuple

from .dims import Dim, chosen, larger, smaller, surely


class Span(NamedTuple):
    """Stands for a `range`. `written` has the ends of the slice that gave it, if one did."""

    start: Any
    length: Any
    step: int
    written: tuple[Any, Any] | None = None

    @property
    def stop(self) -> Any:
        return self.start + self.length * self.step


RANGES = (range, Span)


def span(start: Any, stop: Any = None, step: int = 1) -> Any:
    """`range`, for open ends too."""
    if stop is None:
        return Span(0, larger(start, 0), 1) if type(start) is Dim else range(start)
    if type(start) is not Dim and type(stop) is not Dim:
        return range(start, stop, step)
    return Span(start, larger(-((start - stop) // int(step)), 0), int(step))


def length(part: Any) -> Any:
    return len(part) if type(part) is range else part.length


def as_range(part: Any) -> Any:
    return range(part.start, part.stop, part.step) if type(part) is Span else part


def sliced(size: Any, part: slice) -> Any:
    """`range(size)[part]`, where the ends of `part` are None or integers."""
    if Dim not in (type(size), type(part.start), type(part.stop)):
        return range(size)[part]
    step = 1 if part.step is None else part.step.__index__()
    if not step:
        raise ValueError("slice step cannot be zero")
    first, last = (0, size) if step > 0 else (-1, size - 1)

    def placed(end: Any, default: Any) -> Any:
        if end is None:
            return default
        return chosen(end < 0, larger(end + size, first), smaller(end, last))

    start = placed(part.start, first if step > 0 else last)
    stop = placed(part.stop, last if step > 0 else first)
    return Span(start, larger(-((start - stop) // step), 0), step, (part.start, part.stop))


def is_all(part: Any, size: Any) -> bool:
    """Whether `part` surely takes every position of an axis, in order."""
    return type(part) in RANGES and part.step > 0 and surely(length(part) == size)
