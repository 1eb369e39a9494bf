"""Writing down what code does to memory as a graph, for the CPU, for XLA and for an export."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Hashable
from typing import Any, Generic, NamedTuple, TypeVar

from .._core.pending import Indirect, Looks, Settings
from .._core.primitive import Primitive
from .._core.shapes import Spec
from .._core.state import state
from .._primitives.assignment import put
from . import reference
from .graph import Graph

Memory = TypeVar("Memory", bound=Indirect)


class Results(NamedTuple):
    specs: list[Spec]
    is_tuple: bool
    size: float  # Of the largest, or -1 if that depends on the data.


@functools.lru_cache(maxsize=1 << 12)
def results_of(primitive: Primitive, settings: Settings, *operands: Spec) -> Results:
    found = reference.infer_from(primitive, operands, dict(settings))
    specs = found if isinstance(found, list) else [found]
    known = all(size >= 0 for spec in specs for size in spec.shape)
    size = max(math.prod(spec.shape) for spec in specs) if known else -1
    return Results(specs, specs is found, size)


class Recorder(Generic[Memory]):
    """Turns memory, with its views and in-place changes, into values that are defined once.

    A subclass says how its kind of memory enters the graph, and when the graph runs.
    """

    _results: Any = staticmethod(results_of)

    def __init__(self) -> None:
        self._begin()

    def _begin(self) -> None:
        self.graph = Graph()
        self.arrays: list[Any] = []  # By input.
        self._wholes: list[weakref.ref[Memory]] = []

    def _first_value(self, whole: Memory) -> int:
        """The value of memory that the graph has not used yet."""
        raise NotImplementedError

    def _new_input(self, spec: Spec, array: Any) -> int:
        self.arrays.append(array)
        return self.graph.new_input(spec)

    def define(self, whole: Memory, value: int | None) -> Memory:
        """Note that `whole` holds `value`."""
        whole.value = value
        self._wholes.append(weakref.ref(whole))
        return whole

    def living(self) -> list[Memory]:
        """What has been defined, and is still held by someone."""
        return [whole for reference in self._wholes if (whole := reference()) is not None]

    def append(
        self, primitive: Primitive, settings: Settings, operands: tuple[int, ...], specs: list[Spec]
    ) -> tuple[int, ...]:
        results = self.graph.append(primitive, settings, operands, specs)
        self.graph.layers[results[0]] = state.layer
        return results

    def value_of(self, array: Memory) -> int:
        whole = array.base or array
        if whole.value is None:
            whole.value = self._first_value(whole)
        return self._view(whole.value, whole.spec, array.looks) if array.looks else whole.value

    def _view(self, value: int, spec: Spec, looks: Looks) -> int:
        for primitive, settings in looks:
            (spec,) = specs = self._results(primitive, settings, spec).specs
            (value,) = self.append(primitive, settings, (value,), specs)
        return value

    def write(self, target: Memory, value: int) -> None:
        whole = target.whole
        if target.looks:
            value = self._put(self.value_of(whole), whole.spec, target.looks, value)
        whole.value = value

    def _put(self, outer: int, spec: Spec, looks: Looks, value: int) -> int:
        return self.append(put, (("looks", looks),), (outer, value), [spec])[0]

    def structure(self, *details: Any) -> Hashable:
        """Finished graphs with equal structures can run as the same code."""
        graph = self.graph
        parts: Any = (graph.calls, graph.inputs, graph.outputs, graph.writes.items(), details)
        return tuple(map(tuple, parts))
