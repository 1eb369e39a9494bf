"""The backward pass that accumulates gradients in the leaves."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .._core.devices import beside
from .._core.dtypes import DType
from .._core.node import Leaf, Node
from .._core.state import exactly, state
from .._core.tensor import Tensor
from .._primitives.assignment import store
from .._primitives.differentiation import BackwardPass, plus
from .._primitives.elementwise import add, astype, like
from .._primitives.indexing import SelectedRows
from .._primitives.movement import filled
from .sparse_rows import tidied
from .writes import update


def in_dtype(grad: Tensor, dtype: DType) -> Tensor:
    """`astype` that leaves a sparse gradient sparse."""
    if isinstance(grad, SelectedRows):
        return SelectedRows._of(astype(grad, dtype), grad._rows, grad._height)
    return astype(grad, dtype)


def accumulate(leaf: Leaf, grad: Tensor) -> None:
    """Add `grad`, which nobody else holds, to the leaf's gradient."""
    if state.watcher is not None:
        state.watcher.touch(leaf)
    if leaf.dtype is not None and grad._data.dtype is not leaf.dtype._numpy:
        grad = in_dtype(grad, leaf.dtype)
    with leaf.lock:
        earlier = leaf.grad
        if earlier is None:
            leaf.grad, leaf.cleared, leaf.exposed = grad, False, False
        elif leaf.exposed and SelectedRows not in (type(earlier), type(grad)):
            update(store, earlier, add(earlier, grad))
        else:
            leaf.grad, leaf.exposed = tidied(plus(earlier, grad)), False


def gradient_of(x: Tensor) -> Tensor | None:
    """The accumulated gradient, for the framework's own use: clearing may forget the object."""
    leaf = x._leaf()
    if leaf is None:
        return None
    if leaf.cleared:
        leaf.grad, leaf.cleared = beside(filled(x._shape, 0, leaf.dtype or x.dtype), x), False
    return leaf.grad


def clear_gradient(x: Tensor, set_to_zero: bool) -> None:
    leaf = x._leaf()
    if leaf is None:
        return
    grad = leaf.grad
    if not set_to_zero or isinstance(grad, SelectedRows):
        leaf.grad, leaf.cleared, leaf.exposed = None, False, False
    elif grad is not None and leaf.exposed:
        update(store, grad, like(grad, 0))
    elif grad is not None:
        leaf.grad, leaf.cleared = None, True


def backward(outputs: Sequence[Tensor], seeds: Sequence[Tensor | None], retain_graph: bool) -> None:
    """Add the gradients of `outputs` to every leaf that they depend on. A None seed is ones."""
    if state.watcher is not None:
        state.watcher.differentiate(None)
    with exactly(False):
        walk = BackwardPass(outputs, seeds)
        finishers: dict[Callable[[], None] | None, None] = {}

        def arrive(node: Node, grads: dict[int, Tensor]) -> None:
            if type(node) is Leaf:
                grad = walk.own(grads[0])
                grad._edge = None
                accumulate(node, grad)
                for listener in node.listeners:
                    finishers[listener()] = None

        walk.run(arrive, bool, retain_graph)
        for finish in filter(None, finishers):
            finish()
