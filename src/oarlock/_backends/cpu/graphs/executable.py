"""A compiled graph: native tables of kernels, with NumPy in between where there is no kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ...._core.graph import Graph
from .. import program
from ..buffers import Buffer
from ..plan import Plan
from ..runtime import threads
from .places import Place

_KEPT_BYTES = 1 << 18  # A small graph keeps its working memory, to save a microsecond a call.

Stage: TypeAlias = Callable[[tuple[np.ndarray, ...]], None]


@dataclass
class HostStage:
    function: Callable[..., Any]
    operands: list[Place]
    results: list[Place]

    def __call__(self, arrays: tuple[np.ndarray, ...]) -> None:
        found = self.function(*(place.array(arrays) for place in self.operands))
        for place, result in zip(self.results, found if type(found) is tuple else [found]):
            np.copyto(place.array(arrays), result)


class NativeStage:
    """`checks` has the first step of each call that can fail, and its reference, which says why."""

    def __init__(self, plan: Plan, checks: list[tuple[int, HostStage]]) -> None:
        self.length = plan.length
        self._launch = threads.launcher(plan.target, program.table_of(plan))
        self._checks = checks

    def __call__(self, arrays: tuple[np.ndarray, ...]) -> None:
        begun = self._launch(*arrays)
        if begun:
            [check for first, check in self._checks if first < begun][-1](arrays)
            raise IndexError("An index is out of range.")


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

    def __call__(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        try:
            working = self._spare.pop()
        except IndexError:
            working = [allocate() for allocate in self._working]
        outputs = [allocate() for allocate in self._outputs]
        arrays = (*working, *inputs, *outputs)
        for stage in self._stages:
            stage(arrays)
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
