"""The walk back along the tape, which also differentiates primitives that others define.

It changes no tensor. `backward` adds what it finds to the leaves.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Container, Sequence
from typing import Any

from .._core.dtypes import DType, widened
from .._core.node import Edge, Identity, Leaf, Node
from .._core.pending import Pending
from .._core.primitive import Application
from .._core.shapes import Shape
from .._core.state import exactly, recording, state
from .._core.tensor import Storage, Tensor, wrap
from .._core.views import detach
from .elementwise import add, astype, like
from .indexing import SelectedRows
from .movement import Patch, broadcast, concat, copy, embed
from .reduction import sum_to

_MOST_NARROW_TERMS = 8  # A value with a few uses is common, and not worth widening.


class _Sum:
    """The gradient of one value while its latest terms are patches, or while it has 16 bits.

    Terms always add up in the order in which they come, so a replay can take over at any point.
    """

    def __init__(self, shape: Shape, dtype: DType, earlier: Tensor | None) -> None:
        self.shape, self.dtype = shape, dtype
        self.earlier = None if earlier is None else dense(earlier)
        self.patches: list[Patch] = []
        self.count = int(earlier is not None)

    def include(self, grad: Tensor | Patch) -> None:
        self.count += 1
        if isinstance(grad, Patch):
            self.patches.append(grad)
        else:
            so_far = self._so_far(self._working_dtype())
            self.earlier, self.patches = add(so_far, astype(dense(grad), so_far.dtype)), []

    def total(self) -> Tensor:
        return astype(self._so_far(self._working_dtype()), self.dtype)

    def _working_dtype(self) -> DType:
        return widened(self.dtype) if self.count > _MOST_NARROW_TERMS else self.dtype

    def _so_far(self, dtype: DType) -> Tensor:
        first = [] if self.earlier is None else [Patch(self.earlier, ())]
        parts, regions = zip(*first, *self.patches)
        parts = tuple(astype(part, dtype) for part in parts)
        return embed(*parts, shape=self.shape, regions=regions) if self.patches else parts[0]


def plus(a: Tensor, b: Tensor) -> Tensor:
    if isinstance(a, SelectedRows) and isinstance(b, SelectedRows):
        rows = concat(a._rows, b._rows.astype(a._rows.dtype), axis=0)
        return SelectedRows._of(concat(a, b, axis=0), rows, a._height)
    return add(dense(a), dense(b))


def dense(grad: Tensor) -> Tensor:
    return grad._dense() if isinstance(grad, SelectedRows) else grad


def _include(slots: dict[int, Any], index: int, grad: Any, shape: Shape) -> None:
    earlier = slots.get(index)
    if type(grad) is Patch:
        dtype = grad.values.dtype
    else:
        if grad._data.shape != shape and type(grad) is not SelectedRows:
            grad = sum_to(grad, shape)
        if earlier is None:
            slots[index] = grad
            return
        dtype = grad.dtype
        if not dtype._narrow or type(grad) is type(earlier) is SelectedRows:
            slots[index] = plus(earlier.total() if type(earlier) is _Sum else earlier, grad)
            return
    if type(earlier) is not _Sum:
        earlier = slots[index] = _Sum(shape, dtype, earlier)
    earlier.include(grad)


def _fitted(node: Node, found: Sequence[Any], needs: tuple[bool, ...]) -> list[Any]:
    """The gradients that are needed, summed over the axes along which inputs were broadcast."""
    fitted = []
    for grad, need, shape in zip(found, needs, node.shapes):
        if need and type(grad) is Tensor:
            grad = grad if grad._data.shape == shape else sum_to(grad, shape)
            if grad._view is not None and not state.recording:  # Nothing will write through it.
                grad = wrap(grad._fresh()._data, grad._storage)
        fitted.append(grad if need else None)
    return fitted


def _input_gradients(node: Node, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> list[Any]:
    return _fitted(node, node.backward(grads, needs), needs)


class BackwardPass:
    """Carries gradients from some outputs towards the leaves, newest node first."""

    runs_leaf_hooks = True  # They belong to accumulation, which `paddle.grad` does not do.

    def __init__(self, outputs: Sequence[Tensor], seeds: Sequence[Tensor | None]) -> None:
        self.pending: dict[Node, dict[int, Any]] = {}
        self.queue: list[tuple[float, Node]] = []
        self._outputs = outputs
        self._unfinished: set[Node] = set()  # Those that may have more than plain tensors pending.
        self._turns: dict[Node, float] = {}  # By leaf, once one with listeners is met.
        self.held: set[Storage] = set()  # Memory that someone else holds: a leaf must copy it.
        for output, seed in zip(outputs, seeds, strict=True):
            edge = output._fresh()._edge
            if edge is not None:
                if seed is None:
                    seed = like(output, 1)
                    seed = broadcast(seed, shape=output._shape) if output.ndim else seed
                self.held.add(seed._storage)
                self.send(edge, seed, output._shape)

    def send(self, edge: Edge, grad: Any, shape: Shape) -> None:
        node, index = edge
        slots = self.pending.get(node)
        if slots is None:
            is_awaited = type(node) is Leaf and node.listeners
            heapq.heappush(self.queue, (self._turn_of(node) if is_awaited else node.order, node))
            slots = self.pending[node] = {}
        if type(grad) is Tensor and grad._data.shape == shape:  # By far the commonest case.
            if (earlier := slots.get(index)) is None:
                slots[index] = grad
                return
            if type(earlier) is Tensor and grad._data.dtype.itemsize > 2:
                slots[index] = state.backend.recall(add, (earlier, grad), None)
                return
        self._unfinished.add(node)
        _include(slots, index, grad, shape)

    def _turn_of(self, leaf: Node) -> float:
        """Right after the last node that feeds it. By its own order, a leaf comes at the end."""
        if not self._turns:
            reached = {x._edge[0] for x in self._outputs if x._edge is not None}
            stack = list(reached)
            while stack:
                node = stack.pop()
                for source, _ in filter(None, node.edges):
                    if type(source) is Leaf:
                        turn = node.order + 0.5
                        self._turns[source] = max(turn, self._turns.get(source, turn))
                    elif source not in reached:
                        reached.add(source)
                        stack.append(source)
        return self._turns.get(leaf, leaf.order)

    def run(
        self,
        arrive: Callable[[Node, dict[int, Tensor]], None],
        follows: Callable[[Edge | None], bool],
        retain_graph: bool,
        stops: Container[Node] = (),
    ) -> None:
        """`arrive` hears of each leaf and of each of `stops`."""
        hook, recall, send = state.hook, state.backend.recall, self.send
        queue, pending = self.queue, self.pending
        while queue:
            node = heapq.heappop(queue)[1]
            grads, edges = pending.pop(node), node.edges
            if node.hooks or node in self._unfinished:
                self._finish(node, grads)
            if not edges or node in stops:
                arrive(node, grads)
            if not edges or True not in (needs := tuple(map(follows, edges))):
                continue
            state.layer = node.owner
            if hook is not None:
                results = _fitted(node, hook.call_backward(node, grads, needs), needs)
            elif type(node) is Application or isinstance(node, Identity):
                results = recall(_input_gradients, (node, grads, needs), None)
            else:
                results = _input_gradients(node, grads, needs)
            if not retain_graph:
                node.release()
            if node.runs_user_code:
                self.held.update(g._storage for g in (*grads.values(), *results) if g is not None)
            for edge, grad, shape in zip(edges, results, node.shapes):
                if grad is not None:
                    send(edge, grad, shape)  # type: ignore[arg-type]
            del grads, results, grad

    def _finish(self, node: Node, grads: dict[int, Any]) -> None:
        """Make tensors of sums and of sparse gradients, and run the hooks."""
        self._unfinished.discard(node)
        for index, grad in grads.items():
            if type(grad) is _Sum:
                grads[index] = grad.total()
            elif type(grad) is SelectedRows and node.edges:
                grads[index] = grad._dense()
        if not node.hooks or not (node.edges or self.runs_leaf_hooks):
            return
        for index, hooks in node.hooks.items():
            for hook in list(hooks.values()) if index in grads else ():
                given = copy(dense(grads[index]))  # Other edges may share it; the hook may write.
                returned = hook(given)
                grads[index] = given if returned is None else returned
                self.held.add(grads[index]._storage)

    def own(self, grad: Tensor) -> Tensor:
        """`grad`, or a copy if changing it in place could be seen elsewhere."""
        if isinstance(grad, SelectedRows):
            values = self.own(wrap(grad._data, grad._storage, grad._edge))
            return SelectedRows._of(values, grad._rows, grad._height)
        flags = grad._data.flags
        is_plain = flags.c_contiguous and flags.writeable and type(grad._data) is not Pending
        if grad._storage in self.held or not is_plain:  # A compiler drops copies that it can.
            return copy(grad)
        self.held.add(grad._storage)
        return wrap(grad._data, grad._storage, grad._edge)


def gradients(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    *,
    create_graph: bool,
    retain_graph: bool,
    blocked: Sequence[Tensor] = (),
) -> list[Tensor | None]:
    """The gradient for each input, or None if it has no effect. Nothing flows into `blocked`."""
    edges = [x._fresh()._edge or x._parked for x in inputs]
    found: dict[Edge | None, Tensor] = {}
    with exactly(create_graph):
        walk = BackwardPass(outputs, seeds)
        walk.runs_leaf_hooks = False
        targets = {edge for edge in edges if edge is not None}
        if state.watcher is not None:
            retain_graph |= state.watcher.differentiate(targets)
        useful = _edges_towards(walk.pending, targets, {x._fresh()._edge for x in blocked})

        def arrive(node: Node, grads: dict[int, Tensor]) -> None:
            for index, grad in grads.items():
                if (node, index) in targets:
                    found[node, index] = grad

        walk.run(arrive, useful.__contains__, retain_graph, {node for node, _ in targets})
        results = [walk.own(found[edge]) if edge in found else None for edge in edges]
    for result in results if not create_graph else ():
        if result is not None:
            result._edge = None
    return results


class _Border(BackwardPass):
    """A pass that keeps, exactly as they were sent, the gradients for some nodes."""

    def __init__(self, nodes: Collection[Node]) -> None:
        super().__init__((), ())
        self.arrivals: dict[Node, list[Any]] = {node: [] for node in nodes}

    def send(self, edge: Edge, grad: Any, shape: Shape) -> None:
        if edge[0] in self.arrivals:
            self.arrivals[edge[0]].append(grad)
        else:
            super().send(edge, grad, shape)


def contributions(
    seeds: Sequence[tuple[Edge, Tensor]], border: Sequence[Node]
) -> list[Tensor | Patch | None]:
    """What a part of the tape sends to each node on its border. A lone term stays as it is."""
    walk = _Border(border)
    for edge, seed in seeds:
        walk.send(edge, seed, seed._shape)
    useful = _edges_towards(walk.pending, {(node, 0) for node in border}, set())
    layer = state.layer
    walk.run(lambda node, grads: None, useful.__contains__, retain_graph=True)
    state.layer = layer
    totals: list[Tensor | Patch | None] = []
    for node, terms in walk.arrivals.items():
        slots: dict[int, Any] = {}
        for term in terms:
            _include(slots, 0, term, node.shapes[0])
        total = slots.get(0)
        if type(total) is _Sum:
            total = terms[0] if len(terms) == 1 else total.total()
        totals.append(total)
    return totals


def _edges_towards(
    roots: Collection[Node], targets: set[Edge], blocked: set[Edge | None]
) -> set[Edge | None]:
    """The edges through which a gradient from `roots` can reach a target."""
    oldest = max((node.order for node, _ in targets), default=0)
    reached, stack = set(roots), list(roots)
    while stack:
        for edge in stack.pop().edges:
            if edge is not None and edge[0].order <= oldest and edge[0] not in reached:
                reached.add(edge[0])
                stack.append(edge[0])
    useful: set[Edge | None] = set()
    leading: set[Node] = set()
    for node in sorted(reached, key=lambda node: -node.order):
        for edge in node.edges:
            if edge is not None and edge not in blocked and (edge in targets or edge[0] in leading):
                useful.add(edge)
                leading.add(node)
    return useful


def pullback(
    function: Callable[..., Any],
    operands: Sequence[Tensor],
    grads: Sequence[Tensor | None],
    needs: Sequence[bool],
) -> list[Tensor | None]:
    """The VJP of `function`, found by running it again. It is recorded if the caller is."""
    create_graph = state.recording
    inputs = []
    for operand, need in zip(operands, needs, strict=True):
        # A stand-in of its own keeps the derivative partial, whatever the operands share.
        edge = operand._fresh()._edge if create_graph else None
        x = detach(operand)
        x._view = None
        if edge is not None:
            x._edge = (Identity([edge], [x._shape]), 0)
        elif need:
            x._edge = (Leaf(), 0)
        inputs.append(x)
    with recording(True):
        results = function(*inputs)
    results = [results] if isinstance(results, Tensor) else results
    pairs = [(result, grad) for result, grad in zip(results, grads) if grad is not None]
    found = iter(
        gradients(
            [result for result, _ in pairs],
            [x for x, need in zip(inputs, needs) if need],
            [grad for _, grad in pairs],
            create_graph=create_graph,
            retain_graph=create_graph,
        )
    )
    return [next(found) if need else None for need in needs]
