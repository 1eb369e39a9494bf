"""A compiled graph: native tables of kernels, with NumPy in between where there is no kernel.

What the linker makes is a `Blueprint`, a nest of tuples in which sizes may still be open.
"""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...._core.shapes import Spec
from ...._core.signals import held
from ...._ir import reference, timing
from ...._ir.graph import Call, Graph
from .. import program
from ..buffers import Buffer
from ..codegen.targets import Target
from ..runtime.allocator import recipe, return_working, take_working
from ..runtime.extension import extension
from .places import Site


@dataclass
class Origin:
    """What a stage computes: the first launch of each fused kernel, and its calls."""

    graph: Graph
    sections: list[tuple[int, Sequence[Call]]] = field(default_factory=list)

    def work(self, calls: Sequence[Call]) -> timing.Work:
        return timing.work_of_calls(self.graph, calls) if calls else timing.Work("copy")


class HostStage(NamedTuple):
    """The reference of `call`, or else a copy. Without `results` it works in place."""

    call: Call | None
    specs: Spec | list[Spec] | None
    operands: list[Site]
    results: list[Site]
    origin: Origin

    def evaluated(self, operands: list[np.ndarray]) -> tuple[np.ndarray, ...]:
        if self.call is None:
            return tuple(operands)
        found = reference.evaluate(self.call.primitive, operands, self.call.params, self.specs)
        return found if type(found) is tuple else (found,)

    def __call__(self, arrays: tuple[np.ndarray, ...]) -> None:
        operands = [site.array(arrays) for site in self.operands]
        if self.call is not None and not self.results:
            reference.evaluate_in_place(self.call.primitive, operands, self.call.params, self.specs)
            return
        for site, result in zip(self.results, self.evaluated(operands)):
            np.copyto(site.array(arrays), result)

    def timed(self, arrays: tuple[np.ndarray, ...]) -> None:
        start = time.perf_counter_ns()
        self(arrays)
        timing.report(self.origin.work(self.origin.sections[-1][1]), start, time.perf_counter_ns())


class Launches(NamedTuple):
    """`checks` has the first launch of each call that can fail, and its reference, to say why."""

    code: program.Code
    checks: list[tuple[int, HostStage]]
    origin: Origin


class NativeStage:
    def __init__(self, launches: Launches, target: Target) -> None:
        code, self._checks, self._origin = launches
        self.length, self._target, self._table = code.length, target, code.table()
        self._launch = extension(target).launcher(self._table)
        self._apart: list[tuple[timing.Work, list[tuple[int, str, Any]]]] = []

    def __call__(self, arrays: tuple[np.ndarray, ...]) -> None:
        begun = self._launch(*arrays)
        if begun:
            groups = itertools.islice(program.groups_of(self._table), begun)
            self._explain_failure(sum(map(len, groups)), arrays)

    def _explain_failure(self, begun: int, arrays: tuple[np.ndarray, ...]) -> None:
        check = [check for first, check in self._checks if first < begun][-1]
        check.evaluated([site.array(arrays) for site in check.operands])
        raise IndexError("An index is out of range.")

    def timed(self, arrays: tuple[np.ndarray, ...]) -> None:
        """The same launches, one at a time."""
        if not self._apart:
            launches = [
                (number, name, extension(self._target).launcher(table))
                for number, (name, table) in enumerate(program.steps_of(self._table), 1)
            ]
            sections = self._origin.sections
            ends = [*(first for first, _ in sections[1:]), self.length]
            pairs = [(calls, launches[a:b]) for (a, calls), b in zip(sections, ends)]
            self._apart = [(self._origin.work(calls), own) for calls, own in pairs if own]
        for work, own in self._apart:
            start = now = time.perf_counter_ns()
            parts = []
            for number, name, launch in own:
                if launch(*arrays):
                    self._explain_failure(number, arrays)
                earlier, now = now, time.perf_counter_ns()
                parts.append((name, now - earlier))
            timing.report(work, start, now, parts)


@dataclass
class Summary:
    graph: Graph
    target: Target
    lines: list[str] = field(default_factory=list)


class Blueprint(NamedTuple):
    stages: list[HostStage | Launches]
    working_bytes: tuple[int, int]  # Of the kernels' workspace, and of the arena after it.
    outputs: list[Buffer]
    constants: list[np.ndarray]  # The tables hold their addresses, and those of the graph's.
    summary: Summary


class CompiledGraph:
    """If sizes keep changing, outputs are not `pooled`: a block of each size would stay."""

    def __init__(self, blueprint: Blueprint, pooled: bool = True) -> None:
        stages, sizes, outputs, self._constants, self._summary = blueprint
        target, graph = self._summary.target, self._summary.graph
        self._stages = [NativeStage(s, target) if isinstance(s, Launches) else s for s in stages]
        self._arena, self._bytes = sizes[0], sum(sizes)
        recipes = (recipe(*program.layout_of(buffer), pooled) for buffer in outputs)
        self._outputs = list(map(extension(target).allocator, recipes))
        # Its writes happen all or not at all. No handler runs inside a single native call.
        self._hold = held if graph.writes and len(stages) > 1 else contextlib.nullcontext()

    def __call__(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        outputs = [allocate() for allocate in self._outputs]
        working = take_working(self._bytes)
        arrays = (working, working[self._arena :], *inputs, *outputs)
        with self._hold:
            for stage in self._stages:
                if timing.sink is None:
                    stage(arrays)
                else:
                    stage.timed(arrays)
        return_working(working)
        return outputs

    def describe(self) -> list[str]:
        native = [stage.length for stage in self._stages if isinstance(stage, NativeStage)]
        summary = (
            f"{len(native)} native call{'s' * (len(native) != 1)} of {sum(native)} kernel launches,"
            f" with {self._bytes / 1e6:.2f} MB of working memory:"
        )
        lines = (f"  {line}" for line in self._summary.lines)
        return [*str(self._summary.graph).splitlines(), summary, *lines]
