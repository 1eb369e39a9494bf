"""Where each value of a graph lies, and when its memory can be used again."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...._compiler.arena import Arena, OpenArena
from ...._core.dims import is_open, postponed
from ...._core.pending import Looks, offset_in, outline_of, viewed
from ...._core.shapes import Shape, Spec, dense_strides, reach
from ...._core.spans import span
from ...._core.state import state
from ...._ir.graph import Graph
from ...._primitives.movement import concat, select
from ..buffers import Allocation, Buffer
from ..plan import Plan
from ..runtime.allocator import ALIGNMENT

# A compiled graph's arrays are the kernels' workspace, the arena, the inputs, then the outputs.
ARENA_SLOT, _FIRST_INPUT_SLOT = 2, 3


@dataclass(eq=False)
class Block:
    """A piece of memory: part of the arena, an input, an output or a constant."""

    buffer: Buffer
    constant: np.ndarray | None = None
    tenants: set[int] = field(default_factory=set)  # The living values that lie in it.

    @property
    def is_temporary(self) -> bool:
        return self.buffer.allocation.slot == ARENA_SLOT


class Place(NamedTuple):
    block: Block
    looks: Looks
    buffer: Buffer

    def within(self, looks: Looks) -> Place | None:
        """The view at the end of `looks`, unless that takes a copy."""
        outline = outline_of(self.buffer.shape, self.buffer.dtype._numpy, self.buffer.strides)
        view = viewed(outline, looks)
        if view is None:
            return None
        buffer = self.buffer.like(view, offset_in(view, outline))
        return Place(self.block, self.looks + looks, buffer)

    @property
    def site(self) -> Site:
        return Site(self.block.buffer, self.block.constant, self.looks)


class Site(NamedTuple):
    """A place, for NumPy."""

    whole: Buffer
    constant: np.ndarray | None
    looks: Looks

    def array(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """This place among the arrays of one run."""
        (slot, start, *_), dtype, shape, strides, _ = self.whole
        whole = arrays[slot - 1] if slot else self.constant
        if slot == ARENA_SLOT:
            steps = tuple(stride * dtype.itemsize for stride in strides)
            whole = np.ndarray(shape, dtype._numpy, whole, start, steps)
        return viewed(whole, self.looks)


def _whole(slot: int, start: int, spec: Spec, strides: Shape) -> Place:
    allocation = Allocation(slot, start, *reach(spec.shape, strides))
    buffer = Buffer(allocation, spec.dtype, spec.shape, strides)
    return Place(Block(buffer), (), buffer)


def outline(spec: Spec, order: Sequence[int] | None) -> Buffer:
    """A dense buffer that lies nowhere."""
    return _whole(0, 0, spec, dense_strides(spec.shape, order)).buffer


def _element_strides(array: np.ndarray) -> Shape:
    return tuple(stride // array.itemsize for stride in array.strides)


def _parts_of_concatenations(graph: Graph) -> Iterator[tuple[int, tuple[int, Looks]]]:
    """Each operand, with the result and its view of that."""
    for call in graph.calls:
        if call.primitive is concat:
            axis, start = call.params["axis"], 0
            shapes = [graph.specs[value].shape for value in call.operands]
            for value, shape in zip(call.operands, shapes):
                if is_open(shape[axis]):
                    break
                region = (*map(span, shape[:axis]), range(start, start + shape[axis]))
                yield value, (call.results[0], ((select, (("region", region),)),))
                start += shape[axis]


class Places(dict[int, Place]):
    """By value. `step` is the position in the schedule that is being planned."""

    def __init__(
        self,
        graph: Graph,
        plan: Plan,
        inputs: Sequence[np.ndarray],
        reads: Iterable[Sequence[int]],
        exact: bool,
    ) -> None:
        self.graph, self.step = graph, 0
        self.arena = Arena(ALIGNMENT) if state.sizes is None else OpenArena(ALIGNMENT, state.sizes)
        self._last_use: dict[int, float] = {v: i for i, step in enumerate(reads) for v in step}
        self._last_use.update(dict.fromkeys(graph.kept, math.inf))
        self.busy: Sequence[int] = []  # Values that other threads read all through this step.
        self.outputs: dict[int, Place] = {}  # By position.
        self._output_positions = {out.value: i for i, out in enumerate(graph.outputs)}
        for slot, (value, array) in enumerate(zip(graph.inputs, inputs), _FIRST_INPUT_SLOT):
            self.assign(value, _whole(slot, 0, graph.specs[value], _element_strides(array)))
        for value, array in graph.constants.items():
            if array.dtype == object:
                dtype = graph.specs[value].dtype
                kept = postponed(np.array, array.tolist(), dtype._numpy)
                buffer = plan.table(kept, array.shape, dtype)
                place = Place(Block(buffer, kept), (), buffer)
            else:
                place = _whole(0, array.ctypes.data, graph.specs[value], _element_strides(array))
                place.block.constant, plan.frozen[array.ctypes.data] = array, array
            self.assign(value, place)
        self._parts = {} if exact else dict(_parts_of_concatenations(graph))
        # The input in whose memory a value is best computed, because it will end up there.
        tentative = graph.tentative
        self.homes = {v: self[target] for target, v in graph.writes.items() if v not in tentative}
        for call in reversed(graph.calls):
            for position, value in zip(call.primitive.overwrites, call.results):
                if value in self.homes and call.operands[position] not in tentative:
                    self.homes.setdefault(call.operands[position], self.homes[value])

    def assign(self, value: int, place: Place) -> Place:
        self[value] = place
        place.block.tenants.add(value)
        return place

    def is_output(self, value: int) -> bool:
        return value in self._output_positions

    def is_part(self, value: int) -> bool:
        return value in self._parts

    def temporary(self, spec: Spec, order: Sequence[int] | None = None) -> Place:
        start = self.arena.allocate(math.prod(spec.shape) * spec.dtype.itemsize)
        return _whole(ARENA_SLOT, start, spec, dense_strides(spec.shape, order))

    def output(self, position: int, order: Sequence[int] | None) -> Place | None:
        """The memory of an output, if its views can be shown in this order."""
        value, views = self.graph.outputs[position]
        spec, slot = self.graph.specs[value], _FIRST_INPUT_SLOT + len(self.graph.inputs) + position
        place = _whole(slot, 0, spec, dense_strides(spec.shape, order))
        if 0 not in spec.shape and not all(map(place.within, views)):
            return None
        self.outputs[position] = place
        return place

    def _part(self, value: int, order: Sequence[int] | None) -> Place | None:
        """Where `value` is to be copied by a concatenation, if that has the same innermost axis."""
        joined, looks = self._parts[value]
        rank = len(self.graph.specs[value].shape)
        whole = self.get(joined) or self.fresh(joined, order)
        is_alike = whole.buffer.is_run((order or range(rank))[-1])
        return whole.within(looks) if is_alike else None

    def fresh(self, value: int, order: Sequence[int] | None, has_gaps: bool = False) -> Place:
        """New memory for `value`."""
        place = None
        if self.is_output(value):
            place = self.output(self._output_positions[value], order)
        elif has_gaps and value in self._parts:
            place = self._part(value, order)
        return self.assign(value, place or self.temporary(self.graph.specs[value], order))

    def can_overwrite(self, place: Place, value: int, shared: Iterable[int]) -> bool:
        """Whether this step may put `value` in `place` while it reads `shared` in any order."""
        block, home = place.block, self.homes.get(value)
        return (
            (block.is_temporary or (home is not None and home.block is block))
            and not self.is_output(value)
            and (place.buffer.shape, place.buffer.dtype) == self.graph.specs[value]
            and place.buffer.unbroadcast.size == place.buffer.size == block.buffer.size
            and place.buffer.dtype is block.buffer.dtype
            and (place.buffer.is_dense or not any(look[0].may_repeat for look in place.looks))
            and block.tenants.isdisjoint([*shared, *self.busy])
            and all(
                self._last_use.get(tenant, -1) < self.step
                or (self._last_use[tenant] == self.step and self[tenant].buffer == place.buffer)
                for tenant in block.tenants
            )
        )

    def finish_step(self, values: Iterable[int]) -> None:
        """Let go of those of `values` that no later step reads."""
        for value in set(values) & self.keys():
            block = self[value].block
            if self._last_use.get(value, -1) <= self.step and value in block.tenants:
                block.tenants.remove(value)
                if block.is_temporary and not block.tenants:
                    self.arena.free(block.buffer.allocation.start)
        self.step += 1
