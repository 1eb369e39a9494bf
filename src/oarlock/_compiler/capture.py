"""Capturing a function of tensors: all that it reads, changes and returns, without any effect.

The function gets stand-ins for its arguments, and whatever else it touches is put back afterwards.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._core.graph import Graph, Looks
from .._core.node import Edge, Identity, Leaf, next_order
from .._core.pending import Pending, resolved
from .._core.primitives.indexing import SelectedRows
from .._core.shapes import Shape
from .._core.state import state
from .._core.tensor import Storage, Tensor, wrap
from .capturing import Capturing, Refusal
from .templates import Template


class LeafState(NamedTuple):
    grad: Any
    cleared: bool
    exposed: bool
    hooks: Any
    listeners: Any

    @classmethod
    def of(cls, leaf: Leaf) -> LeafState:
        hooks = leaf.hooks and {index: dict(each) for index, each in leaf.hooks.items()}
        return cls(leaf.grad, leaf.cleared, leaf.exposed, hooks, leaf.listeners)


class Made(NamedTuple):
    """A tensor on one of the graph's outputs. `edge` counts the outputs of the template."""

    looks: Looks
    edge: int | None


class Derived(NamedTuple):
    """A view of the tensor at `source`, through which the gradient flows or does not."""

    source: int
    looks: Looks
    is_attached: bool


class Rows(NamedTuple):
    values: int
    rows: int
    height: int


@dataclass
class Recording:
    """What a replay does. It numbers its tensors: the arguments, the gradients that were there,
    `held`, `made`, then `derived`. A leaf is itself, or the position of the argument that has it.

    The graph's inputs are those arguments and gradients, then `feeds`, then `fixed`.
    """

    graph: Graph
    examples: list[np.ndarray]
    feeds: list[Callable[[], np.ndarray]]
    fixed: list[np.ndarray]
    conditions: dict[Callable[[], object], object]
    held: list[Tensor]
    leaves: dict[Leaf | int, LeafState]
    versions: dict[int, int] = field(default_factory=dict)  # How far each written tensor's moves.
    made: list[Made] = field(default_factory=list)
    derived: list[Derived | Rows] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)  # With None for each tensor,
    tensors: dict[int, int] = field(default_factory=dict)  # which is here, by its position.
    gradients: dict[Leaf | int, tuple[int | None, bool, bool]] = field(default_factory=dict)
    template: Template | None = None
    border: list[Edge | int] = field(default_factory=list)
    residuals: list[int] = field(default_factory=list)  # Tensors, or `~position` of an output.


class _Snapshot:
    """A tensor from outside, as it was."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = weakref.ref(tensor)
        self.data, self.storage, self.view = tensor._data, tensor._storage, tensor._view
        self.edge, self.parked = tensor._edge, tensor._parked
        self.history = self.view.family.edge if self.view else self.edge

    def restore(self) -> bool:
        """Put the tensor back, and say whether it had got other memory or another history."""
        tensor = self.tensor()
        if tensor is None:
            return False
        history = tensor._view.family.edge if tensor._view else tensor._edge
        changed = tensor._data is not self.data or (tensor._edge, history) != (
            self.edge,
            self.history,
        )
        tensor._data, tensor._storage, tensor._view = self.data, self.storage, self.view
        tensor._edge, tensor._parked = self.edge, self.parked
        if self.view:
            self.view.family.edge = self.history
        return changed


class _Capture(Capturing):
    def __init__(self, arguments: Sequence[Tensor]) -> None:
        super().__init__(state.backend)
        self.start = 0
        self.snapshots: dict[int, _Snapshot] = {}
        self.counters: dict[Storage, tuple[int, int]] = {}
        self.leaves: dict[Leaf, LeafState] = {}
        self.inputs: dict[Tensor, int] = {}  # Stand-ins, with their values.
        self.positions: dict[Edge, int] = {}  # Of the arguments, by their stand-ins' edges.
        self.stand_ins: list[Tensor] = []
        self.values: list[int] = []
        self.histories: set[Edge] = set()  # Older ones that do not end in a leaf.
        for position, argument in enumerate(arguments):
            edge = argument._edge and _stand_in_edge(argument)
            self._stand_in(argument, edge)
            if edge is not None:
                self.positions[edge] = position
        self.start = next_order()

    def _stand_in(self, tensor: Tensor, edge: Edge | None) -> Tensor:
        if isinstance(tensor, SelectedRows):
            self.refuse("a row-sparse gradient from earlier is used")
        stand_in = wrap(self.new_argument(resolved(tensor._data)), None, edge)
        self.stand_ins.append(stand_in)
        self.values.append(stand_in._data.value)
        self._remember(stand_in)
        return stand_in

    def _remember(self, tensor: Tensor) -> None:
        self.snapshots[id(tensor)] = _Snapshot(tensor)
        self.counters.setdefault(tensor._storage, (tensor._storage.version, tensor._storage.writes))
        edge = tensor._edge
        if (
            edge is not None
            and type(edge[0]) is not Leaf
            and edge[0].order >= self.start
            or (edge is not None and not self.start and type(edge[0]) is not Leaf)
        ):
            self.histories.add(edge)

    def meet(self, tensor: Tensor) -> None:
        data, known = tensor._data, self.snapshots.get(id(tensor))
        if (type(data) is Pending and data.whole.source is self) or (
            known and known.tensor() is tensor
        ):
            return
        view = tensor._view
        if view is not None and view.mirror:
            self.refuse("a reshaped view of a convolution's result is used that is no argument")
        if view is not None and view.seen != tensor._storage.writes:
            view.catch_up(tensor)
        self._remember(tensor)

    def touch(self, leaf: Leaf) -> None:
        if leaf not in self.leaves and leaf.order > self.start:
            self.leaves[leaf] = LeafState.of(leaf)
            if leaf.grad is not None:
                leaf.grad = self._stand_in(leaf.grad._fresh(), leaf.grad._edge)

    def differentiate(self, targets: Collection[Edge] | None) -> None:
        older = [edge for edge in targets or () if edge[0].order > self.start]
        for history in self.histories:
            if targets is None or any(edge != history for edge in older):
                self.refuse("a backward pass goes on into what was computed before")
        for snapshot in self.snapshots.values() if targets is None else ():
            if snapshot.edge and any((snapshot.edge[0].hooks or {}).values()):
                self.refuse("a backward pass calls a hook")

    def roll_back(self) -> None:
        for leaf, before in self.leaves.items():
            leaf.grad, leaf.cleared, leaf.exposed = before[:3]
        for storage, counters in self.counters.items():
            storage.version, storage.writes = counters
        changed = [snapshot.restore() for snapshot in self.snapshots.values()]
        if any(changed):
            reason = "a tensor from outside gets other memory, another history or stop_gradient"
            self.refusal = self.refusal or Refusal(reason)


def _stand_in_edge(argument: Tensor) -> Edge:
    assert argument._edge is not None
    node = argument._edge[0]
    if type(node) is not Leaf:
        return Identity([None], [argument._shape]), 0
    leaf = Leaf()
    leaf.grad, leaf.cleared, leaf.exposed, leaf.hooks, leaf.listeners = LeafState.of(node)
    return leaf, 0


class _Describer:
    """Writes down how to rebuild, from the graph's outputs, what a capture left behind."""

    def __init__(self, capture: _Capture, exact: bool) -> None:
        self.capture, self.exact = capture, exact
        outside = (snapshot.tensor() for snapshot in capture.snapshots.values())
        own = set(map(id, capture.stand_ins))
        self.held = [tensor for tensor in outside if tensor is not None and id(tensor) not in own]
        self.given = [*capture.stand_ins, *self.held]
        self.numbers = {id(tensor): number for number, tensor in enumerate(self.given)}
        self.roots: dict[int, int] = {}  # By the id of a whole, or of an array from outside.
        for number, tensor in enumerate(self.given):
            self.roots.setdefault(id(self._memory(tensor._data)[0]), number)
        self.outputs: dict[Pending, None] = {}
        self.views: list[Pending] = []
        self.edges: dict[Edge, Shape] = {}

    def _memory(self, data: Any) -> tuple[Any, Looks]:
        """The whole of which `data` is a view, and the way there."""
        if type(data) is not Pending or data.whole.source is not self.capture:
            return data, ()
        whole = data.whole
        if self.capture._is_outside(whole):
            for tensor in self.held:
                if tensor._data is whole.array:
                    return whole.array, data.looks
            for tensor in self.held:
                if type(tensor._data) is Pending and tensor._data.whole.array is whole.array:
                    if not tensor._data.looks:
                        return tensor._data, data.looks
        return whole, data.looks
