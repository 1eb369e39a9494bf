"""Laying out, in one piece of memory, blocks that come and go."""

from __future__ import annotations

import bisect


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
