"""Running a captured call again: one compiled graph, and one node on the tape."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._autograd.writes import preserve
from .._core.claims import Saved
from .._core.devices import manager
from .._core.errors import GraphFreedError
from .._core.guessing import WrongGuess, attempted
from .._core.node import Leaf, Node
from .._core.pending import Pending, resolved, viewed
from .._core.signals import holding
from .._core.state import Executable, recording, state
from .._core.tensor import Storage, Tensor, wrap
from .._core.views import detach
from .._primitives.indexing import SelectedRows
from .._primitives.movement import Patch
from .._primitives.random import generator
from .capturing import Refusal, Unprepared, ValueRefusal
from .deferring import Segments
from .journal import MAX_COMPILED, Budget, Journal
from .recording import Derived, Recording, Rows, record
from .sandbox import LeafState
from .templates import Template, looked

_DATA, _EDGE = operator.attrgetter("_data"), operator.attrgetter("_edge")
_LEAF_STATE = operator.attrgetter(*LeafState._fields)
_PRIVATE = Storage()  # Of residuals that no tensor shows, and so nothing writes.
_CARRIER = np.zeros(())
_VARIANTS = 4  # For one signature: with and without earlier gradients, for example.
_REFUND_AFTER = 500  # Replays. So a long run may capture again for as long as it lasts.


def _layout(tensor: Tensor | None) -> Any:
    if tensor is None or type(tensor) is SelectedRows:
        return type(tensor)
    array = tensor._data = resolved(tensor._fresh()._data)
    return array.shape, array.strides, array.dtype


def _strides(array: Any) -> Any:
    return None if type(array) is Pending else array.strides


class Replay:
    def __init__(self, recorded: Recording, executable: Executable, owner: Replayer) -> None:
        self._recorded, self._executable = recorded, executable
        self.guesses = bool(recorded.graph.tentative)
        held, leaves = recorded.held, recorded.leaves
        self._arrays, self._edges = list(map(_DATA, held)), list(map(_EDGE, held))
        self._storages = [tensor._storage for tensor in held]
        self._views = [x for x in held if x._view and not (x._edge and type(x._edge[0]) is Leaf)]
        self._bare = [k for k, was in leaves.items() if type(k) is Leaf and was.grad is None]
        self._bare_states = [leaves[leaf] for leaf in self._bare]
        self._others = {
            key: was._replace(grad=_layout(was.grad))
            for key, was in leaves.items()
            if type(key) is not Leaf or was.grad is not None
        }
        self._graded = [key for key, was in leaves.items() if was.grad is not None]
        varying = len(recorded.examples) - len(recorded.fixed) - len(recorded.feeds)
        self._written_arguments = [number for number in recorded.written if number < varying]
        self._written = {self._storages[n - varying] for n in recorded.written if n >= varying}
        self._pullback = recorded.template and _Pullback(recorded, varying + len(held), owner)
        recorded.examples, recorded.leaves = [], {}

    def outdated(self, arguments: list[Tensor]) -> str | None:
        """What has changed since the capture, if anything has."""
        recorded = self._recorded
        for view in self._views:
            view._fresh()
        if not all(map(operator.is_, map(_DATA, recorded.held), self._arrays)):
            return "a tensor that it uses has other memory"
        if list(map(_EDGE, recorded.held)) != self._edges:
            return "a tensor that it uses has another history or stop_gradient"
        if list(map(_LEAF_STATE, self._bare)) != self._bare_states:
            return "the gradients from earlier are different"
        for key, before in self._others.items():
            leaf = _leaf(key, arguments)
            if (_layout(leaf.grad), *_LEAF_STATE(leaf)[1:]) != before:
                return "the gradients from earlier are different"
        for condition, expected in recorded.conditions.items():
            if condition() != expected:
                return "a setting or the state of an optimizer has changed"
        return None

    def _is_entangled(self, given: list[Tensor]) -> bool:
        """Whether something is written that the graph also knows under another name."""
        storages = [tensor._storage for tensor in given]
        if not self._written.isdisjoint(storages):
            return True
        for number in self._written_arguments:
            tensor, flags = given[number], given[number]._data.flags
            plain = (
                flags.c_contiguous
                and flags.writeable
                and not (tensor._view and tensor._view.mirror)
            )
            if not plain or [*storages, *self._storages].count(tensor._storage) > 1:
                return True
        if self._others:
            keys = [*self._bare, *self._others]
            return len({_leaf(key, given) for key in keys}) < len(keys)
        return False

    def __call__(self, arguments: list[Tensor]) -> list[Any] | None:
        """The results, or None if these arguments are entangled."""
        recorded = self._recorded
        tensors: list[Any] = arguments + [_leaf(key, arguments).grad for key in self._graded]
        if (recorded.written or self._others) and self._is_entangled(tensors):
            return None
        arrays = list(map(_DATA, tensors))
        tensors += recorded.held
        for number, moves in recorded.written.items():
            storage = tensors[number]._storage
            storage.version += moves
            preserve(storage)
            storage.writes += 1
        feeds = [state.backend.literal(feed()) for feed in recorded.feeds]
        outputs = self._executable([*arrays, *feeds, *recorded.fixed])
        first = len(tensors)
        for (looks, _), array in zip(recorded.made, outputs):
            tensors.append(wrap(viewed(array, looks) if looks else array))
        node: Any = None
        if self._pullback:
            node = self._pullback.node(tensors, [*arrays, *self._arrays, *outputs])
            for (_, index), tensor in zip(recorded.made, tensors[first:]):
                tensor._edge = None if index is None else (node, index)
        for recipe in recorded.derived:
            tensors.append(_derive(recipe, tensors, node))
        for key, (grad, cleared, exposed) in recorded.gradients.items():
            leaf = _leaf(key, arguments)
            leaf.grad = None if grad is None else tensors[grad]
            leaf.cleared, leaf.exposed = cleared, exposed
        results = recorded.results.copy()
        for position, number in recorded.tensors.items():
            results[position] = tensors[number]
        return results


def _leaf(key: Leaf | int, arguments: list[Tensor]) -> Leaf:
    return arguments[key]._edge[0] if type(key) is int else key  # type: ignore[index, return-value]


def _derive(recipe: Derived | Rows, tensors: list[Tensor], node: Node) -> Tensor:
    if isinstance(recipe, Rows):
        return SelectedRows._of(tensors[recipe.values], tensors[recipe.rows], recipe.height)
    source = tensors[recipe.source]
    with recording(True):
        view = looked(source if recipe.is_attached else detach(source), recipe.looks)
    if recipe.edge is not None:
        view._edge = (node, recipe.edge)
    return view


class _Pullback:
    """The backward pass of a replay. It is captured and replayed in turn, to any order."""

    def __init__(self, recorded: Recording, given: int, owner: Replayer) -> None:
        assert recorded.template is not None
        self.template: Template = recorded.template
        self._border, self._residuals = recorded.border, recorded.residuals
        self._has_arguments = any(type(edge) is int for edge in self._border)
        shown = given + len(recorded.made)
        self._shown = [(i, number) for i, number in enumerate(self._residuals) if number < shown]
        self.replayer = Replayer(self.run, f"backward of {owner.title}", owner.journal, owner.exact)
        self.replayer.warm_up, self.replayer.trusted = 0, len(self._residuals)

    def node(self, tensors: list[Tensor], arrays: list[np.ndarray]) -> _ReplayNode:
        edges: Any = self._border
        if self._has_arguments:
            edges = [tensors[edge]._edge if type(edge) is int else edge for edge in edges]
        node = _ReplayNode(edges, self.template.shapes)
        node.pullback = self
        node.residuals = [arrays[number] for number in self._residuals]
        node.shown = {i: Saved(arrays[n], tensors[n]._storage) for i, n in self._shown}
        return node

    def run(self, static: Any, tensors: list[Tensor]) -> list[Any]:
        """From residuals, gradients and perhaps edges: gradients, then their regions."""
        indices, needs, changed = static
        count = len(self._residuals)
        grads = dict(zip(indices, tensors[count:]))
        edges = [x._edge for x in tensors[count + len(grads) :]] or [None] * len(needs)
        found = self.template.pull_back(tensors[:count], changed, grads, edges, needs)
        regions = {i: grad.region for i, grad in enumerate(found) if type(grad) is Patch}
        return [*(grad.values if type(grad) is Patch else grad for grad in found), regions]


class _ReplayNode(Node):
    __slots__ = ("pullback", "residuals", "shown")

    pullback: _Pullback
    residuals: list[Any] | None
    shown: dict[int, Saved]  # The residuals that tensors show, and that may therefore change.

    def release(self) -> None:
        if self.residuals:
            self.residuals, self.shown = None, {}

    def backward(self, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> Sequence[Any]:
        if self.residuals is None:
            raise GraphFreedError(
                "backward: an earlier backward pass freed the tensors that compiled code saved. "
                "Pass retain_graph=True to that pass, or run the forward pass again."
            )
        tensors = [wrap(array, _PRIVATE) for array in self.residuals]
        changed: tuple[int, ...] = ()
        is_as_recorded = True
        for position, saved in self.shown.items():
            if saved.data is not (array := self.residuals[position]):  # It has moved to a copy.
                is_as_recorded &= _strides(saved.data) == _strides(array)
            tensors[position]._data, tensors[position]._storage = saved.data, saved.storage
            if saved.storage.version != saved.version:
                changed += (position,)
        tensors += grads.values()
        if state.recording:
            if self.pullback.template.runs_user_code:
                raise NotImplementedError(
                    "grad: create_graph=True does not work through a PyLayer in a CUDAGraphedLayer."
                )
            tensors += [wrap(_CARRIER, _PRIVATE, edge) for edge in self.edges]
        run = self.pullback.replayer if is_as_recorded and not changed else self.pullback.run
        *found, regions = run((tuple(grads), needs, changed), tensors)
        for position, region in regions.items():
            found[position] = Patch(found[position], region)
        return found


class Replayer:
    """Calls `function(static, tensors)`, which returns a list, by replay wherever that is right.

    A signature runs eagerly `warm_up` times first, which makes whatever state the function keeps.
    Code that cannot be replayed is handed to `fallback`.
    """

    warm_up = 1
    trusted = 0  # How many of the first tensors always have the same layout, and no gradient.

    def __init__(
        self,
        function: Callable[[Any, list[Tensor]], list[Any]],
        title: str,
        journal: Journal,
        exact: bool = False,
        budget: Budget | None = None,
    ) -> None:
        self.function, self.title, self.journal, self.exact = function, title, journal, exact
        self.budget = budget or Budget()
        self._variants: dict[Hashable, list[Replay]] = {}
        self._refusals: dict[Hashable, list[str]] = {}
        self._replays = 0

    @functools.cached_property
    def _segments(self) -> Segments:
        return Segments(self.journal)

    def fallback(self, static: Hashable, tensors: list[Tensor], reason: str) -> list[Any]:
        self.journal.note("fallback", f"Python runs {self.title} each time, as {reason}")
        if self.exact:
            return self.function(static, tensors)
        return self._segments.run(self.function, static, tensors)

    def record(self, static: Hashable, tensors: list[Tensor]) -> Recording:
        recorded = record(functools.partial(self.function, static), tensors, self.exact)
        template = recorded.template
        if template and not self.exact and (template.runs_user_code or template.has_hooks):
            raise Refusal("its backward pass calls a hook or a PyLayer")
        return recorded

    def _key(self, static: Hashable, tensors: list[Tensor]) -> Hashable:
        backend = state.backend
        key: list[Any] = [static, state.recording, state.autocast, backend, backend.epoch]
        for tensor in tensors[self.trusted :]:
            if tensor._view is not None:
                tensor._fresh()
            array, edge = tensor._data, tensor._edge
            if type(array) is Pending:
                array = tensor._data = array.resolved()
            key += array.shape, array.strides, array.dtype, type(tensor) is SelectedRows
            key.append(edge and type(edge[0]) is Leaf)
        return tuple(key)

    def __call__(self, static: Hashable, tensors: list[Tensor]) -> list[Any]:
        if state.backend.defers or state.watcher is not None:  # It becomes part of another graph.
            return self.function(static, tensors)
        if state.packer is not None:  # The hooks must see each tensor that is saved.
            return self.function(static, tensors)
        key, reason = self._key(static, tensors), None
        for replay in self._variants.get(key, ()):
            reason = replay.outdated(tensors)
            if reason is None:
                self._replays += 1
                return self._replayed(replay, static, tensors)
        refusals = self._refusals.get(key, [])
        if len(refusals) < 2:  # The first may have come from state that was still being made.
            sightings = self.budget.sight((id(self), key))
            if sightings <= self.warm_up or not self._can_afford(sightings):
                return self.function(static, tensors)
            known = len(refusals)
            captured = self._capture(key, static, tensors, reason)
            if captured is not None:
                return self._replayed(captured, static, tensors)
            if len(refusals := self._refusals.get(key, [])) == known:
                return self.function(static, tensors)
        return self.fallback(static, tensors, refusals[-1])

    def run_eagerly(self, static: Hashable, tensors: list[Tensor]) -> list[Any]:
        """A call that counts towards `warm_up`."""
        if not state.backend.defers and state.watcher is None:
            self.budget.sight((id(self), self._key(static, tensors)))
        return self.function(static, tensors)

    def prepare(self, static: Hashable, tensors: list[Tensor]) -> None:
        """Compile now for a call like this one, which has just run."""
        if not state.backend.defers and state.watcher is None:
            key = self._key(static, tensors)
            if self._can_afford(self.budget.sight((id(self), key))):
                self._capture(key, static, tensors, None)

    def _can_afford(self, sightings: int) -> bool:
        refund, self._replays = divmod(self._replays, _REFUND_AFTER)
        self.budget.spent = max(self.budget.spent - refund, 0)
        if not self.budget.allows(sightings):
            self.journal.note("fallback", "the arguments keep changing, so rare ones run eagerly")
        return self.budget.allows(sightings)

    def _replayed(self, replay: Replay, static: Hashable, tensors: list[Tensor]) -> list[Any]:
        results = self._attempted(replay, static, tensors) if replay.guesses else replay(tensors)
        if results is None:
            return self.fallback(static, tensors, "memory that it changes is shared or strided")
        return results

    def _attempted(self, replay: Replay, static: Hashable, tensors: list[Tensor]) -> Any:
        draws = generator.draws

        def retry(error: WrongGuess) -> list[Any]:
            self.journal.note("repetition", f"of {self.title} on the eager kernels, as {error}")
            generator.draws = draws
            return self.function(static, tensors)

        return attempted(lambda: replay(tensors), retry)

    def refused(self, error: Exception) -> None:
        """Hears why a capture failed. If it returns, the call goes to `fallback`."""

    @holding
    def _capture(
        self, key: Hashable, static: Hashable, tensors: list[Tensor], reason: str | None
    ) -> Replay | None:
        manager().synchronize()  # An error of earlier work must not pass for a refusal.
        try:
            recorded = self.record(static, tensors)
        except Unprepared:
            return None
        except Exception as error:  # Any but a refusal comes again as the code really runs.
            self.refused(error)
            if len(self._refusals) > 8 * MAX_COMPILED:
                self._refusals.clear()
            again = 2 if isinstance(error, ValueRefusal) else 1
            self._refusals.setdefault(key, []).extend(
                [getattr(error, "reason", str(error))] * again
            )
            return None
        if self._variants:
            shapes = ", ".join(f"{x.dtype._label}{list(x._shape)}" for x in tensors[self.trusted :])
            reason = reason or f"it is called with new arguments or in a new mode: {shapes[:200]}"
            self.journal.note("recompilation", f"of {self.title}, as {reason}")
        executable = state.backend.compile(recorded.graph, recorded.examples, self.exact)
        self.budget.spent += 1
        self.journal.add(self.title, executable)
        replay = Replay(recorded, executable, self)
        self._variants[key] = [replay, *self._variants.pop(key, ())][:_VARIANTS]
        if len(self._variants) > MAX_COMPILED:
            self._variants.pop(next(iter(self._variants)), None)
        return replay
