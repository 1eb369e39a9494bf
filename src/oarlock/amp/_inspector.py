"""A back end that shows each primitive's results to observers, eagerly and in converted code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._core.hooks import listen
from .._core.primitive import Primitive
from .._core.state import Backend, Executable, default_backend, set_default_backend
from .._ir.graph import Graph
from .._ir.interpreter import Interpreter

# Given a primitive and its operands, it returns what to call with the results.
Observer: TypeAlias = Callable[[Primitive, list[np.ndarray]], Callable[[list[np.ndarray]], None]]


class _Inspector:
    def __init__(self, inner: Backend) -> None:
        self.inner = inner
        self.observers: dict[str, Observer] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def _announce(self, primitive: Primitive, arrays: list[Any]) -> Callable[[Any], None]:
        operands = list(map(self.inner.read, arrays))
        waiting = [observe(primitive, operands) for observe in self.observers.values()]

        def report(results: Sequence[Any]) -> None:
            for each in waiting:
                each(list(map(self.inner.read, results)))

        return report

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        report = self._announce(primitive, arrays)
        results = self.inner.run(primitive, arrays, params)
        report(results if type(results) is tuple else [results])
        return results

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        report = self._announce(primitive, arrays)
        self.inner.update(primitive, arrays, params)
        report([arrays[position] for position in primitive.overwrites])

    def compile(self, graph: Graph, inputs: Sequence[np.ndarray], exact: bool) -> Executable:
        return Interpreter(graph, self, "paddle.amp.debugging looks at each")


def observe(role: str, observer: Observer | None) -> Observer | None:
    """Put `observer` in `role` for all threads, or with None, nobody. Returns who was in it."""
    backend = default_backend()
    inspector = backend if isinstance(backend, _Inspector) else _Inspector(backend)
    previous = inspector.observers.pop(role, None)
    if observer is not None:
        inspector.observers[role] = observer
    set_default_backend(inspector if inspector.observers else inspector.inner)
    listen("inspector", (lambda *_: None) if inspector.observers else None)  # For `state.operator`.
    return previous
