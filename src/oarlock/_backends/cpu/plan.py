"""Plans: the kernels that carry out one primitive for given layouts."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._core.dims import computed, is_open, postponed, surely
from ..._core.dtypes import BY_NUMPY, DType, int64
from ..._core.shapes import Shape, Spec, dense_strides, reach
from .buffers import Allocation, Buffer
from .codegen.targets import Target
from .kernel import (
    Abreast,
    Argument,
    Callee,
    Emitter,
    Kernel,
    Routine,
    Together,
    buffers_among,
    encode,
    kind_of,
)
from .runtime.allocator import ALIGNMENT

# The least work worth giving to another thread: a few times what the hand-over costs.
TASK_CYCLES = 12_000
_WORKSPACE_SLOT = 1


class Unsupported(Exception):
    """No kernel covers this case, so the reference will. The message says why."""


class Step(NamedTuple):
    kernel: Kernel | Together | Abreast
    units: int
    cycles: float
    words: list[int]
    callee: Callee | None = None
    inner: Sequence[Step] = ()
    access: tuple[list[Buffer], list[Buffer]] | None = None  # If known, all it reads and writes.


class Loop(NamedTuple):
    """The steps from `start` on are the first of `rounds` rounds, and `second` is the next."""

    start: int
    rounds: int
    second: list[Step]


class Epilogue(NamedTuple):
    """`outputs = expression(*inputs)`, where `product` is among the inputs."""

    expression: Callable[..., Any]
    cost: float
    product: Buffer
    inputs: list[Buffer]
    outputs: list[Buffer]


def _as_one(steps: list[Step], units: int) -> Step:
    return Step(Together(), units, sum(step.cycles for step in steps), [], None, steps)


def _largest(numbers: Sequence[int]) -> int:
    return max(numbers)


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


class Plan:
    """Collects steps. Its arrays are a workspace, then the operands, then the results."""

    def __init__(self, target: Target, thread_count: int) -> None:
        self.target = target
        self.threads = thread_count
        self.steps: list[Step] = []
        self.loops: list[Loop] = []
        self.results: list[Buffer] = []
        self.constants: dict[Hashable, np.ndarray] = {}
        self.frozen: dict[int, np.ndarray] = {}  # Operands that never change, by address.
        # Work for the kernel that makes a product to do while it is in the cache, if it can.
        self.epilogue: Epilogue | None = None
        self.slices: Shape = ()  # Inside `together`.
        self._passed: list[Allocation] = []
        self._passing: list[int] = []  # The steps that touch those.
        self._slots = _WORKSPACE_SLOT
        self._top = 0
        self._tops = {0: None}  # All that it has been.
        self.temporaries = 0  # How many have been made.

    @property
    def length(self) -> int:
        """How many steps will run."""
        return len(self.steps) + sum((loop.rounds - 1) * len(loop.second) for loop in self.loops)

    @property
    def workspace_bytes(self) -> int:
        return computed(_largest, tuple(self._tops), low=0)

    def lanes(self, dtype: DType) -> int:
        """Of a vector in which `dtype` is computed."""
        return self.target.lanes(max(dtype.itemsize, 4))

    def _array(self, dtype: DType, shape: Shape, strides: Shape) -> Buffer:
        self._slots += 1
        return Buffer(Allocation(self._slots, 0, *reach(shape, strides)), dtype, shape, strides)

    def operand(self, array: np.ndarray) -> Buffer:
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return self._array(BY_NUMPY[array.dtype], array.shape, strides)

    def result(
        self, spec: Spec, order: Sequence[int] | None = None, has_gaps: bool = False
    ) -> Buffer:
        """The next array to return, with its axes stored in `order`.

        `has_gaps` says that it need not be dense, so that it can be a part of something larger.
        """
        self.results.append(self._array(spec.dtype, spec.shape, dense_strides(spec.shape, order)))
        return self.results[-1]

    def temporary(
        self, shape: Sequence[int], dtype: DType, order: Sequence[int] | None = None
    ) -> Buffer:
        """Uninitialised memory, until the end of the enclosing `scope`."""
        shape = tuple(shape)
        allocation = Allocation(_WORKSPACE_SLOT, self._top, 0, math.prod(shape) - 1)
        self._top += -(-math.prod(shape) * dtype.itemsize // ALIGNMENT) * ALIGNMENT
        self._tops[self._top] = None
        self.temporaries += 1
        return Buffer(allocation, dtype, shape, dense_strides(shape, order))

    def scratch(self, count: int, dtype: DType) -> Buffer:
        """`count` elements for each thread."""
        pitch = -(-count // ALIGNMENT) * ALIGNMENT
        own = self.temporary([self.threads, pitch], dtype).allocation
        own = own._replace(high=count - 1, per_thread=pitch * dtype.itemsize)
        return Buffer(own, dtype, (count,), (1,))

    @contextmanager
    def together(self, slices: Shape) -> Iterator[None]:
        """The steps that touch a `passed` buffer become one, which goes a slice at a time.

        Their grids begin with `slices`. The others prepare operands and come first, except those
        that follow the last such step.
        """
        first, self.slices = len(self.steps), slices
        yield
        steps, passing = self.steps[first:], {i - first for i in self._passing}
        inner = [step for i, step in enumerate(steps) if i in passing]
        before = [step for i, step in enumerate(steps[: max(passing)]) if i not in passing]
        whole = _as_one(inner, math.prod(slices))
        self.steps[first:] = [*before, whole, *steps[max(passing) + 1 :]]
        self.slices, self._passing, self._passed = (), [], []

    @contextmanager
    def interleaved(self) -> Iterator[None]:
        """Steps on one grid become one, which takes each unit through all of them."""
        first = len(self.steps)
        yield
        self.steps[first:] = [_as_one(self.steps[first:], self.steps[first].units)]

    def passed(self, spec: Spec, order: Shape) -> Buffer:
        """Inside `together`, a value of which each thread holds only its present slice."""
        sliced = order[: len(self.slices)]
        shape = tuple(1 if axis in sliced else size for axis, size in enumerate(spec.shape))
        strides = [0 if a in sliced else n for a, n in enumerate(dense_strides(shape, order))]
        memory = self.scratch(math.prod(shape), spec.dtype)
        self._passed.append(memory.allocation)
        return memory.view(spec.shape, strides)

    def is_passed(self, buffer: Buffer) -> bool:
        return any(buffer.allocation is each for each in self._passed)

    @contextmanager
    def scope(self) -> Iterator[None]:
        top = self._top
        try:
            yield
        finally:
            self._top = self._top if self.slices else top  # Steps that run together share none.

    def constant(self, values: ArrayLike, dtype: DType = int64) -> Buffer:
        if is_open(values):
            shape = np.array(values, object).shape
            return self.table(postponed(np.array, values, dtype._numpy), shape, dtype)
        array = np.array(values, dtype._numpy, order="C")
        return self.holding(array, array.tobytes())

    def table(self, array: Any, shape: Shape = (1,), dtype: DType = int64) -> Buffer:
        """A row-major constant. If it is `postponed`, `shape` is as much as is known of it."""
        if type(array) is np.ndarray:
            return self.holding(array, array.tobytes())
        self.constants[array] = array
        allocation = Allocation(0, computed(_address, array), 0, math.prod(shape) - 1)
        return Buffer(allocation, dtype, shape, dense_strides(shape))

    def holding(self, array: np.ndarray, key: Hashable) -> Buffer:
        """A row-major array that lives as long as the plan. Those with one `key` are equal."""
        kept = self.constants.setdefault(key, array)
        allocation = Allocation(0, kept.ctypes.data, 0, array.size - 1)
        return Buffer(allocation, BY_NUMPY[array.dtype], array.shape, dense_strides(array.shape))

    def launch(
        self,
        emit: Emitter,
        *options: Hashable,
        grid: Sequence[int],
        cycles: float,
        **arguments: Argument,
    ) -> None:
        """Add a step. `cycles` is a rough cost of all of it, which decides how it is shared."""
        signature = tuple((name, kind_of(argument)) for name, argument in arguments.items())
        words = encode(grid, list(arguments.values()))
        callee = next((each.code for each in arguments.values() if type(each) is Routine), None)
        if self.slices and any(map(self.is_passed, buffers_among(arguments.values()))):
            wanted = math.prod(self.slices)
            assert any(surely(n == wanted) for n in itertools.accumulate([1, *grid], operator.mul))
            self._passing.append(len(self.steps))
        kernel = Kernel(emit, options, signature)
        self.steps.append(Step(kernel, math.prod(grid), cycles, words, callee))

    def repeat(self, count: int, body: Callable[[int], None]) -> None:
        """`body(0)`, `body(1)`, ..., where only offsets change, by the same amount each time.

        Three rounds are planned, so a long loop costs no more than a short one. Buffers are
        checked in the first and the last, and the others lie between those.
        """
        start = len(self.steps)
        rounds: list[list[Step]] = []
        for index in range(count) if count < 3 else (0, 1, count - 1):
            before = len(self.steps)
            with self.scope():
                body(index)
            rounds.append(self.steps[before:])
        if count >= 3:
            del self.steps[start + len(rounds[0]) :]
            first, second, last = (
                np.array([w for s in r for w in s.words], object) for r in rounds
            )
            assert (first + (second - first) * (count - 1) == last).all()
            self.loops.append(Loop(start, count, rounds[1]))
