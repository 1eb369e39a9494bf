"""A compiled graph: native tables of kernels, with NumPy in between where there is no kernel."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ...._core.signals import held
from ...._ir import timing
from ...._ir.graph import Call, Graph
from .. import program
from ..buffers import Buffer
from ..plan import Plan
from ..runtime import threads
from .places import Place

_KEPT_BYTES = 1 << 18  # A small graph keeps its working memory, to save a microsecond a call.

Stage: TypeAlias = "HostStage | NativeStage"


@dataclass
class HostStage:
    function: Callable[..., Any]
    operands: list[Place]
    results: list[Place]
    calls: Sequence[Call] = ()

    def timed(self, graph: Graph, arrays: tuple[np.ndarray, ...]) -> None:
        start = time.perf_counter_ns()
        self(arrays)
        timing.report(_work(graph, self.calls), start, time.perf_counter_ns())

    def __call__(self, arrays: tuple[np.ndarray, ...]) -> None:
        found = self.function(*(place.array(arrays) for place in self.operands))
        for place, result in zip(self.results, found if type(found) is tuple else [found]):
            np.copyto(place.array(arrays), result)


def _work(graph: Graph, calls: Sequence[Call]) -> timing.Work:
    return timing.work_of_calls(graph, calls) if calls else timing.Work("copy")


class NativeStage:
    """`checks` has the first step of each call that can fail, and its reference, which says why.
    `sections` has the first step of each fused kernel, and its calls.
    """

    def __init__(
        self,
        plan: Plan,
        checks: list[tuple[int, HostStage]],
        sections: list[tuple[int, Sequence[Call]]],
    ) -> None:
        self.length, self._target, self._table = plan.length, plan.target, program.table_of(plan)
        self._launch = threads.launcher(plan.target, self._table)
        self._checks, self._sections = checks, sections
        self._apart: list[tuple[timing.Work, list[tuple[int, str, Callable[..., int]]]]] = []

    def __call__(self, arrays: tuple[np.ndarray, ...]) -> None:
        begun = self._launch(*arrays)
        if begun:
            self._explain_failure(begun, arrays)

    def _explain_failure(self, begun: int, arrays: tuple[np.ndarray, ...]) -> None:
        [check for first, check in self._checks if first < begun][-1](arrays)
        raise IndexError("An index is out of range.")

    def timed(self, graph: Graph, arrays: tuple[np.ndarray, ...]) -> None:
        """The same launches, one at a time."""
        if not self._apart:
            launches = [
                (number, name, threads.launcher(self._target, table))
                for number, (name, table) in enumerate(program.steps_of(self._table), 1)
            ]
            ends = [*(first for first, _ in self._sections[1:]), self.length]
            pairs = [(calls, launches[a:b]) for (a, calls), b in zip(self._sections, ends)]
            self._apart = [(_work(graph, calls), own) for calls, own in pairs if own]
        for work, own in self._apart:
            start = now = time.perf_counter_ns()
            parts = []
            for number, name, launch in own:
                if launch(*arrays):
                    self._explain_failure(number, arrays)
                earlier, now = now, time.perf_counter_ns()
                parts.append((name, now - earlier))
            timing.report(work, start, now, parts)


class CompiledGraph:
    def __init__(
        self,
        graph: Graph,
        stages: list[Stage],
        sizes: tuple[int, int],
        outputs: Sequence[Buffer],
        constants: list[np.ndarray],
        lines: list[str],
    ) -> None:
        self._graph, self._stages, self._lines, self._bytes = graph, stages, lines, sum(sizes)
        self._constants = constants  # The tables hold their addresses, and those of the graph's.
        self._outputs = [program.allocator_for(buffer) for buffer in outputs]
        self._working = [program.byte_allocator(size) for size in sizes]
        self._spare: list[list[np.ndarray]] = []
        # Its writes happen all or not at all. No handler runs inside a single native call.
        self._hold = held if graph.writes and len(stages) > 1 else contextlib.nullcontext()

    def __call__(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        try:
            working = self._spare.pop()
        except IndexError:
            working = [allocate() for allocate in self._working]
        outputs = [allocate() for allocate in self._outputs]
        arrays = (*working, *inputs, *outputs)
        with self._hold:
            for stage in self._stages:
                if timing.sink is None:
                    stage(arrays)
                else:
                    stage.timed(self._graph, arrays)
        if self._bytes <= _KEPT_BYTES:
            self._spare.append(working)
        return outputs

    def describe(self) -> list[str]:
        native = [stage.length for stage in self._stages if isinstance(stage, NativeStage)]
        summary = (
            f"{len(native)} native call{'s' * (len(native) != 1)} of {sum(native)} kernel launches,"
            f" with {self._bytes / 1e6:.2f} MB of working memory:"
        )
        return [*str(self._graph).splitlines(), summary, *(f"  {line}" for line in self._lines)]
