"""Running Python as it is, while its primitives queue up and run as compiled segments."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._core.pending import Pending
from .._core.primitive import Primitive
from .._core.repeating import SHARED, owner_of
from .._core.signals import held
from .._core.state import Backend, Executable, state, using
from .._core.views import ViewPrimitive
from .._ir.graph import Graph
from .._ir.interpreter import Interpreter
from .._primitives.elementwise import Elementwise
from .backend import RecordingBackend
from .journal import Budget, Journal, user_location

_LONGEST = 8192  # Calls in one segment, so that a loop that never reads a value still ends.
# Queueing a call takes about as long as writing and reading so many bytes, which fusion spares.
REPAYING_BYTES = 1 << 17
_PAUSE = 512  # Calls that run eagerly after one in which queueing did not repay itself.


class Segments:
    """The compiled segments of one piece of code, by their structure."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._compiled: dict[Hashable, Executable] = {}
        self._budget = Budget(eagerly=32, most=128)
        self._gain = self._pause = 0

    def executable(self, recorder: RecordingBackend) -> Executable:
        graph, arrays, backend = recorder.graph, recorder.arrays, recorder.inner
        cost = REPAYING_BYTES * len(graph.calls) if backend.compiling_host else 0
        self._gain -= cost
        if (spared := _passing_bytes(graph)) < cost:
            return Interpreter(graph, backend, "its operations are too small")
        layouts = ((array.shape, array.strides, array.dtype) for array in arrays)
        key = recorder.structure(backend, backend.epoch, *layouts)
        found = self._compiled.get(key)
        if found is not None:
            self._gain += spared
            return found
        if not self._budget.allows(self._budget.sight(hash(key))):
            reason = "the operations or their shapes keep changing"
            self.journal.note("fallback", f"{reason}, so rare segments are not compiled")
            return Interpreter(graph, backend, reason)
        if self._compiled:
            self.journal.note("compilation", f"new operations or shapes, at {user_location()}")
        self._budget.spent += 1
        self._gain += spared
        found = self._compiled[key] = backend.compile(graph, arrays, False)
        self.journal.add(f"segment {len(self._compiled)}", found)
        return found

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """`function(*args, **kwargs)`. All that it computed has values when this returns."""
        if self._pause > 0:
            self._pause -= 1
            return function(*args, **kwargs)
        with held:
            backend, self._gain = _Deferring(state.backend, self), 0
            try:
                with using(backend), held.lifted():
                    return function(*args, **kwargs)
            finally:
                backend.finish()
                if self._gain < 0:
                    self._pause = _PAUSE
                    self.journal.note("fallback", "queueing saves less than it costs: runs eagerly")


def _passing_bytes(graph: Graph) -> int:
    """Of the values that elementwise calls only hand on, and that fusion need not store."""
    fusing = (call for call in graph.calls if isinstance(call.primitive, Elementwise))
    taken = {value for call in fusing for value in call.operands}.difference(graph.outputs)
    specs = (graph.specs[v] for call in graph.calls for v in call.results if v in taken)
    return sum(math.prod(spec.shape) * spec.dtype.itemsize for spec in specs)


class _Deferring(RecordingBackend):
    """Keeps eager mode's meaning: an error is raised by the very call that causes it."""

    def __init__(self, inner: Backend, segments: Segments) -> None:
        super().__init__(inner)
        self._segments = segments
        self._lock = threading.RLock()  # A tensor may be handed to another thread, which reads it.

    def _must_run_now(self, primitive: Primitive, arrays: list[Any], params: Any) -> str | None:
        if primitive.screen is not None:
            primitive.screen(*arrays, **params)
        elif primitive.fallible:
            return f"{primitive.name} may fail, or has an effect"
        if SHARED and any(map(_is_shared, arrays)):
            return "a tensor shares its memory with another library"
        return f"{_LONGEST} operations are queued up" if len(self.graph.calls) > _LONGEST else None

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        with held, self._lock:
            return super().run(primitive, arrays, params)

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        with held, self._lock:
            super().update(primitive, arrays, params)

    def literal(self, array: np.ndarray) -> Pending:
        with held, self._lock:
            return super().literal(array)

    def view(self, primitive: ViewPrimitive, array: Any, params: dict[str, Any]) -> Pending:
        with held, self._lock:
            return super().view(primitive, array, params)

    def settle(self, reason: str) -> None:
        if self.graph.calls:
            self._segments.journal.note("graph break", f"{reason}, at {user_location()}")
        self.finish()

    def finish(self) -> None:
        with held, self._lock, using(self.inner):
            try:
                wholes = [whole for whole in self.living() if whole.array is None]
                if self.graph.calls:
                    graph = self.close(wholes)
                    executable: Executable | None = None
                    try:
                        executable = self._segments.executable(self)
                    finally:  # If it cannot be compiled, tensors get their values all the same.
                        executable = executable or Interpreter(graph, self.inner, "")
                        for whole, array in zip(wholes, executable(self.arrays)):
                            whole.array = array
            finally:
                self.release()


def _is_shared(array: Pending) -> bool:
    memory = array.whole.array
    return memory is not None and id(owner_of(memory)) in SHARED
