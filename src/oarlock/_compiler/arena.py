"""Laying out, in one piece of memory, blocks that come and go."""

from __future__ import annotations

import bisect
from typing import Any

from .._core.dims import larger
from .._ir.binding import GuardedSizes


class Arena:
    def __init__(self, alignment: int) -> None:
        self.size = 0
        self._alignment = alignment
        self._gaps: list[tuple[int, int]] = []  # Starts and ends, in order. No two touch.
        self._ends: dict[int, int] = {}

    def allocate(self, size: int) -> int:
        """The start of a block, in the smallest gap that holds it."""
        size = -(-size // self._alignment) * self._alignment
        fitting = [(end - start, start, end) for start, end in self._gaps if end - start >= size]
        if fitting:
            _, start, end = min(fitting)
            self._gaps.remove((start, end))
            if start + size < end:
                bisect.insort(self._gaps, (start + size, end))
        else:
            extends = self._gaps and self._gaps[-1][1] == self.size
            start = self._gaps.pop()[0] if extends else self.size
            self.size = start + size
        self._ends[start] = start + size
        return start

    def free(self, start: int) -> None:
        end = self._ends.pop(start)
        position = bisect.bisect(self._gaps, (start, end))
        if position < len(self._gaps) and self._gaps[position][0] == end:
            end = self._gaps.pop(position)[1]
        if position and self._gaps[position - 1][1] == start:
            position -= 1
            start = self._gaps.pop(position)[0]
        self._gaps.insert(position, (start, end))


class OpenArena:
    """For open sizes. Blocks take turns in slots, each as large as the largest that it gets.

    Which block goes where is chosen by the example. That bears on the memory needed, but no result.
    """

    def __init__(self, alignment: int, sizes: GuardedSizes) -> None:
        self._alignment, self._sizes = alignment, sizes
        self._slots: dict[Any, Any] = {}  # Their sizes, by their starts.
        self._free: dict[Any, None] = {}

    def allocate(self, size: int) -> Any:
        def room(start: Any) -> tuple[bool, int]:
            spare = _example(self._slots[start]) - _example(size)
            return spare < 0, abs(spare)

        start = min(self._free, key=room) if self._free else self._sizes.later()
        self._free.pop(start, None)
        self._slots[start] = larger(self._slots.get(start, 0), size)
        return start

    def free(self, start: Any) -> None:
        self._free[start] = None

    @property
    def size(self) -> int:
        """Asking for it fixes where the slots start."""
        end = 0
        for start, size in self._slots.items():
            self._sizes.define(start, end)
            end = start + -(-size // self._alignment) * self._alignment
        return end


def _example(size: Any) -> int:
    return getattr(size, "example", size)
