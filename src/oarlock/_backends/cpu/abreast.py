"""Finding neighbouring steps that leave each other's memory alone, and so can run side by side."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .buffers import Buffer
from .plan import TASK_CYCLES, Step

_FEWEST_THREADS = 4  # Two are kept busy by all but the smallest steps.
_LONGEST = 64  # Each task looks for its step among so many.


class _Extent(NamedTuple):
    slot: int
    start: int
    end: int

    @classmethod
    def of(cls, buffer: Buffer) -> _Extent:
        (slot, start, low, high, _), size = buffer.allocation, buffer.dtype.itemsize
        return cls(slot, start + low * size, start + (high + 1) * size)

    def meets(self, other: _Extent) -> bool:
        return self.slot == other.slot and self.start < other.end and other.start < self.end


def _overlap(some: Iterable[Buffer], others: Iterable[Buffer]) -> bool:
    extents = list(map(_Extent.of, others))
    return any(own.meets(other) for own in map(_Extent.of, some) for other in extents)


def _can_join(group: Sequence[Step], step: Step, threads: int) -> bool:
    if step.access is None or len(group) >= _LONGEST:
        return False
    reads, writes = step.access
    for each in group:
        if each.access is None or min(each.units, each.cycles / TASK_CYCLES) >= threads:
            return False
        if _overlap(each.access[1], [*reads, *writes]) or _overlap(each.access[0], writes):
            return False
    return True


def abreast(steps: Sequence[Step], threads: int) -> list[list[Step]]:
    """`steps` in groups. Those of one may run in any order, and would leave threads idle alone."""
    groups: list[list[Step]] = []
    for step in steps:
        if groups and threads >= _FEWEST_THREADS and _can_join(groups[-1], step, threads):
            groups[-1].append(step)
        else:
            groups.append([step])
    return groups
