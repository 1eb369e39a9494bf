"""Plans: the kernels that carry out one primitive for given layouts, as a table for the driver."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._core.dtypes import BY_NUMPY, DType, int64
from ..._core.shapes import Shape, Spec, dense_strides
from .buffers import Allocation, Buffer, reach
from .codegen.targets import Target
from .kernel import Argument, At, Emitter, Kernel, address_of, encode, kind_of
from .runtime import threads
from .runtime.allocator import ALIGNMENT, allocator
from .runtime.driver import STEP_HEADER

# Handing work to a waiting thread and back costs about a microsecond; waking one, ten times that.
TASK_CYCLES = 12_000
_TASKS_PER_THREAD = 16
_WORKSPACE_SLOT = 1


class Unsupported(Exception):
    """No kernel covers this case, so the reference will. The message says why."""


class Step(NamedTuple):
    kernel: Kernel
    units: int
    cycles: float
    words: list[int]


class Plan:
    """Collects steps. Its arrays are a workspace, then the operands, then the results."""

    def __init__(self, target: Target, thread_count: int) -> None:
        self.target = target
        self.threads = thread_count
        self.steps: list[Step] = []
        self.results: list[Buffer] = []
        self.constants: list[np.ndarray] = []
        self.workspace_bytes = 0
        self._slots = _WORKSPACE_SLOT
        self._top = 0

    def lanes(self, dtype: DType) -> int:
        """Of a vector in which `dtype` is computed."""
        return self.target.lanes(max(dtype.itemsize, 4))

    def _array(self, dtype: DType, shape: Shape, strides: Shape) -> Buffer:
        self._slots += 1
        return Buffer(Allocation(self._slots, 0, *reach(shape, strides)), dtype, shape, strides)

    def operand(self, array: np.ndarray) -> Buffer:
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return self._array(BY_NUMPY[array.dtype], array.shape, strides)

    def result(self, spec: Spec, order: Sequence[int] | None = None) -> Buffer:
        """The next array to return, with its axes stored in `order`."""
        self.results.append(self._array(spec.dtype, spec.shape, dense_strides(spec.shape, order)))
        return self.results[-1]

    def temporary(
        self, shape: Sequence[int], dtype: DType, order: Sequence[int] | None = None
    ) -> Buffer:
        """Uninitialised memory, until the end of the enclosing `scope`."""
        shape = tuple(shape)
        allocation = Allocation(_WORKSPACE_SLOT, self._top, 0, math.prod(shape) - 1)
        self._top += -(-math.prod(shape) * dtype.itemsize // ALIGNMENT) * ALIGNMENT
        self.workspace_bytes = max(self.workspace_bytes, self._top)
        return Buffer(allocation, dtype, shape, dense_strides(shape, order))

    def scratch(self, count: int, dtype: DType) -> At:
        """`count` elements for each thread."""
        pitch = -(-count // ALIGNMENT) * ALIGNMENT
        return At(self.temporary([self.threads, pitch], dtype), per_thread=pitch)

    @contextmanager
    def scope(self) -> Iterator[None]:
        top = self._top
        yield
        self._top = top

    def constant(self, values: ArrayLike, dtype: DType = int64) -> Buffer:
        array = np.array(values, dtype._numpy, order="C")
        self.constants.append(array)
        allocation = Allocation(0, array.ctypes.data, 0, array.size - 1)
        return Buffer(allocation, dtype, array.shape, dense_strides(array.shape))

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
        self.steps.append(Step(Kernel(emit, options, signature), math.prod(grid), cycles, words))

    def program(self) -> np.ndarray:
        """The table for the driver. This compiles the kernels that are new."""
        is_long = any(step.cycles >= 2 * TASK_CYCLES for step in self.steps)
        words = [threads.pool(self.target, self.threads) if is_long else 0, len(self.steps)]
        for step in self.steps:
            wanted = min(int(step.cycles / TASK_CYCLES), self.threads * _TASKS_PER_THREAD)
            tasks = min(step.units, wanted - wanted % self.threads or wanted)
            address = address_of(step.kernel, self.target)
            words += address, STEP_HEADER.SIZE + len(step.words), step.units, tasks, *step.words
        return np.array(words, np.int64)

    def executable(
        self, on_failure: Callable[[list[Any]], Any], several: bool
    ) -> Callable[..., Any]:
        """A function from a list of operands, laid out exactly as planned, to the results."""
        launch = threads.launcher(self.target, self.program())
        makers = [_allocator_for(buffer) for buffer in self.results]
        size = self.workspace_bytes
        workspace = allocator((size,), np.dtype(np.uint8), (1,), size) if size else None
        nothing = np.empty(0)

        def run(arrays: list[Any], _keep_alive: object = self.constants) -> Any:
            results = tuple([make() for make in makers])
            if launch(workspace() if workspace else nothing, *arrays, *results):
                on_failure(arrays)
            return results

        def run_one(arrays: list[Any], _keep_alive: object = self.constants) -> Any:
            result = makers[0]()
            if launch(workspace() if workspace else nothing, *arrays, result):
                on_failure(arrays)
            return result

        return run if several or not makers else run_one


def _allocator_for(buffer: Buffer) -> Callable[[], np.ndarray]:
    itemsize = buffer.dtype.itemsize
    strides = tuple(stride * itemsize for stride in buffer.strides)
    return allocator(buffer.shape, buffer.dtype._numpy, strides, buffer.size * itemsize)
