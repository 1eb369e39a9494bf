"""Capturing operations once, and replaying them on the same memory. It works on the CPU too."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any

from ..._compiler.capturing import Capturing, FixedGraph
from ..._core.state import state, using
from ..._ops.places import as_device
from .._streams import capturing

__all__ = ["CUDAGraph", "is_cuda_graph_supported"]

ALL_MODES = ["global", "thread_local", "relaxed"]


def is_cuda_graph_supported() -> bool:
    return True


class CUDAGraph:
    """This thread's operations between `capture_begin` and `capture_end` run only at `replay`.

    A replay reads the present values of the tensors from before, and overwrites those made inside.
    `mode` and `pool_id` are hints.
    """

    def __init__(
        self, place: Any = None, mode: str = "thread_local", pool_id: int | None = None
    ) -> None:
        as_device("CUDAGraph", place)
        if mode not in ALL_MODES:
            raise ValueError(f"CUDAGraph: mode must be one of {ALL_MODES}, but got {mode!r}.")
        self._context = contextlib.ExitStack()
        self._capture: Capturing | None = None
        self._graph: FixedGraph | None = None

    def capture_begin(self) -> None:
        if state.watcher is not None or state.backend.defers:
            raise RuntimeError("capture_begin: this thread is capturing or converting already.")
        self._capture = Capturing(state.backend)
        self._context.enter_context(using(self._capture, self._capture))
        self._context.enter_context(capturing())

    def capture_end(self) -> None:
        capture, self._capture = self._capture, None
        if capture is None:
            raise RuntimeError("capture_end: call capture_begin first.")
        self._context.close()
        try:
            if capture.refusal is not None:
                raise capture.refusal
            self._graph = FixedGraph(capture)
        finally:
            capture.release()

    def _finished(self, name: str) -> FixedGraph:
        if self._graph is None:
            raise RuntimeError(f"{name}: nothing has been captured, or the graph was reset.")
        return self._graph

    def replay(self) -> None:
        graph = self._finished("replay")
        state.backend.settle("a CUDAGraph is replayed")
        graph.replay()

    def reset(self) -> None:
        """Forget the graph, and end a capture that is under way."""
        self._context.close()
        if self._capture is not None:
            self._capture.release()
        self._capture = self._graph = None

    def print_to_dot_files(self, dirname: str | os.PathLike[str], flags: int | None = None) -> None:
        """Write the graph to `dirname/graph.dot`. `flags` is a hint."""
        graph = self._finished("print_to_dot_files").graph
        lines = [
            line
            for call in graph.calls
            for result in call.results
            for line in (
                f'v{result} [label="{call.primitive.name} {list(graph.specs[result].shape)}"]',
                *(f"v{operand} -> v{result}" for operand in call.operands),
            )
        ]
        Path(dirname).mkdir(parents=True, exist_ok=True)
        Path(dirname, "graph.dot").write_text("\n  ".join(["digraph {", *lines]) + "\n}\n")
