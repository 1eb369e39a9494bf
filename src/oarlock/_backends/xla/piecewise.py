"""Running a segment call by call: when its sizes keep changing, and when it fails as a whole."""

from __future__ import annotations

import collections
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._compiler.simplify import without_dead_code
from ..._core.pending import within
from ..._core.views import ViewPrimitive
from ..._ir.graph import Call, Graph
from ..._ir.timing import work_of_call
from ..._primitives.assignment import store
from ..resident import Resident
from .segment import Segment

if TYPE_CHECKING:
    from .accelerator import XlaAccelerator

# XLA compiles for each shape, and the host does not. So work is *rented*, in a slower way that
# needs no compiling, until the rent has added up to about what compiling costs. Rents are estimates
# and not measurements, so that every run of a script takes the same course.
_FREE_VARIANTS = 4  # Segments made of the same primitives that compile when they are first met.
_SEGMENT_RENT, _REPEAT_RENT = 1 / 32, 1 / 4  # As parts of the price. A repeat is likely to stay.
_CALLS, _BYTES, _FLOPS = 500, 1e8, 2.5e9  # What the host does while XLA compiles one call.
_MOST_TENANTS = 1 << 16


class Piecewise:
    def __init__(self, accelerator: XlaAccelerator) -> None:
        self._accelerator = accelerator
        self._paid: dict[int, float] = {}
        self._variants: collections.Counter[Hashable] = collections.Counter()
        self._previous: dict[Hashable, int] = {}

    def _has_paid(self, tenant: int, rent: float) -> bool:
        if len(self._paid) > _MOST_TENANTS:
            self._paid.clear()
        self._paid[tenant] = self._paid.get(tenant, 0) + rent
        return self._paid[tenant] >= 1

    def should_compile(self, key: Hashable, graph: Graph) -> bool:
        """Whether a segment that has no program is to get one now."""
        family, tenant = frozenset(call.primitive for call in graph.calls), hash(key)
        self._variants[family] += 1
        is_repeat, self._previous[family] = self._previous.get(family) == tenant, tenant
        return self._variants[family] <= _FREE_VARIANTS or self._has_paid(
            tenant, _REPEAT_RENT if is_repeat else _SEGMENT_RENT
        )

    def run(self, segment: Segment, results: list[Resident], error: Exception | None) -> Any:
        """Give `results` their values. Returns `error`, or the first that comes up.

        What depends on a failed call gets no values. After an error nothing is written in place,
        except given values, such as a checkpoint's or a cleared gradient's zeros.
        """
        graph = without_dead_code(segment.graph)
        arrays: dict[int, Any] = dict(zip(graph.inputs, map(self._input, segment.arrays)))
        last_use = {value: call for call in graph.calls for value in call.operands}
        inputs, kept = set(graph.inputs), set(graph.kept)
        for call in graph.calls:
            operands = [arrays[value] for value in call.operands]
            is_given = call.primitive is store and call.operands[1] in inputs
            if is_given and operands[0] is None:
                operands[0] = self._input(_zeros(graph, call))
            found: list[Any] = [None] * len(call.results)
            try:
                if None not in operands:
                    found = self._call(graph, call, operands)
            except MemoryError as failure:
                error = error or failure.with_traceback(None)
            for value, array in zip(call.results, found):
                is_undone = error and value in segment.earlier and not (is_given and array)
                arrays[value] = arrays[segment.earlier[value]] if is_undone else array
            for value in call.operands:
                if last_use[value] is call and value not in kept:
                    arrays[value] = None
        for whole in results:
            self._accelerator.take_over(whole, arrays[whole.value])  # type: ignore[index]
        return error

    def _input(self, array: Any) -> Resident:
        accelerator = self._accelerator
        if type(array) is np.ndarray:
            return accelerator.known(array, None)
        return accelerator.holding(array)

    def _call(self, graph: Graph, call: Call, operands: list[Resident]) -> list[Resident]:
        accelerator, primitive = self._accelerator, call.primitive
        if isinstance(primitive, ViewPrimitive):
            return [within(operands[0], ((primitive, call.settings),))]
        specs = [graph.specs[value] for value in call.results]
        work = work_of_call(primitive, [x.spec for x in operands], specs, call.params, None)
        fetched = {x.whole for x in operands if x.whole.host is None}
        traffic = work.bytes + sum(whole.nbytes for whole in fetched)
        tenant = hash((primitive, call.settings, *((x.whole.spec, x.looks) for x in operands)))
        if not self._has_paid(tenant, 1 / _CALLS + traffic / _BYTES + work.flops / _FLOPS):
            return accelerator.run_on_host(primitive, operands, call.params, None)
        piece = Segment(accelerator)
        try:
            values = piece.append(
                primitive, call.settings, tuple(map(piece.value_of, operands)), specs
            )
            made = [
                piece.define(Resident(spec, None, accelerator), value)
                for spec, value in zip(specs, values)
            ]
            accelerator.run_piece(piece)
        finally:
            piece.release()
        return made


def _zeros(graph: Graph, call: Call) -> np.ndarray:
    spec = graph.specs[call.results[0]]
    return np.zeros(spec.shape, spec.dtype._numpy)
