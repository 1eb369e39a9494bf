"""The backward pass of eager code, as one compiled graph once the same tape keeps coming.

A tape without hooks or `PyLayer`s holds no user code, and the graph computes the bits that the
walk along it would. So a program cannot tell which of the two ran.
"""

from __future__ import annotations

import collections
import copy
import logging
import math
import operator
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from .._autograd import backward as eagerly
from .._core.claims import Saved
from .._core.node import Leaf, Node
from .._core.pending import Pending
from .._core.signals import holding
from .._core.state import Backend, Executable, exactly, state, using
from .._core.tensor import Storage, Tensor, wrap
from .._core.views import reshape
from .._primitives.differentiation import BackwardPass
from .._primitives.indexing import SelectedRows
from .capturing import Capturing

_SIGHTINGS, _WINDOW = 3, 12  # A tape compiles if it comes so often, and few others do.
_FEWEST_NODES, _MOST_NODES = 4, 20_000
_NODES_PER_WAIT = 32  # A long tape takes seconds to compile, which a short run would not repay.
_MOST_KEPT = 16
_EARNING = 200  # Passes. Each so many pay for one more compilation.
_LONGEST_PAUSE = 64  # Passes for which nobody looks, while tapes never repeat.
_ORDER = operator.attrgetter("order")
_log = logging.getLogger("oarlock.compiler")


class _Tape(NamedTuple):
    """The nodes behind some outputs, in an order that depends only on how they are linked."""

    nodes: list[Node]
    arrays: list[Any]  # The seeds that are given, then what the nodes saved.
    key: Hashable


def _tape_of(outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], host: Any) -> _Tape | None:
    """None if the pass would run Python or raise an error."""
    if any(type(seed) is SelectedRows for seed in seeds):
        return None
    root = Node([x._fresh()._edge for x in outputs], [x._shape for x in outputs])
    nodes, numbers, links = [root], {root: 0}, list[int]()
    arrays = [seed._fresh()._data for seed in seeds if seed is not None]
    rules: list[Hashable] = [(x._spec, seed is None) for x, seed in zip(outputs, seeds)]
    for node in nodes:
        for edge in node.edges:
            if edge is None:
                links.append(0)
                continue
            source, index = edge
            if (number := numbers.get(source)) is None:
                number = numbers[source] = len(nodes)
                nodes.append(source)
                if source.hooks or (rule := source.rule(arrays)) is None:
                    return None
                rules.append(rule)
            links += number, index
    if not _FEWEST_NODES <= len(nodes) <= _MOST_NODES or (layouts := host.layouts(arrays)) is None:
        return None
    turns = sorted(range(len(nodes)), key=list(map(_ORDER, nodes)).__getitem__)
    return _Tape(nodes, arrays, (host.epoch, tuple(links), tuple(turns), layouts, *rules))


class _Compiled(NamedTuple):
    executable: Executable | None  # None if it cannot be compiled.
    arrivals: Sequence[tuple[int, int | None]] = ()  # A leaf, and a sparse gradient's height.
    released: Sequence[int] = ()

    def run(self, tape: _Tape, retain_graph: bool) -> None:
        assert self.executable is not None
        nodes: Any = tape.nodes
        results = map(wrap, self.executable(tape.arrays))
        for number in () if retain_graph else self.released:
            nodes[number].release()
        tape.arrays.clear()
        with exactly(False):
            for number, height in self.arrivals:
                grad = next(results)
                if height is not None:
                    grad = SelectedRows._of(grad, next(results), height)
                eagerly.accumulate(nodes[number], grad)


def _stand_ins(tape: _Tape, capture: Capturing) -> list[Node]:
    """A copy of the tape, in which each saved array is an input of its own."""
    twins = {node: copy.copy(node) for node in tape.nodes}
    for twin in twins.values():
        twin.edges = [edge and (twins[edge[0]], edge[1]) for edge in twin.edges]
        twin.replace_saved(lambda saved: Saved(capture.new_argument(saved.data), Storage()))
    return list(twins.values())


@holding
def _compiled(
    tape: _Tape, outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], host: Backend
) -> _Compiled:
    capture, found = Capturing(host), list[tuple[Node, Tensor]]()
    visited: list[Node] = []

    def arrive(node: Node, grads: dict[int, Tensor]) -> None:
        if type(node) is Leaf:
            found.append((node, grads[0]))
        else:
            visited.append(node)

    try:
        with using(capture, capture), exactly(False):
            seeds = [x if x is None else wrap(capture.new_argument(x._data)) for x in seeds]
            nodes = _stand_ins(tape, capture)
            roots = [wrap(x._data, None, edge) for x, edge in zip(outputs, nodes[0].edges)]
            BackwardPass(roots, seeds).run(arrive, bool, True, set(nodes))
            wholes = [_as_whole(x._data, capture) for x in _parts(found)]
            flat = [capture.view(reshape, x, {"shape": (math.prod(x.shape),)}) for x in wholes]
        graph = capture.close(wholes, flat)
        effects = (c.primitive.fallible and not c.primitive.screen for c in graph.calls)
        if len(capture.arrays) > len(tape.arrays) or capture.feeds or graph.writes or any(effects):
            return _Compiled(None)
        executable = host.compile(graph, tape.arrays, True)
    except Exception:  # If it is a real error, the walk raises it again.
        _log.debug("A backward pass cannot be compiled.", exc_info=True)
        return _Compiled(None)
    finally:
        capture.release()
    numbers = {node: number for number, node in enumerate(nodes)}
    arrivals = [(numbers[leaf], getattr(grad, "_height", None)) for leaf, grad in found]
    return _Compiled(executable, arrivals, [numbers[node] for node in visited])


def _as_whole(array: Any, capture: Capturing) -> Pending:
    """A view becomes a value of its own, which the graph copies out."""
    return capture.define(Pending(array.spec, capture), capture.value_of(array))


def _parts(found: Sequence[tuple[Node, Tensor]]) -> list[Tensor]:
    return [x for _, g in found for x in ((g, g._rows) if type(g) is SelectedRows else (g,))]


class _Tapes:
    """Decides which tapes are worth compiling, and when it is worth looking at all."""

    def __init__(self) -> None:
        self.compiled: dict[Hashable, _Compiled] = {}
        self._latest: collections.deque[int] = collections.deque(maxlen=_WINDOW)
        self._credit = float(_MOST_KEPT)
        self._strangers = self._pause = self._waited = 0

    def is_due(self) -> bool:
        self._credit = min(self._credit + 1 / _EARNING, _MOST_KEPT)
        self._pause -= 1
        return self._pause < 0

    def find(self, tape: _Tape | None) -> _Compiled | None:
        found = tape and self.compiled.get(tape.key)
        if found and found.executable:
            self._strangers = 0
            return found
        self._strangers += 1
        if self._strangers % _WINDOW == 0:
            self._pause = min(2 * self._strangers, _LONGEST_PAUSE)
        return None

    def wants(self, tape: _Tape) -> bool:
        self._latest.append(mark := hash(tape.key))
        if self._credit < 1 or tape.key in self.compiled:
            return False
        latest = list(self._latest)
        if latest.count(mark) < max(_SIGHTINGS, len(set(latest)) - 1):
            return False
        self._strangers, self._waited = 0, self._waited + 1
        return self._waited > len(tape.nodes) // _NODES_PER_WAIT

    def add(self, tape: _Tape, compiled: _Compiled) -> None:
        self._credit, self._waited = self._credit - 1, 0
        self._latest.clear()
        self.compiled[tape.key] = compiled
        for oldest in list(self.compiled)[:-_MOST_KEPT]:
            self.compiled.pop(oldest, None)


_by_host: weakref.WeakKeyDictionary[Backend, _Tapes] = weakref.WeakKeyDictionary()


def backward(outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], retain_graph: bool) -> None:
    """Add the gradients of `outputs` to every leaf that they depend on. A None seed is ones."""
    host = state.backend.compiling_host
    if host is not None and state.watcher is None and state.hook is None:
        tapes = _by_host.get(host) or _by_host.setdefault(host, _Tapes())
        if tapes.is_due():
            tape = _tape_of(outputs, seeds, host)
            found = tapes.find(tape)
            if tape and not found and tapes.wants(tape):
                tapes.add(tape, found := _compiled(tape, outputs, seeds, host))
            if tape and found and found.executable:
                found.run(tape, retain_graph)
                return
            del tape  # The walk frees what was saved as it goes.
    eagerly.backward(outputs, seeds, retain_graph)
