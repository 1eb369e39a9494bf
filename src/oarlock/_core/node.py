"""The nodes of the tape."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from .state import state

if TYPE_CHECKING:
    from .claims import Saved
    from .dtypes import DType
    from .shapes import Shape
    from .tensor import Tensor

Edge: TypeAlias = "tuple[Node, int]"  # A node, and which of its outputs.
Hook: TypeAlias = "Callable[[Tensor], Tensor | None]"
Replacement: TypeAlias = "Callable[[Saved], Saved]"

# Counts down. A node is made after its inputs' nodes, so ascending order is a backward order.
next_order = itertools.count(0, -1).__next__


class Node:
    """One step of the backward pass."""

    __slots__ = ("edges", "hooks", "order", "owner", "shapes")

    runs_user_code = False  # Then the user may hold the gradients that go in and come out.

    def __init__(self, edges: Sequence[Edge | None], shapes: Sequence[Shape]) -> None:
        self.edges = edges
        self.shapes = shapes  # Of the inputs. A gradient that was broadcast is summed back to it.
        self.hooks: dict[int, dict[object, Hook]] | None = None  # By output.
        self.order = next_order()
        self.owner = state.layer  # For the profiler.

    @property
    def name(self) -> str:
        return type(self).__name__.lstrip("_")

    def __lt__(self, other: Node) -> bool:
        return self.order < other.order

    def backward(self, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> Sequence[Any]:
        """A gradient or None per edge, from the gradients of the outputs that have one."""
        raise NotImplementedError

    def rule(self, saved: list[Any]) -> Hashable | None:
        """Equal for nodes whose `backward` does the same to the arrays that this adds to `saved`.

        It is None if only Python can run the node.
        """

    def release(self) -> None:
        """Let go of saved tensors."""

    def replace_saved(self, replacement: Replacement) -> None:
        """Save other tensors in their place, without changing what a shallow copy shares."""


class Identity(Node):
    """Gives a value a place of its own on the tape. A subclass depends on nothing but shapes."""

    __slots__ = ()

    def backward(self, grads: dict[int, Tensor], needs: tuple[bool, ...]) -> Sequence[Any]:
        return (grads[0],)

    def rule(self, saved: list[Any]) -> Hashable | None:
        return type(self), *self.shapes


class Leaf(Node):
    """Where a gradient comes to rest."""

    __slots__ = ("cleared", "dtype", "exposed", "grad", "listeners", "lock")

    def __init__(self) -> None:
        super().__init__((), ())
        self.grad: Tensor | None = None
        self.dtype: DType | None = None  # Of `grad`, if that is wider than its tensor's.
        self.lock = threading.Lock()  # Kernels release the GIL while a gradient is added.
        self.cleared = False  # `grad` is None but stands for zeros, which are made on demand.
        self.exposed = False  # The user has the `grad` object, and sees it change.
        # Each is called as soon as `backward` has added to `grad`. It may return a function, which
        # is called when that backward pass has ended, once however often it was returned.
        self.listeners: tuple[Callable[[], Callable[[], None] | None], ...] = ()

    def rule(self, saved: list[Any]) -> Hashable | None:
        return None if self.listeners else Leaf
