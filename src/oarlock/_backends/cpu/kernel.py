"""The frame that every kernel shares: how it finds its arguments, and its loop over units.

A step's work is a grid of *units* that write to separate places, so that no result depends on
which thread ran which. A kernel's emitter describes one unit. Sizes and strides are arguments,
never part of the code, so one kernel serves every shape.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..._core.dims import surely
from ..._core.dtypes import int64
from .buffers import Buffer
from .codegen.ir import I32, I64, PTR, Builder, Module, Value
from .codegen.memory import Pointer
from .codegen.targets import Target
from .runtime.driver import STEP_HEADER, as_address

Emitter: TypeAlias = Callable[..., None]

NAMES: dict[int, str] = {}  # Of the kernels that are loaded, by address.


class At(NamedTuple):
    """A pointer that moves by `strides` elements along the grid's axes, and `per_thread`."""

    buffer: Buffer
    strides: Sequence[int] = ()
    per_thread: int = 0


class Varying(NamedTuple):
    """A number that moves by `strides` along the grid's axes, and is cut off at `limit`."""

    start: int
    strides: Sequence[int]
    limit: int = sys.maxsize


def block_size(total: int, block: int, axis: int, rank: int) -> Varying:
    """The size of each block, the last being shorter, where grid axis `axis` counts the blocks."""
    return Varying(total, [-block if i == axis % rank else 0 for i in range(rank)], block)


# A Buffer is a pointer that stays put.
Argument: TypeAlias = "int | Varying | At | Buffer | list[Any]"


def kind_of(argument: Argument) -> Hashable:
    """All that the code needs to know of an argument."""
    if isinstance(argument, list):
        return tuple(map(kind_of, argument))
    if isinstance(argument, (At, Buffer)):
        return (argument.buffer if isinstance(argument, At) else argument).dtype
    return Varying if isinstance(argument, Varying) else int


def _flattened(items: Any, nest: Any) -> Iterator[Any]:
    for item in items:
        yield from list(item) if type(item) is nest else [item]


def encode(grid: Sequence[int], arguments: Sequence[Argument]) -> list[int]:
    """The words of a step after its header: the grid's rank, each argument, and each grid axis."""
    fixed: list[int] = []
    moving: list[Sequence[int]] = []
    for argument in _flattened(arguments, list):
        if isinstance(argument, Buffer):
            argument = At(argument)
        if isinstance(argument, At):
            buffer, size = argument.buffer, argument.buffer.dtype.itemsize
            start = buffer.allocation.start + buffer.offset * size
            fixed += buffer.allocation.slot, start, argument.per_thread * size
            moving.append([stride * size for stride in argument.strides] or [0] * len(grid))
        elif isinstance(argument, Varying):
            fixed += argument.start, argument.limit
            moving.append(argument.strides)
        else:
            fixed.append(argument)
    axes = [axis for axis in zip(grid, *moving, strict=True) if not surely(axis[0] <= 1)]
    return [len(axes), *fixed, *(word for axis in reversed(axes) for word in axis)]


class Kernel(NamedTuple):
    """`emit(builder, *options, **arguments)` writes the code for one unit."""

    emit: Emitter
    options: tuple[Hashable, ...]
    signature: tuple[tuple[str, Hashable], ...]

    @property
    def name(self) -> str:
        return self.emit.__name__.lstrip("_").removeprefix("emit_")

    def source(self, target: Target) -> str:
        module = Module(target)
        with module.function(
            self.name + "_kernel", I32, step=PTR, slots=PTR, first=I64, end=I64, thread=I64
        ) as b:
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
            start = word()
            if kind is Varying:
                limits[index] = word()
            elif kind is not int:
                start = slots[start] + word() + word() * thread
            starts.append(start)

        moving = [index for index, kind in enumerate(kinds) if kind is not int]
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
                    values[index] = Pointer(as_address(variable.value), kinds[index])
            supply = iter(values)
            arguments = {
                name: [next(supply) for _ in kind] if type(kind) is tuple else next(supply)
                for name, kind in self.signature
            }
            self.emit(b, *self.options, **arguments)


@functools.cache
def address_of(kernel: Kernel, target: Target) -> int:
    from .codegen import llvm

    (address,) = llvm.load(kernel.source(target), target, [kernel.name + "_kernel"])
    NAMES[address] = kernel.name
    return address
