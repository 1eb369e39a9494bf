"""Running a graph one primitive at a time."""

from __future__ import annotations

import numpy as np

from .graph import Graph, viewed
from .state import Backend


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

    def __call__(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        graph = self._graph
        arrays = dict(zip(graph.inputs, inputs)) | graph.constants
        targets = {value: arrays[value] for value in graph.writes}
        for call, dying in zip(graph.calls, self._dying):
            operands = [arrays[value] for value in call.operands]
            if call.is_view:
                results = call.primitive.look(*operands, **call.params)  # type: ignore[attr-defined]
            else:
                results = self._backend.run(call.primitive, operands, call.params)
            arrays.update(zip(call.results, results if type(results) is tuple else [results]))
            for value in dying:
                del arrays[value]
        outputs, unclaimed = [], set(self._fresh)
        for value, views in graph.outputs:
            array = arrays[value]
            fits = value in unclaimed and all(viewed(array, looks) is not None for looks in views)
            outputs.append(array if fits else array.copy())
            unclaimed.discard(value)
        finals = [
            arrays[v] if v in self._fresh else arrays[v].copy() for v in graph.writes.values()
        ]
        for target, final in zip(targets.values(), finals):
            np.copyto(target, final)
        return outputs
