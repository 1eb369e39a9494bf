"""Running code for its shapes and example values only, as a branch that may not be taken is."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .._compiler.trees import mapped
from .._core.hooks import Hook
from .._core.node import Edge, Leaf, next_order
from .._core.pending import Pending
from .._core.primitive import Primitive
from .._core.repeating import owner_of
from .._core.state import Backend, called, state
from .._core.tensor import Tensor, wrap
from .._ir.reference import infer
from .script import Branch, Call, Frame, Loop


class Skipped(BaseException):
    """A call has an effect that a dry run must not have. It counts as having returned None."""


class _Forwarding:
    defers = True  # So nothing is compiled for it.
    compiling_host = None
    recall = staticmethod(called)

    def __init__(self, inner: Backend) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)


class Observing(_Forwarding):
    """A back end that tells `report` of each result whose size depends on the data."""

    def __init__(self, inner: Backend, report: Callable[[], None]) -> None:
        super().__init__(inner)
        self._report = report

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        specs = infer(primitive, arrays, params)
        if any(-1 in spec.shape for spec in (specs if isinstance(specs, list) else [specs])):
            self._report()
        return self.inner.run(primitive, arrays, params)


class DryRun(_Forwarding):
    """A back end that changes only the memory that it made itself."""

    def __init__(self, inner: Backend) -> None:
        super().__init__(inner)
        self._own: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def _adopt(self, array: Any) -> Any:
        if type(array) is not Pending:
            self._own[id(owner_of(array))] = owner_of(array)
        return array

    def literal(self, array: np.ndarray) -> Any:
        return self._adopt(self.inner.literal(array))

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        results = self.inner.run(primitive, arrays, params)
        return tuple(map(self._adopt, results)) if type(results) is tuple else self._adopt(results)

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        targets = [arrays[position] for position in primitive.overwrites]
        has_effect = primitive.fallible and not primitive.screen
        mine = (type(x) is not Pending and id(owner_of(x)) in self._own for x in targets)
        if not has_effect and all(mine):
            self.inner.update(primitive, arrays, params)


class Machine:
    """What the calls and regions of a trace run on while it is made. This one computes them."""

    is_symbolic = False  # Tensors have no values, and sizes and numbers may be expressions.
    hook = Hook()  # For the operators that a call is made of.

    def evaluate(self, call: Call, frame: Frame) -> Any:
        return call.evaluate(frame)

    def run(self, region: Branch | Loop, frame: Frame) -> None:
        region.run(frame)

    def dry_run(self, assumption: Any) -> AbstractContextManager[Any]:
        """Gives the back end for code that has no effect, and that runs only where that holds."""
        return contextlib.nullcontext(DryRun(state.backend))

    def feed(self, example: np.ndarray) -> Any:
        """For a symbolic machine: what stands for an array that Python makes in each call."""

    def refuse(self, reason: str) -> None:
        """The code does something that only Python can repeat."""


class DryRunWatcher:
    """The watcher of a dry run."""

    def __init__(self) -> None:
        self.start = next_order()

    def meet(self, tensor: Tensor) -> None:
        """Nothing is remembered."""

    inspect = overwrite = meet

    def touch(self, leaf: Leaf) -> None:
        raise Skipped

    def differentiate(self, targets: Collection[Edge] | None) -> bool:
        if targets is None:
            raise Skipped
        return True

    def feed(self, supply: Callable[[], np.ndarray], example: np.ndarray) -> Any:
        return state.backend.literal(example)

    def depend(self, condition: Callable[[], object]) -> None:
        """Nothing is replayed."""

    def prepare(self) -> None:
        raise Skipped

    def refuse(self, reason: str) -> None:
        raise Skipped


def _shadow(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return wrap(value._fresh()._data, None, value._edge)


class ShadowFrame(Frame):
    """A frame in which each tensor of `outer` has a handle of its own, which may change."""

    def __init__(self, outer: Frame) -> None:
        self.outer = outer

    def __missing__(self, number: int) -> Any:
        return self.setdefault(number, mapped(_shadow, self.outer[number]))

    def __delitem__(self, number: int) -> None:
        self.pop(number, None)
