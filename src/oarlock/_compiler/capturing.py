"""Recording code that will be replayed without Python, so that nothing may depend on a value."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NoReturn

import numpy as np

from .._autograd.writes import preserve
from .._core.devices import transfer
from .._core.dtypes import BY_NUMPY
from .._core.node import Edge, Leaf, next_order
from .._core.pending import Pending
from .._core.primitive import Primitive
from .._core.shapes import Spec
from .._core.state import Backend
from .._core.tensor import Storage, Tensor
from .._core.views import copy
from .._ir.recorder import Results
from .._primitives.assignment import store
from .backend import SMALL, RecordingBackend
from .journal import user_location

_LARGEST_CONSTANT = 1 << 20  # Elements. A mask of 1,024 by 1,024 is computed once.


class Refusal(RuntimeError):
    """The code cannot be replayed. `reason` says what it does, and where."""

    def __init__(self, reason: str) -> None:
        advice = "A replay runs no Python, so do that before or after the captured code."
        super().__init__(f"This code cannot be captured: {reason}. {advice}")
        self.reason = reason


class ValueRefusal(Refusal):
    """The code needs a value that will exist only at replay."""


class Unprepared(Refusal):
    """The code has yet to make its state. Once it has really run, it can be captured."""


class Capturing(RecordingBackend):
    """Both the back end and the watcher of the code. It runs nothing but what it can fold."""

    def __init__(self, inner: Backend) -> None:
        super().__init__(inner)
        self.start = next_order()
        self.refusal: Refusal | None = None  # Kept, in case the code catches it.
        self.feeds: dict[int, Callable[[], np.ndarray]] = {}  # By value, in the order of use.
        self.conditions: dict[Callable[[], object], object] = {}
        self.overwritten: set[Storage] = set()

    def _raise(self, kind: type[Refusal], reason: str) -> NoReturn:
        self.refusal = self.refusal or kind(f"{reason}, at {user_location()}")
        raise kind(self.refusal.reason)

    def refuse(self, reason: str) -> NoReturn:
        self._raise(Refusal, reason)

    def prepare(self) -> NoReturn:
        self._raise(Unprepared, "it makes state that it needs to have, so run one step beforehand")

    def settle(self, reason: str) -> NoReturn:
        self._raise(ValueRefusal, reason)

    def force(self, whole: Pending) -> Any:
        if whole not in self._literals or whole.array is None:
            self.settle("the value of a tensor is read")
        return whole.array

    def _first_value(self, whole: Pending) -> int:
        return self.graph.constant(self.inner.read(whole.array), whole.spec.dtype)

    def _folds(self, primitive: Primitive, results: Results) -> bool:
        return results.size <= (SMALL if primitive is copy else _LARGEST_CONSTANT)

    def new_argument(self, example: Any) -> Pending:
        """An input that is laid out as `example` is."""
        spec = Spec(example.shape, BY_NUMPY[example.dtype])
        return self._new_whole(spec, self._new_input(spec, example))

    def new_input(self, spec: Spec) -> Pending:
        """An input for a graph that is never compiled for a layout."""
        return self._new_whole(spec, self._new_input(spec, None))

    def feed(self, supply: Callable[[], np.ndarray], example: np.ndarray) -> Pending:
        whole = self.new_argument(self.inner.literal(example))
        self.feeds[self.value_of(whole)] = supply
        return whole

    def depend(self, condition: Callable[[], object]) -> None:
        if condition not in self.conditions:
            self.conditions[condition] = condition()

    def overwrite(self, tensor: Tensor) -> None:
        self.overwritten.add(tensor._storage)

    def meet(self, tensor: Tensor) -> None:
        """Memory is all that a plain capture knows."""

    def inspect(self, tensor: Tensor) -> None:
        """`force` refuses whatever is not a constant."""

    def touch(self, leaf: Leaf) -> None:
        leaf.exposed = leaf.grad is not None  # So it is changed in place, as each replay must.

    def differentiate(self, targets: Collection[Edge] | None) -> bool:
        return False


class FixedGraph:
    """A finished capture whose tensors keep their memory, which each replay fills again."""

    def __init__(self, capture: Capturing) -> None:
        wholes = [w for w in capture.living() if w.array is None and w.value not in capture.feeds]
        devices = [capture.device and capture.device_of(whole) for whole in wholes]
        self.graph = graph = capture.close(wholes)
        self._backend = backend = capture.inner
        self._inputs = capture.arrays
        self._feeds = [(graph.inputs.index(value), fn) for value, fn in capture.feeds.items()]
        self._storages = capture.overwritten
        self.executable = capture.compile(graph, self._inputs, exact=True)
        for whole, device in zip(wholes, devices):
            whole.array = backend.literal(np.zeros(whole.shape, whole.dtype))
            if device is not None:
                whole.array = backend.run(transfer, [whole.array], {"to": device, "back": None})
        self._outputs = [whole.array for whole in wholes]

    def replay(self) -> None:
        for storage in self._storages:
            preserve(storage)
            storage.writes += 1
        for position, supply in self._feeds:
            self._inputs[position] = self._backend.literal(supply())
        for target, result in zip(self._outputs, self.executable(self._inputs)):
            self._backend.update(store, [target, result], {})
