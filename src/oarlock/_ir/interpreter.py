"""Running a graph one primitive at a time."""

from __future__ import annotations

from typing import Any

from .._core.pending import Settings, viewed
from .._core.state import Backend
from .._core.views import ViewPrimitive, copy
from .._primitives.assignment import store
from .graph import Graph


class Interpreter:
    def __init__(self, graph: Graph, backend: Backend, reason: str) -> None:
        self._graph, self._backend, self._reason = graph, backend, reason
        last_use = {value: i for i, call in enumerate(graph.calls) for value in call.operands}
        for value in graph.kept:
            last_use.pop(value, None)
        self._dying: list[list[int]] = [[] for _ in graph.calls]
        for value, position in last_use.items():
            self._dying[position].append(value)
        self._fresh = {value for call in graph.calls if not call.is_view for value in call.results}

    def describe(self) -> list[str]:
        return [f"{len(self._graph.calls)} primitives, one at a time: {self._reason}"]

    def __call__(self, inputs: list[Any]) -> list[Any]:
        graph, backend = self._graph, self._backend
        arrays = dict(zip(graph.inputs, inputs))
        arrays |= {value: backend.literal(array) for value, array in graph.constants.items()}
        targets = {value: arrays[value] for value in graph.writes}
        for call, dying in zip(graph.calls, self._dying):
            operands = [arrays[value] for value in call.operands]
            if isinstance(call.primitive, ViewPrimitive):
                results = self._look(call.primitive, operands[0], call.settings)
            else:
                results = backend.run(call.primitive, operands, call.params)
            arrays.update(zip(call.results, results if type(results) is tuple else [results]))
            for value in dying:
                del arrays[value]
        outputs, unclaimed = [], set(self._fresh)
        for value, views in graph.outputs:
            array = arrays[value]
            fits = value in unclaimed and all(viewed(array, looks) is not None for looks in views)
            outputs.append(array if fits else self._copy(array))
            unclaimed.discard(value)
        finals = [
            arrays[v] if v in self._fresh else self._copy(arrays[v]) for v in graph.writes.values()
        ]
        for target, final in zip(targets.values(), finals):
            backend.update(store, [target, final], {})
        return outputs

    def _copy(self, array: Any) -> Any:
        return self._backend.run(copy, [array], {})

    def _look(self, primitive: ViewPrimitive, array: Any, settings: Settings) -> Any:
        looks = ((primitive, settings),)
        view = viewed(array, looks)
        return viewed(self._copy(array), looks) if view is None else view
