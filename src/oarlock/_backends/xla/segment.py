"""The calls that eager code has made on one device, and that have not run yet."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._compiler.recorder import results_of
from ..._core.dtypes import BY_NUMPY
from ..._core.pending import Looks, Settings
from ..._core.primitive import Primitive
from ..._core.shapes import Spec
from ..._ir.graph import Graph, Output
from ..._primitives.assignment import put
from ..._primitives.movement import select
from ..._primitives.offsets import at_origin, put_window, window
from ..resident import Resident

if TYPE_CHECKING:
    from .accelerator import XlaAccelerator

SMALL = 256  # Elements. So few host values travel with each call instead of staying on the device.


class Segment:
    """No number is part of its structure, nor is the offset of a slice: they are inputs. So the
    steps of a loop give equal segments, whichever part of a dataset they take.
    """

    def __init__(self, keeper: XlaAccelerator) -> None:
        self.graph = Graph()
        self.operands: list[Any] = []  # By input: a buffer, or a small NumPy array.
        self.has_step_ended = False
        self._keeper = keeper
        self._wholes: list[tuple[weakref.ref[Resident], int | None]] = []  # With their inputs.
        self._views: dict[tuple[int, Looks], int] = {}

    def _input(self, spec: Spec, operand: Any) -> int:
        self.operands.append(operand)
        return self.graph.new_input(spec)

    def small_input(self, values: np.ndarray) -> int:
        return self._input(Spec(values.shape, BY_NUMPY[values.dtype]), values)

    def append(
        self, primitive: Primitive, settings: Settings, operands: tuple[int, ...]
    ) -> tuple[int, ...]:
        results = results_of(primitive, settings, *map(self.graph.specs.__getitem__, operands))
        return self.graph.append(primitive, settings, operands, results.specs)

    def define(self, whole: Resident, value: int) -> Resident:
        """Note that new memory holds `value`."""
        whole.value = value
        self._wholes.append((weakref.ref(whole), None))
        return whole

    def value_of(self, array: Resident) -> int:
        whole = array.base or array
        if whole.value is None:
            is_small = whole.buffer is None and whole.size <= SMALL
            operand = whole.host if is_small else self._keeper.buffer_of(whole)
            whole.value = self._input(whole.spec, operand)
            self._wholes.append((weakref.ref(whole), whole.value))
        return self._view_of(whole.value, array.looks) if array.looks else whole.value

    def _view_of(self, whole: int, looks: Looks) -> int:
        if not looks:
            return whole
        if (value := self._views.get((whole, looks))) is None:
            source, (primitive, settings) = self._view_of(whole, looks[:-1]), looks[-1]
            if primitive is select:
                (value,) = self._at_offset(window, settings, source)
            else:
                (value,) = self.append(primitive, settings, (source,))
            self._views[whole, looks] = value
        return value

    def _at_offset(self, primitive: Primitive, settings: Settings, *values: int) -> tuple[int, ...]:
        region, offsets = at_origin(dict(settings)["region"])
        return self.append(primitive, (("region", region),), (*values, self.small_input(offsets)))

    def write(self, target: Resident, value: int) -> None:
        whole, looks = target.whole, target.looks
        before = self.value_of(whole)
        for depth in reversed(range(len(looks))):
            outer, (primitive, settings) = self._view_of(before, looks[:depth]), looks[depth]
            if primitive is select:
                (value,) = self._at_offset(put_window, settings, outer, value)
            else:
                (value,) = self.append(put, (("looks", (looks[depth],)),), (outer, value))
        whole.value, whole.host = value, None

    def is_at_start_again(self, primitive: Primitive, specs: Sequence[Spec]) -> bool:
        """Whether a call is like the first one that computes, as where a loop comes round."""
        first = next(c for c in self.graph.calls if not c.is_view and c.primitive is not window)
        return primitive is first.primitive and specs == [
            self.graph.specs[v] for v in first.operands
        ]

    def close(self) -> tuple[Hashable, list[Resident], list[Resident]]:
        """Its structure, the wholes that get its writes and then its outputs, and all that live."""
        graph, made, written, living = self.graph, [], [], []
        graph.outputs, graph.writes = [], {}
        for reference, first in self._wholes:
            whole = reference()
            if whole is None or whole.value is None or whole.keeper is not self._keeper:
                continue
            living.append(whole)
            if first is None or (first != whole.value and whole.buffer is None):
                made.append(whole)
                graph.outputs.append(Output(whole.value))
            elif first != whole.value:
                written.append(whole)
                graph.writes[first] = whole.value
        inputs = tuple(zip(graph.inputs, map(graph.specs.__getitem__, graph.inputs)))
        parts: Any = (graph.calls, self.small_positions(), graph.outputs, graph.writes.items())
        return (inputs, *map(tuple, parts)), written + made, living

    def small_positions(self) -> list[int]:
        return [i for i, operand in enumerate(self.operands) if type(operand) is np.ndarray]
