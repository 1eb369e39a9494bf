"""What happened to one converted function, and how much more compiling it may cause."""

from __future__ import annotations

import collections
import sys
import textwrap
from collections.abc import Hashable
from types import CodeType, FrameType
from typing import Protocol

from .._core.frames import PACKAGE, package_of

_MAX_EVENTS = 200
_MAX_SIGHTINGS = 4096
# Of the graphs, or signatures, of one piece of code: so many compile when they are first met,
_EAGERLY_COMPILED = 8
# and up to so many if they come back. The rest run on the eager kernels, which fit every size.
MAX_COMPILED, _RETURNS = 40, 8
_LIBRARIES = {PACKAGE, "contextlib", "numpy", "scipy"}
# Methods that run in place of the user's code. Their `self.where` says where that is.
DEPUTIES: set[CodeType] = set()


def user_location() -> str:
    """The file and line of the innermost code that is neither Oarlock's nor NumPy's."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and package_of(frame) in _LIBRARIES:
        if frame.f_code in DEPUTIES:
            return frame.f_locals["self"].where
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}" if frame else "<unknown>"


class Budget:
    """Decides which of endlessly many variants of some code are worth compiling."""

    def __init__(self, eagerly: int = _EAGERLY_COMPILED, most: int = MAX_COMPILED) -> None:
        self.spent = 0
        self._eagerly, self._most = eagerly, most
        self._sightings: collections.Counter[Hashable] = collections.Counter()

    def sight(self, variant: Hashable) -> int:
        """Count a use of `variant`, and say how many there have been."""
        if len(self._sightings) >= _MAX_SIGHTINGS:
            self._sightings.clear()
        self._sightings[variant] += 1
        return self._sightings[variant]

    def allows(self, sightings: int) -> bool:
        return self.spent < (self._most if sightings >= _RETURNS else self._eagerly)


class _Described(Protocol):
    def describe(self) -> list[str]: ...


class Journal:
    def __init__(self) -> None:
        self.events: collections.Counter[tuple[str, str]] = collections.Counter()
        self.compiled: collections.deque[tuple[str, _Described]] = collections.deque(maxlen=64)
        self.compilations = 0

    def note(self, kind: str, reason: str) -> None:
        if len(self.events) < _MAX_EVENTS or (kind, reason) in self.events:
            self.events[kind, reason] += 1

    def add(self, title: str, executable: _Described) -> None:
        self.compilations += 1
        self.compiled.append((title, executable))

    def sections(self) -> list[str]:
        events = [
            f"  {kind}: {reason}" + (f" ({count} times)" if count > 1 else "")
            for (kind, reason), count in self.events.items()
        ]
        sections = ["\n".join(["Events:", *(events or ["  none"])])]
        for title, executable in self.compiled:
            lines = textwrap.indent("\n".join(executable.describe()), "  ")
            sections.append(f"Compiled {title}:\n{lines}")
        return sections
