"""All that one call of a function reads, changes and returns, written down for replays."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._core.node import Edge, Leaf
from .._core.pending import Looks, Pending
from .._core.shapes import Shape
from .._core.state import using
from .._core.tensor import Storage, Tensor, wrap
from .._core.views import reshape
from .._ir.graph import Graph
from .._primitives.indexing import SelectedRows
from .capturing import Refusal
from .sandbox import LeafState, Sandbox
from .templates import Location, Template


class Made(NamedTuple):
    """A tensor on the next of the graph's outputs. `edge` counts the outputs of the template."""

    looks: Looks
    edge: int | None


class Derived(NamedTuple):
    """A view of an earlier tensor, through which the gradient flows or does not.

    With an `edge`, its gradient goes to that output of the template instead, where it meets the
    view's other terms in eager mode's order.
    """

    source: int
    looks: Looks
    is_attached: bool
    edge: int | None


class Rows(NamedTuple):
    values: int
    rows: int
    height: int


@dataclass
class Recording:
    """A replay numbers its tensors: the arguments, the gradients that were there, `held`, `made`,
    then `derived`. The graph's inputs are those arguments and gradients, `feeds`, then `fixed`.

    A leaf or an edge that belongs to an argument is given as that argument's position.
    """

    graph: Graph = field(default_factory=Graph)
    examples: list[np.ndarray] = field(default_factory=list)  # By input.
    feeds: list[Callable[[], np.ndarray]] = field(default_factory=list)
    fixed: list[np.ndarray] = field(default_factory=list)
    conditions: dict[Callable[[], object], object] = field(default_factory=dict)
    leaves: dict[Leaf | int, LeafState] = field(default_factory=dict)  # Before the call.
    gradients: dict[Leaf | int, tuple[int | None, bool, bool]] = field(default_factory=dict)
    written: dict[int, int] = field(default_factory=dict)  # How far each one's version moves.
    held: list[Tensor] = field(default_factory=list)
    made: list[Made] = field(default_factory=list)
    derived: list[Derived | Rows] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)  # With None for each tensor,
    tensors: dict[int, int] = field(default_factory=dict)  # whose number is here, by position.
    template: Template | None = None
    border: list[Edge | int] = field(default_factory=list)
    residuals: list[int] = field(default_factory=list)  # Outputs count on from `held`.


class _Writer:
    def __init__(self, sandbox: Sandbox, recording: Recording, exact: bool) -> None:
        self.sandbox, self.recording, self.exact = sandbox, recording, exact
        given = {id(tensor): tensor for tensor, _ in sandbox.stand_ins}
        outside = (snapshot.tensor() for snapshot in sandbox.snapshots.values())
        given |= {id(tensor): tensor for tensor in outside if tensor is not None}
        self.given = list(given.values())
        self.roots: dict[int, int] = {}  # The first of those on each memory.
        for number, tensor in enumerate(self.given):
            self.roots.setdefault(id(tensor._data), number)
        self.numbers: dict[int, int] = {}  # By the id of a tensor.
        self.outputs: dict[Pending, int] = {}
        self.views: list[Pending] = []
        self.edges: dict[Edge, Shape] = {}
        self.exposed: set[int] = set()  # The given tensors whose memory a result shows.

    def _memory(self, data: Any) -> tuple[Any, Looks]:
        """The whole behind `data`, as tensors from outside know it, and the way from there."""
        if not self.sandbox.is_own(data):
            return data, ()
        whole = data.whole
        return whole.array if self.sandbox.is_outside(whole) else whole, data.looks

    def _root_edge(self, tensor: Tensor) -> Edge | None:
        """The history of the whole from which that of `tensor` follows, or else its own."""
        view = tensor._view
        if tensor._edge is None or view is None or not self._memory(tensor._data)[1]:
            return tensor._edge
        follows = view.family.anchor is None and not tensor._edge[0].hooks
        return (
            view.family.edge if follows and view.family.data is tensor._data.whole else tensor._edge
        )

    def _make(self, whole: Pending, shown: Pending, edge: Edge | None) -> int:
        if edge is not None and type(edge[0]) is Leaf:
            raise Refusal("it returns a new tensor that collects a gradient")
        self.outputs[whole] = len(self.outputs)
        self.views.append(shown)
        self.recording.made.append(Made(shown.looks, edge and self._output_of(edge, shown.shape)))
        return len(self.given) + self.outputs[whole]

    def _output_of(self, edge: Edge, shape: Shape) -> int:
        self.edges.setdefault(edge, shape)
        return list(self.edges).index(edge)

    def _derived(self, tensor: Tensor, root: int) -> Derived:
        edge, looks = tensor._edge, self._memory(tensor._data)[1]
        is_apart = looks and self.exact and self.sandbox.is_new(edge)
        output = self._output_of(edge, tensor._shape) if edge and is_apart else None
        return Derived(root, looks, edge is not None, output)

    def _follows(self, tensor: Tensor, number: int) -> bool:
        root = self.given[number]
        if tensor._edge is None or (tensor._edge == root._edge and tensor._data is root._data):
            return True
        families = [each._view and each._view.family for each in (tensor, root)]
        return families[0] is families[1] is not None and not tensor._edge[0].hooks

    def number(self, tensors: Sequence[Tensor]) -> None:
        sparse = {id(x): x for x in tensors if isinstance(x, SelectedRows)}
        parts = {key: wrap(x._data, x._storage, x._edge) for key, x in sparse.items()}
        dense = [*(parts.get(id(x), x) for x in tensors), *(x._rows for x in sparse.values())]
        sharing: dict[int, dict[int, Tensor]] = {}
        for tensor in dense:
            if tensor._fresh()._view is not None and tensor._view.mirror:  # type: ignore[union-attr]
                raise Refusal("it returns a reshaped result of an earlier convolution")
            sharing.setdefault(id(self._memory(tensor._data)[0]), {})[id(tensor)] = tensor
        views = [
            pair for key, group in sharing.items() for pair in self._place(key, [*group.values()])
        ]
        derived = self.recording.derived
        first = len(self.given) + len(self.outputs)
        for tensor, root in views:
            self.numbers[id(tensor)] = first + len(derived)
            derived.append(self._derived(tensor, root))
        for key, x in sparse.items():
            self.numbers[key] = first + len(derived)
            derived.append(Rows(self.numbers[id(parts[key])], self.numbers[id(x._rows)], x._height))

    def _place(self, memory: int, group: list[Tensor]) -> list[tuple[Tensor, int]]:
        """Give the tensors on one memory a root. Returns those that are views of it."""
        first, root = group[0], self.roots.get(memory)
        if root is not None:
            self.exposed.add(root)
            self.numbers[id(self.given[root])] = root
            if not all(self._follows(tensor, root) for tensor in group):
                raise Refusal("it returns memory from outside with a history of its own")
            return [(tensor, root) for tensor in group if tensor is not self.given[root]]
        whole, looks = self._memory(first._data)
        if not self.sandbox.is_own(whole):
            raise Refusal("it returns memory that NumPy made")
        apart = [x for x in group if x._edge and x._data.looks and self._root_edge(x) is x._edge]
        # A view that is taken afterwards has its gradient added in another order.
        if len(group) == 1 and (apart or self.exact or all(look[0] is reshape for look in looks)):
            self.numbers[id(first)] = self._make(whole, first._data, first._edge)
            return []
        edges = set(map(self._root_edge, group)) - {None}
        if apart or len(edges) > 1:
            raise Refusal("it returns one memory with several histories")
        root = self._make(whole, whole, next(iter(edges), None))
        return [(tensor, root) for tensor in group]

    def saved(self, data: Any, storage: Storage) -> Location:
        whole, looks = self._memory(data)
        number = self.roots.get(id(whole))
        if number is None and not self.sandbox.is_own(whole):
            if any(tensor._storage is storage for tensor in self.given):
                raise Refusal("its gradient needs a view that it did not take itself")
            return Location(np.asarray(whole), looks)
        if number is None and whole.array is not None and whole not in self.outputs:
            return Location(np.asarray(whole.array), looks)
        if number is None:
            number = len(self.given) + self.outputs.setdefault(whole, len(self.outputs))
        residuals = self.recording.residuals
        if number not in residuals:
            residuals.append(number)
        return Location(residuals.index(number), looks)

    def write_down(self, results: list[Any]) -> None:
        sandbox, recording = self.sandbox, self.recording
        returned = {i: x for i, x in enumerate(results) if isinstance(x, Tensor)}
        self.number([*returned.values(), *(x.grad for x in sandbox.leaves if x.grad is not None)])
        recording.results = [None if i in returned else x for i, x in enumerate(results)]
        recording.tensors = {i: self.numbers[id(x)] for i, x in returned.items()}
        for leaf, before in sandbox.leaves.items():
            key = sandbox.positions.get((leaf, 0), leaf)
            recording.leaves[key] = before
            grad = None if leaf.grad is None else self.numbers[id(leaf.grad)]
            after = (grad, leaf.cleared, leaf.exposed)
            if before.grad is not None or after != before[:3]:
                recording.gradients[key] = after
        if self.edges:
            template = Template(list(self.edges.items()), sandbox.start, self.saved, self.exact)
            recording.template = template
            recording.border = [sandbox.positions.get(edge, edge) for edge in template.border]
        self._write_down_graph()

    def _write_down_graph(self) -> None:
        sandbox, recording = self.sandbox, self.recording
        graph = recording.graph = sandbox.close(list(self.outputs), self.views)
        for stand_in, first in sandbox.stand_ins:
            if stand_in._data.value != first:
                graph.writes[first] = stand_in._data.value
        examples = dict(zip(graph.inputs, sandbox.arrays))
        varying = dict.fromkeys([*(value for _, value in sandbox.stand_ins), *sandbox.feeds])
        graph.inputs = list(varying | examples)
        recording.examples = [examples[value] for value in graph.inputs]
        recording.fixed = recording.examples[len(varying) :]
        recording.feeds, recording.conditions = list(sandbox.feeds.values()), sandbox.conditions
        unclaimed = sandbox.overwritten & sandbox.counters.keys()
        for number, tensor in enumerate(self.given):
            storage = tensor._storage
            if storage in unclaimed:
                unclaimed.remove(storage)
                recording.written[number] = storage.version - sandbox.counters[storage][0]
        if unclaimed:
            raise Refusal("it changes memory that NumPy made")


def _write_down(
    function: Callable[[list[Tensor]], list[Any]],
    sandbox: Sandbox,
    recording: Recording,
    exact: bool,
) -> tuple[list[tuple[weakref.ref[Tensor], Any, Storage]], set[int]]:
    """The tensors from outside, and which of them must last. No new tensor outlives this call."""
    with using(sandbox, sandbox):
        results = function([stand_in for stand_in, _ in sandbox.stand_ins])
        for result in results:
            if isinstance(result, Tensor):
                result._fresh()
        writer = _Writer(sandbox, recording, exact)
        writer.write_down(results)
    count = len(sandbox.stand_ins)
    held = [(weakref.ref(x), x._data, x._storage) for x in writer.given[count:]]
    return held, {number - count for number in (*writer.exposed, *recording.written)}


def record(
    function: Callable[[list[Tensor]], list[Any]], arguments: Sequence[Tensor], exact: bool
) -> Recording:
    """Capture `function`, which has no effect on any tensor, or raise a `Refusal`."""
    sandbox, recording = Sandbox(arguments), Recording()
    try:
        held, lasting = _write_down(function, sandbox, recording, exact)
        sandbox.roll_back()
        if sandbox.refusal is not None:
            raise sandbox.refusal
        _check_nothing_escaped(sandbox)
        for position, (reference, data, storage) in enumerate(held):
            tensor = reference()
            if tensor is None and position in lasting:
                raise Refusal("it changes or returns memory that NumPy made")
            recording.held.append(wrap(data, storage) if tensor is None else tensor)
    except BaseException:
        sandbox.roll_back()
        raise
    finally:
        sandbox.release()
    return recording


def _check_nothing_escaped(sandbox: Sandbox) -> None:
    def has_escaped() -> bool:
        return any(whole.array is None for whole in sandbox.living())

    if has_escaped():
        gc.collect()  # Only a cycle of garbage may be holding it.
    if has_escaped():
        raise Refusal("it keeps a new tensor in a Python object, which a replay would not update")
