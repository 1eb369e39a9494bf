"""A finished plan as a table for the driver, and as a function of arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core.dims import computed
from ..._core.shapes import Shape
from ..._core.state import state
from .abreast import abreast
from .buffers import Buffer
from .codegen.targets import Target
from .kernel import NAMES, Abreast, Addresses, load
from .plan import TASK_CYCLES, Plan, Step
from .runtime import threads
from .runtime.allocator import recipe
from .runtime.driver import PROGRAM_HEADER, STEP_HEADER
from .runtime.extension import Job, extension

_TASKS_PER_THREAD = 16  # So that a thread that falls behind leaves most of its share to others.
_BYTE, _SIZE = np.dtype(np.uint8), operator.attrgetter("nbytes")


class Code(NamedTuple):
    """The words of a plan's table, in which numbers may be open."""

    length: int  # How many steps run, each of those that are abreast for itself.
    parts: list[tuple[np.ndarray, np.ndarray | None, int]]  # Of a loop: two rounds, and how many.

    def table(self) -> np.ndarray:
        if len(self.parts) == 1:
            return self.parts[0][0]
        words = (
            first if second is None else (first + np.arange(n)[:, None] * (second - first)).ravel()
            for first, second, n in self.parts
        )
        return np.concatenate([*words])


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


def _pool_for(pool: int, *cycles: float) -> int:
    return pool if max(cycles, default=0) >= 2 * TASK_CYCLES else 0


def _as_one(group: Sequence[Step], threads: int) -> Step:
    if len(group) == 1:
        return group[0]
    tasks = sum(_task_count(step.cycles, step.units, threads) or 1 for step in group)
    return Step(Abreast(), tasks, sum(step.cycles for step in group), [], None, group)


def _with_inner(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _with_inner(step.inner)


def code_of(plan: Plan) -> Code:
    ends = [0, *(end for s, _, second in plan.loops for end in (s, s + len(second))), None]
    stretches = [plan.steps[start:end] for start, end in itertools.pairwise(ends)]
    groups = [abreast(stretch, plan.threads) for stretch in stretches[::2]]
    straight = [[_as_one(group, plan.threads) for group in each] for each in groups]
    firsts = stretches[1::2]
    steps = list(_with_inner([step for stretch in (*straight, *firsts) for step in stretch]))
    used = (code for step in steps for code in (step.kernel, step.callee) if code)
    addresses = load(used, plan.target, plan.threads)
    pool = threads.pool(plan.target, plan.threads)
    if not plan.loops:
        pool = computed(_pool_for, pool, *(step.cycles for step in straight[0]))

    def encoded(steps: Sequence[Step], header: Sequence[int] = ()) -> np.ndarray:
        words = [*header, *_words(plan, steps, addresses)]
        return np.array(words, np.int64 if state.sizes is None else object)

    parts: list[tuple[np.ndarray, np.ndarray | None, int]] = []
    header = [pool, plan.length - sum(len(group) - 1 for each in groups for group in each)]
    for before, first, (_, rounds, second) in zip(straight, firsts, plan.loops):
        parts += (encoded(before, header), None, 1), (encoded(first), encoded(second), rounds)
        header = []
    parts.append((encoded(straight[-1], header), None, 1))
    return Code(plan.length, parts)


def _steps_in(words: np.ndarray) -> Iterator[np.ndarray]:
    while len(words) > 1:  # A step ends in its routine's address.
        yield words[: words[STEP_HEADER.LENGTH]]
        words = words[words[STEP_HEADER.LENGTH] :]


def groups_of(table: np.ndarray) -> Iterator[list[np.ndarray]]:
    """For each time that the threads of a table meet, the steps that they have shared."""
    for step in _steps_in(table[PROGRAM_HEADER.SIZE :]):
        is_abreast = NAMES[step[STEP_HEADER.KERNEL]] == Abreast().name
        yield list(_steps_in(step[STEP_HEADER.SIZE :])) if is_abreast else [step]


def steps_of(table: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The kernel's name, and a table of its own, for each step of a table."""
    for step in itertools.chain.from_iterable(groups_of(table)):
        own = np.concatenate([[table[PROGRAM_HEADER.POOL], 1], step])
        yield NAMES[step[STEP_HEADER.KERNEL]], own


def layout_of(buffer: Buffer) -> tuple[Shape, np.dtype, Shape, int]:
    """What a `recipe` for an array like `buffer` takes."""
    itemsize = buffer.dtype.itemsize
    strides = tuple(stride * itemsize for stride in buffer.strides)
    return buffer.shape, buffer.dtype._numpy, strides, buffer.size * itemsize


class Program(NamedTuple):
    """All that remains of one primitive's plan. Sizes may still be open."""

    code: Code
    workspace_bytes: int
    results: list[tuple[Shape, np.dtype, Shape, int]]
    gives_one: bool
    constants: list[np.ndarray]

    @classmethod
    def of(cls, plan: Plan, gives_one: bool) -> Program:
        """It compiles the kernels that are new."""
        results, constants = list(map(layout_of, plan.results)), list(plan.constants.values())
        return cls(code_of(plan), plan.workspace_bytes, results, gives_one, constants)

    def runner(
        self, target: Target, on_failure: Callable[[list[Any]], None]
    ) -> tuple[Callable[[list[Any]], Any], int]:
        """A function of operands that are laid out exactly as planned, and the bytes it holds."""
        code, size, results, gives_one, constants = self
        workspace = recipe((size,), _BYTE, (1,), size) if size else None
        recipes, table = (workspace, *itertools.starmap(recipe, results)), code.table()
        job = Job._make((table, recipes, gives_one, on_failure, constants))
        return extension(target).executor(job), sum(map(_SIZE, constants), table.nbytes)
