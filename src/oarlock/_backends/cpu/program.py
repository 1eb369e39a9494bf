"""A finished plan as a table for the driver, and as a function of arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core.dims import computed, surely
from ..._core.state import state
from .buffers import Buffer
from .kernel import NAMES, Addresses, load
from .plan import TASK_CYCLES, Plan, Step
from .runtime import threads
from .runtime.allocator import allocator, plain_allocator
from .runtime.driver import PROGRAM_HEADER, STEP_HEADER

_TASKS_PER_THREAD = 16  # So that a thread that falls behind leaves most of its share to others.
_NO_WORKSPACE = np.empty(0)


class Code(NamedTuple):
    """The words of a plan's steps, in which numbers may be open."""

    pool: int
    length: int  # How many steps run.
    parts: list[tuple[np.ndarray, np.ndarray | None, int]]  # Of a loop: two rounds, and how many.

    def table(self) -> np.ndarray:
        words = (
            first if second is None else (first + np.arange(n)[:, None] * (second - first)).ravel()
            for first, second, n in self.parts
        )
        return np.concatenate([[self.pool, self.length], *words], dtype=np.int64)


def _task_count(cycles: float, units: int, threads: int) -> int:
    wanted, most = int(cycles / TASK_CYCLES), threads * _TASKS_PER_THREAD
    wanted = most if wanted > most else wanted - wanted % threads or wanted
    return units if wanted > units else wanted


def _words(plan: Plan, steps: Sequence[Step], addresses: Addresses) -> Iterator[int]:
    for step in steps:
        tasks = computed(_task_count, step.cycles, step.units, plan.threads)
        rest = [*step.words, *_words(plan, step.inner, addresses)]
        rest.append(addresses[step.callee] if step.callee else 0)
        yield from (addresses[step.kernel], STEP_HEADER.SIZE + len(rest), step.units, tasks, *rest)


def _encoded(plan: Plan, steps: Sequence[Step], addresses: Addresses) -> np.ndarray:
    return np.array([*_words(plan, steps, addresses)], np.int64 if state.sizes is None else object)


def code_of(plan: Plan) -> Code:
    parts: list[tuple[np.ndarray, np.ndarray | None, int]] = []
    steps = (each for step in plan.steps for each in (step, *step.inner))
    used = (code for step in steps for code in (step.kernel, step.callee) if code)
    addresses, done = load(used, plan.target, plan.threads), 0
    encoded = functools.partial(_encoded, plan, addresses=addresses)
    for start, rounds, second in plan.loops:
        first = encoded(plan.steps[start : start + len(second)])
        parts.append((encoded(plan.steps[done:start]), None, 1))
        parts.append((first, encoded(second), rounds))
        done = start + len(second)
    parts.append((encoded(plan.steps[done:]), None, 1))
    is_short = not plan.loops and all(surely(s.cycles < 2 * TASK_CYCLES) for s in plan.steps)
    return Code(0 if is_short else threads.pool(plan.target, plan.threads), plan.length, parts)


def steps_of(table: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The kernel's name, and a table of its own, for each step of a table."""
    position = int(PROGRAM_HEADER.SIZE)
    while position < len(table):
        step = table[position : position + table[position + STEP_HEADER.LENGTH]]
        yield (
            NAMES[step[STEP_HEADER.KERNEL]],
            np.concatenate([[table[PROGRAM_HEADER.POOL], 1], step]),
        )
        position += len(step)


def allocator_for(buffer: Buffer, pooled: bool = True) -> Callable[[], np.ndarray]:
    itemsize = buffer.dtype.itemsize
    strides = tuple(stride * itemsize for stride in buffer.strides)
    make = allocator if pooled else plain_allocator
    return make(buffer.shape, buffer.dtype._numpy, strides, buffer.size * itemsize)


def byte_allocator(size: int) -> Callable[[], np.ndarray]:
    return allocator((size,), np.dtype(np.uint8), (1,), size)


class Program:
    """Making one compiles the kernels that are new. `on_failure` gets the operands, and raises."""

    def __init__(self, plan: Plan, on_failure: Callable[[list[Any]], None]) -> None:
        table, size = code_of(plan).table(), plan.workspace_bytes
        self._launch = threads.launcher(plan.target, table)
        self._constants = list(plan.constants.values())  # The table holds their addresses.
        self._results = [allocator_for(buffer) for buffer in plan.results]
        self._workspace = byte_allocator(size) if size else None
        self._on_failure = on_failure
        self.nbytes = table.nbytes + sum(array.nbytes for array in self._constants)

    def run(self, operands: list[Any]) -> tuple[np.ndarray, ...]:
        """The results, for operands that are laid out exactly as planned."""
        results = tuple([allocate() for allocate in self._results]) if self._results else ()
        workspace = self._workspace() if self._workspace else _NO_WORKSPACE
        if self._launch(workspace, *operands, *results):
            self._on_failure(operands)
        return results

    def run_for_one(self, operands: list[Any]) -> np.ndarray:
        """`run` for a single result: the common case, which is worth its own shortcut."""
        result = self._results[0]()
        workspace = self._workspace() if self._workspace else _NO_WORKSPACE
        if self._launch(workspace, *operands, result):
            self._on_failure(operands)
        return result
