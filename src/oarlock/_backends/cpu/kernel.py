"""The frame that every kernel shares: how it finds its arguments, and its loop over units.

A step's work is a grid of *units* that write to separate places, so that no result depends on
which thread ran which. A kernel's emitter describes one unit. Sizes and strides are arguments,
never part of the code, so one kernel serves every shape.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..._core.dims import surely
from ..._core.dtypes import DType, int64
from .buffers import Buffer
from .codegen.ir import I32, I64, PTR, Builder, Module, Value
from .codegen.memory import Pointer, as_address
from .codegen.targets import Target
from .runtime.driver import STEP_HEADER

_PARAMETERS = {"step": PTR, "slots": PTR, "first": I64, "end": I64, "thread": I64}
_ROUTINE_NUMBERS = 5

Emitter: TypeAlias = Callable[..., None]

Addresses: TypeAlias = "dict[Kernel | Callee | Together | Abreast, int]"

LOADED: dict[Target, Addresses] = {}
NAMES: dict[int, str] = {}  # Of those kernels, by address.


class At(NamedTuple):
    """A pointer that moves by `strides` elements along the grid's axes."""

    buffer: Buffer
    strides: Sequence[int] = ()


class Varying(NamedTuple):
    """A number that moves by `strides` along the grid's axes, and is cut off at `limit`."""

    start: int
    strides: Sequence[int]
    limit: int = sys.maxsize


class Routine(NamedTuple):
    """Code that is compiled apart, and that a kernel calls with a pointer and some numbers.

    It is `emit(builder, *options, numbers, pointers to the buffers)`. An empty one does nothing.
    """

    emit: Emitter | None = None
    options: tuple[Hashable, ...] = ()
    buffers: Sequence[Buffer] = ()

    @property
    def code(self) -> Callee | None:
        dtypes = tuple(buffer.dtype for buffer in self.buffers)
        return self.emit and Callee(self.emit, self.options, dtypes)


def block_size(total: int, block: int, axis: int, rank: int) -> Varying:
    """The size of each block, the last being shorter, where grid axis `axis` counts the blocks."""
    return Varying(total, [-block if i == axis % rank else 0 for i in range(rank)], block)


# A Buffer is a pointer that stays put.
Argument: TypeAlias = "int | Varying | At | Buffer | Routine | list[Any]"


def kind_of(argument: Argument) -> Any:
    """All that the code needs to know of an argument."""
    if isinstance(argument, list):
        return tuple(map(kind_of, argument))
    if isinstance(argument, (At, Buffer)):
        return (argument.buffer if isinstance(argument, At) else argument).dtype
    return type(argument) if isinstance(argument, (Varying, Routine)) else int


def _flattened(items: Any, nest: Any) -> Iterator[Any]:
    for item in items:
        yield from list(item) if type(item) is nest else [item]


def _place(buffer: Buffer) -> tuple[int, int]:
    return buffer.allocation.slot, buffer.allocation.start + buffer.offset * buffer.dtype.itemsize


def encode(grid: Sequence[int], arguments: Sequence[Argument]) -> list[int]:
    """The words of a step after its header: the grid's rank, each argument, each grid axis, and the
    buffers of its routine. The routine's address, or 0, will follow.
    """
    fixed: list[int] = []
    last: list[int] = []
    moving: list[Sequence[int]] = []
    for argument in _flattened(arguments, list):
        if isinstance(argument, Buffer):
            argument = At(argument)
        if isinstance(argument, At):
            buffer, size = argument.buffer, argument.buffer.dtype.itemsize
            fixed += *_place(buffer), buffer.allocation.per_thread
            moving.append([stride * size for stride in argument.strides] or [0] * len(grid))
        elif isinstance(argument, Varying):
            fixed += argument.start, argument.limit
            moving.append(argument.strides)
        elif isinstance(argument, Routine):
            last += (word for buffer in argument.buffers for word in _place(buffer))
        else:
            fixed.append(argument)
    axes = [axis for axis in zip(grid, *moving, strict=True) if not surely(axis[0] <= 1)]
    return [len(axes), *fixed, *(word for axis in reversed(axes) for word in axis), *last]


def _name_of(emit: Emitter) -> str:
    return emit.__name__.lstrip("_").removeprefix("emit_")


class Callee(NamedTuple):
    """The code of a routine. It finds its buffers before the last word of its caller's step."""

    emit: Emitter
    options: tuple[Hashable, ...]
    dtypes: tuple[DType, ...]

    @property
    def name(self) -> str:
        return _name_of(self.emit)

    def source(self, target: Target) -> str:
        module, numbers = Module(target), {f"number{i}": I64 for i in range(_ROUTINE_NUMBERS)}
        with module.function(self.name + "_kernel", None, last=PTR, slots=PTR, **numbers) as b:
            last, slots = (Pointer(address, int64) for address in b.arguments[:2])
            pointers = [
                Pointer.at(slots[last[2 * i]] + last[2 * i + 1], dtype)
                for i, dtype in enumerate(self.dtypes, -len(self.dtypes))
            ]
            self.emit(b, *self.options, b.arguments[2:], pointers)
        return str(module)


def _call_routine(step: Pointer, slots: Pointer, pointer: Pointer, *numbers: Value | int) -> None:
    b, last = step.builder, step + (step[STEP_HEADER.LENGTH] - 1)
    with b.when(last[0].differs(0)):
        words = b.unify(pointer.word, *numbers)
        assert len(words) == _ROUTINE_NUMBERS
        b.call(None, as_address(last[0]), last.address, slots.address, *words)


class Kernel(NamedTuple):
    """`emit(builder, *options, **arguments)` writes the code for one unit."""

    emit: Emitter
    options: tuple[Hashable, ...]
    signature: tuple[tuple[str, Hashable], ...]

    @property
    def name(self) -> str:
        return _name_of(self.emit)

    def source(self, target: Target) -> str:
        module = Module(target)
        with module.function(self.name + "_kernel", I32, **_PARAMETERS) as b:
            self._emit_frame(b)
            b.finish(b.constant(0, I32))
        return str(module)

    def _emit_frame(self, b: Builder) -> None:
        step, slots = (Pointer(address, int64) for address in b.arguments[:2])
        first, end, thread = b.arguments[2:]
        position = int(STEP_HEADER.SIZE)

        def word() -> Value:
            nonlocal position
            position += 1
            return step[position - 1]

        rank = word()
        kinds = list(_flattened((kind for _, kind in self.signature), tuple))
        starts, limits = [], {}
        for index, kind in enumerate(kinds):
            start: Any = (
                functools.partial(_call_routine, step, slots) if kind is Routine else word()
            )
            if kind is Varying:
                limits[index] = word()
            elif kind not in (int, Routine):
                start = slots[start] + word() + word() * thread
            starts.append(start)

        moving = [index for index, kind in enumerate(kinds) if kind not in (int, Routine)]
        for unit in b.range(first, end, hint="units"):
            current = {index: b.variable(starts[index]) for index in moving}
            rest = b.variable(unit)
            for axis in b.range(0, rank, hint="grid"):
                record = step + (axis * (len(moving) + 1) + position)
                coordinate = rest.value % record[0]
                rest.value //= record[0]
                for column, variable in enumerate(current.values(), 1):
                    variable.value += coordinate * record[column]
            values: list[Any] = list(starts)
            for index, variable in current.items():
                if index in limits:
                    values[index] = variable.value.at_most(limits[index])
                else:
                    values[index] = Pointer.at(variable.value, kinds[index])
            supply = iter(values)
            arguments = {
                name: [next(supply) for _ in kind] if type(kind) is tuple else next(supply)
                for name, kind in self.signature
            }
            self.emit(b, *self.options, **arguments)


class Together(NamedTuple):
    """The kernel of a step that holds others. Each of its units runs an equal share of theirs."""

    name: str = "together"

    def source(self, target: Target) -> str:
        module = Module(target)
        with module.function(self.name + "_kernel", I32, **_PARAMETERS) as b:
            outer, (slots, first, end, thread) = Pointer(b.arguments[0], int64), b.arguments[1:]
            for unit in b.range(first, end, hint="units"):
                position = b.variable(STEP_HEADER.SIZE)
                with b.loop("steps") as again:
                    step = outer + position.value
                    share = step[STEP_HEADER.UNITS] // outer[STEP_HEADER.UNITS]
                    arguments = step.address, slots, unit * share, (unit + 1) * share, thread
                    b.call(I32, as_address(step[STEP_HEADER.KERNEL]), *arguments)
                    position.value += step[STEP_HEADER.LENGTH]
                    again(position.value < outer[STEP_HEADER.LENGTH] - 1)
            b.finish(b.constant(0, I32))
        return str(module)


class Abreast(NamedTuple):
    """The kernel of a step whose units are the tasks of the steps that it holds."""

    name: str = "abreast"

    def source(self, target: Target) -> str:
        module = Module(target)
        with module.function(self.name + "_kernel", I32, **_PARAMETERS) as b:
            outer, (slots, first, end, thread) = Pointer(b.arguments[0], int64), b.arguments[1:]
            position, done = b.variable(STEP_HEADER.SIZE), b.variable(0)
            with b.loop("steps") as again:
                step = outer + position.value
                units, tasks = step[STEP_HEADER.UNITS], step[STEP_HEADER.TASKS].at_least(1)
                ends = ((each - done.value).at_least(0).at_most(tasks) for each in (first, end))
                low, high = (each * units // tasks for each in ends)
                with b.when(low < high):
                    kernel = as_address(step[STEP_HEADER.KERNEL])
                    b.call(I32, kernel, step.address, slots, low, high, thread)
                done.value += tasks
                position.value += step[STEP_HEADER.LENGTH]
                again(done.value < end)
            b.finish(b.constant(0, I32))
        return str(module)


def buffers_among(arguments: Iterable[Argument]) -> Iterator[Buffer]:
    for argument in _flattened(arguments, list):
        if isinstance(argument, (At, Buffer)):
            yield argument.buffer if isinstance(argument, At) else argument


def load(
    kernels: Iterable[Kernel | Callee | Together | Abreast], target: Target, threads: int
) -> Addresses:
    """The addresses of all that are loaded. Those that are new compile side by side."""
    from .codegen import llvm

    known = LOADED.setdefault(target, {})
    if new := [kernel for kernel in dict.fromkeys(kernels) if kernel not in known]:
        modules = [(kernel.source(target), [kernel.name + "_kernel"]) for kernel in new]
        for kernel, address in zip(new, llvm.load(modules, target, threads)):
            known[kernel], NAMES[address] = address, kernel.name
    return known
