"""Finding the steps around a reduction that need only one row at a time: a norm, or a softmax."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple, TypeGuard

from ...._compiler.fusion import Group
from ...._core.dims import is_open, same_shape
from ...._core.shapes import Shape, collapsed
from ...._ir.graph import Call, Graph
from ..kernels.loops import identity
from ..kernels.reduction import MONOIDS
from ..kernels.rows import Stage
from ..lowering import REALS
from .relays import Relay, Step, calls_of
from .roles import Chain

# Shorter rows leave vectors half empty. Longer ones would drift, as no sum is cut into blocks here.
WIDTHS = range(32, 8193)
_MOST_STEPS = 16  # What they pass on must fit the cache.


class Rows(NamedTuple):
    """Steps on `shape`, or on one number for each of its rows, which lie along `axis`."""

    steps: list[Step]
    shape: Shape
    axis: int
    passed: list[int]  # The values that no other step reads.

    @property
    def calls(self) -> list[Call]:
        return [call for step in self.steps for call in calls_of(step)]

    @property
    def operands(self) -> list[int]:
        return [value for step in self.steps for value in step.operands]

    @property
    def inputs(self) -> list[int]:
        made = {value for step in self.steps for value in results_of(step)}
        return [value for value in dict.fromkeys(self.operands) if value not in made]

    @property
    def outputs(self) -> list[int]:
        return [v for step in self.steps for v in results_of(step) if v not in self.passed]

    def stages(self, graph: Graph) -> list[Stage]:
        return [_stage(graph, step, self.axis) for step in self.steps]


def results_of(step: Step) -> Sequence[int]:
    return step.outputs if isinstance(step, Group) else step.results


def _reduction(graph: Graph, step: Step) -> Call | None:
    if isinstance(step, Group):
        return step.reduction
    has_kernel = step.primitive in MONOIDS and graph.specs[step.results[0]].dtype in REALS
    return step if has_kernel else None


def _shape(graph: Graph, step: Step) -> Shape:
    """Of its loop."""
    return step.shape if isinstance(step, Group) else graph.specs[step.operands[0]].shape


def _stage(graph: Graph, step: Step, axis: int) -> Stage:
    width, reduction = _shape(graph, step)[axis], _reduction(graph, step)
    monoid = MONOIDS[reduction.primitive] if reduction else None
    if not isinstance(step, Group):
        return Stage(identity, 1, width, monoid, step.operands, step.results)
    terms = [*reduction.operands] if reduction else step.outputs
    chain = Chain.of(graph, step.calls, step.loop_inputs, terms)
    return Stage(chain, chain.cost, width, monoid, step.loop_inputs, step.outputs)


def _fits(graph: Graph, step: Step, shape: Shape, axis: int) -> bool:
    if reduction := _reduction(graph, step):
        return reduction.params["axes"] == (axis,) and same_shape(_shape(graph, step), shape)
    if not isinstance(step, Group) or step.product:
        return False
    return same_shape(step.shape, shape) or same_shape(step.shape, collapsed(shape, [axis]))


class _Run:
    """Steps that share rows and values, gathered outwards from a reduction."""

    def __init__(self, graph: Graph, middle: Step, axis: int) -> None:
        self.graph, self.shape, self.axis = graph, _shape(graph, middle), axis
        self.steps = [middle]

    def admits(self, step: Step | Relay) -> TypeGuard[Step]:
        if isinstance(step, Relay) or not _fits(self.graph, step, self.shape, self.axis):
            return False
        if len(self.steps) == _MOST_STEPS:
            return False
        known = {value for each in self.steps for value in (*each.operands, *results_of(each))}
        return bool(known & {*step.operands, *results_of(step)} - self.graph.constants.keys())

    def is_passed_by(self, step: Step | Relay) -> bool:
        """Whether it is a view that can as well be taken first, such as a weight's."""
        made = (value for each in self.steps for value in results_of(each))
        return isinstance(step, Call) and step.is_view and step.operands[0] not in made

    def finished(self, uses: Counter[int]) -> Sequence[Step | Rows]:
        if sum(_shape(self.graph, step)[self.axis] > 1 for step in self.steps) < 2:
            return self.steps
        inside = Counter(value for step in self.steps for value in step.operands)
        passed = [v for step in self.steps for v in results_of(step) if uses[v] == inside[v]]
        return [Rows(self.steps, self.shape, self.axis, passed)]


def _run_from(graph: Graph, step: Step | Relay) -> _Run | None:
    if isinstance(step, Relay) or (reduction := _reduction(graph, step)) is None:
        return None
    widths = [_shape(graph, step)[axis] for axis in reduction.params["axes"]]
    suits = len(widths) == 1 and not is_open(widths) and widths[0] in WIDTHS
    return _Run(graph, step, *reduction.params["axes"]) if suits else None


def with_rows(graph: Graph, steps: Sequence[Step | Relay]) -> list[Step | Relay | Rows]:
    uses = Counter([*graph.kept, *(value for step in steps for value in step.operands)])
    found, coming = list[Step | Relay | Rows](), deque(steps)
    while coming:
        if (run := _run_from(graph, step := coming.popleft())) is None:
            found.append(step)
            continue
        while found and not isinstance(last := found[-1], Rows) and run.admits(last):
            run.steps.insert(0, last)
            found.pop()
        while coming:
            if run.admits(step := coming[0]):
                run.steps.append(step)
            elif run.is_passed_by(step):
                found.append(step)
            else:
                break
            coming.popleft()
        found += run.finished(uses)
    return found
