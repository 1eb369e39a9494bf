"""The calls that eager code has made on one device, and that have not run yet."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._core import devices
from ..._core.dtypes import BY_NUMPY
from ..._core.pending import Looks, Settings
from ..._core.primitive import Primitive
from ..._core.shapes import Spec
from ..._ir.graph import Output
from ..._ir.recorder import Recorder, results_of
from ..._primitives.movement import select
from ..._primitives.offsets import at_origin, put_window, window
from ..resident import Resident

if TYPE_CHECKING:
    from .accelerator import XlaAccelerator

SMALL = 256  # Elements. So few host values travel with each call instead of staying on the device.


class Segment(Recorder[Resident]):
    """No number is part of its structure, nor is the offset of a slice: they are inputs. So the
    steps of a loop give equal segments, whichever part of a dataset they take.
    """

    def __init__(self, keeper: XlaAccelerator) -> None:
        super().__init__()  # Its arrays are buffers, or small NumPy arrays.
        self.has_step_ended = False
        self.numerics = devices.numerics
        self.earlier: dict[int, int] = {}  # For each value that was written, the one it replaced.
        self._keeper = keeper
        self._views: dict[tuple[int, Looks], int] = {}
        self._entered: weakref.WeakKeyDictionary[Resident, int] = weakref.WeakKeyDictionary()

    def _first_value(self, whole: Resident) -> int:
        is_small = whole.buffer is None and whole.host is not None and whole.size <= SMALL
        array = whole.host if is_small else self._keeper.buffer_of(whole)
        value = self._entered[whole] = self._new_input(whole.spec, array)
        self.define(whole, value)
        return value

    def _view(self, value: int, spec: Spec, looks: Looks) -> int:
        for look in looks:
            if (key := (value, (look,))) not in self._views:
                self._views[key] = (
                    self._at_offset(window, look[1], value)
                    if look[0] is select
                    else super()._view(value, self.graph.specs[value], (look,))
                )
            value = self._views[key]
        return value

    def _put(self, outer: int, spec: Spec, looks: Looks, value: int) -> int:
        if looks[1:]:
            inner = self._view(outer, spec, looks[:1])
            value = self._put(inner, self.graph.specs[inner], looks[1:], value)
        if looks[0][0] is select:
            return self._at_offset(put_window, looks[0][1], outer, value)
        return super()._put(outer, spec, looks[:1], value)

    def _at_offset(self, primitive: Primitive, settings: Settings, *values: int) -> int:
        region, offsets = at_origin(dict(settings)["region"])
        values += (self._new_input(Spec(offsets.shape, BY_NUMPY[offsets.dtype]), offsets),)
        settings = (("region", region),)
        results = results_of(primitive, settings, *map(self.graph.specs.__getitem__, values))
        return self.append(primitive, settings, values, results.specs)[0]

    def write(self, target: Resident, value: int) -> None:
        whole = target.whole
        before = self.value_of(whole)
        super().write(target, value)
        self.earlier[self.value_of(whole)], whole.host = before, None

    def is_at_start_again(self, primitive: Primitive, specs: Sequence[Spec]) -> bool:
        """Whether a call is like the first one that computes, as where a loop comes round."""
        first = next(c for c in self.graph.calls if not c.is_view and c.primitive is not window)
        return primitive is first.primitive and specs == [
            self.graph.specs[v] for v in first.operands
        ]

    def close(self) -> tuple[Hashable, list[Resident]]:
        """Its structure, and the wholes that get its writes and then its outputs."""
        graph, made, written = self.graph, [], []
        graph.outputs, graph.writes = [], {}
        for whole in dict.fromkeys(self.living()):  # One that was moved may have entered twice.
            first = self._entered.get(whole)
            if whole.value is None or whole.keeper is not self._keeper:
                continue
            if first is None or (first != whole.value and whole.buffer is None):
                made.append(whole)
                graph.outputs.append(Output(whole.value))
            elif first != whole.value:
                written.append(whole)
                graph.writes[first] = whole.value
        written.sort(key=self._entered.__getitem__)
        specs = map(graph.specs.__getitem__, graph.inputs)
        return self.structure(self.numerics, *specs, *self.small_positions()), written + made

    def release(self) -> None:
        """It has run, so its values' numbers mean nothing any more."""
        for whole in self.living():
            if whole.keeper is self._keeper:
                whole.value = None

    def small_positions(self) -> list[int]:
        return [i for i, operand in enumerate(self.arrays) if type(operand) is np.ndarray]
