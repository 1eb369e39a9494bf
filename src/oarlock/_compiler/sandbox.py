"""Capturing a function of tensors without any effect.

The function gets stand-ins for its arguments, and whatever else it touches is put back afterwards.
"""

from __future__ import annotations

import weakref
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from .._core.node import Edge, Identity, Leaf
from .._core.pending import Pending, resolved
from .._core.state import state
from .._core.tensor import Storage, Tensor, wrap
from .._primitives.indexing import SelectedRows
from .capturing import Capturing, Refusal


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


def _history(tensor: Tensor) -> Edge | None:
    return tensor._view.family.edge if tensor._view else tensor._edge


class _Snapshot:
    """A tensor from outside, as it was. It may only be a passing handle, so it is held weakly."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = weakref.ref(tensor)
        self.data, self.storage, self.view = tensor._data, tensor._storage, tensor._view
        self.edge, self.parked, self.history = tensor._edge, tensor._parked, _history(tensor)

    def restore(self) -> bool:
        """Put the tensor back, and say whether it had got other memory or another history."""
        tensor = self.tensor()
        if tensor is None:
            return False
        kept = tensor._data is self.data and _history(tensor) == self.history
        tensor._data, tensor._storage, tensor._view = self.data, self.storage, self.view
        tensor._edge = self.edge
        if tensor._parked is not self.parked:
            tensor._parked = self.parked
        if self.view:
            self.view.family.edge = self.history
        return not kept


def _stand_in_edge(argument: Tensor) -> Edge | None:
    if argument._edge is None:
        return None
    node = argument._edge[0]
    if type(node) is not Leaf:
        return Identity([None], [argument._shape]), 0
    leaf = Leaf()
    leaf.grad, leaf.cleared, leaf.exposed, leaf.hooks, leaf.listeners = LeafState.of(node)
    return leaf, 0


class Sandbox(Capturing):
    def __init__(self, arguments: Sequence[Tensor]) -> None:
        edges = list(map(_stand_in_edge, arguments))  # They count as older than the capture.
        super().__init__(state.backend)
        self.positions = {edge: i for i, edge in enumerate(edges) if edge is not None}
        # Listeners know the real leaf of an argument, and not that of its stand-in.
        self.has_listened_arguments = any(
            type(n) is Leaf and n.listeners for n, _ in self.positions
        )
        self.snapshots: dict[int, _Snapshot] = {}
        self.counters: dict[Storage, tuple[int, int]] = {}
        self.leaves: dict[Leaf, LeafState] = {}
        # For the arguments, then for the gradients that were there. Each has its first value.
        self.stand_ins: list[tuple[Tensor, int]] = []
        self._histories: set[Edge] = set()  # Of tensors from outside that are not leaves.
        for argument, edge in zip(arguments, edges):
            self._stand_in(argument, edge)

    def is_new(self, edge: Edge | None) -> bool:
        return edge is not None and edge[0].order < self.start

    def is_own(self, data: Any) -> bool:
        return type(data) is Pending and data.whole.source is self

    def _stand_in(self, tensor: Tensor, edge: Edge | None) -> Tensor:
        if isinstance(tensor, SelectedRows):
            self.refuse("a row-sparse gradient from earlier is used")
        stand_in = wrap(self.new_argument(resolved(tensor._data)), None, edge)
        self.stand_ins.append((stand_in, stand_in._data.value))
        self._remember(stand_in)
        return stand_in

    def _remember(self, tensor: Tensor) -> None:
        self.snapshots[id(tensor)] = _Snapshot(tensor)
        self.counters.setdefault(tensor._storage, (tensor._storage.version, tensor._storage.writes))
        if tensor._edge and type(tensor._edge[0]) is not Leaf and any(tensor._edge[0].edges):
            self._histories.add(tensor._edge)

    def meet(self, tensor: Tensor) -> None:
        known, view = self.snapshots.get(id(tensor)), tensor._view
        if known is not None and known.tensor() is tensor:
            return
        if self.is_own(tensor._data) or self.is_new(tensor._edge):
            return
        if view is not None and view.mirror:
            self.refuse("a reshaped result of an earlier convolution is used")
        if view is not None and view.seen != tensor._storage.writes:
            view.catch_up(tensor)
        tensor._data = resolved(tensor._data)
        self._remember(tensor)

    def touch(self, leaf: Leaf) -> None:
        if leaf not in self.leaves and not self.is_new((leaf, 0)):
            self.leaves[leaf] = LeafState.of(leaf)
            if leaf.grad is not None:
                leaf.grad = self._stand_in(leaf.grad, None)

    def differentiate(self, targets: Collection[Edge] | None) -> bool:
        older = [edge for edge in targets or () if not self.is_new(edge)]
        arguments = (edge for edge in self.positions if type(edge[0]) is not Leaf)
        for history in (*self._histories, *arguments):
            if targets is None or any(edge != history for edge in older):
                self.refuse("a backward pass goes on into what was computed before")
        for snapshot in self.snapshots.values() if targets is None else ():
            if snapshot.edge and any((snapshot.edge[0].hooks or {}).values()):
                self.refuse("a backward pass calls a hook")
        return False

    def roll_back(self) -> None:
        for leaf, before in self.leaves.items():
            leaf.grad, leaf.cleared, leaf.exposed = before[:3]
        for storage, counters in self.counters.items():
            storage.version, storage.writes = counters
        watched = [snapshot.restore() for snapshot in self.snapshots.values()]
        gradients = sum(before.grad is not None for before in self.leaves.values())
        first = len(self.stand_ins) - gradients
        spared = {id(stand_in) for stand_in, _ in self.stand_ins[first:]}  # `.grad` marks them.
        if any(changed and key not in spared for key, changed in zip(self.snapshots, watched)):
            reason = "it gives a tensor from outside other memory, history or stop_gradient"
            self.refusal = self.refusal or Refusal(reason)
        self.snapshots.clear()
        self.stand_ins.clear()
