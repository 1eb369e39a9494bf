"""The back end that writes primitives into a graph instead of running them."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.devices import Device, transfer
from .._core.dtypes import BY_NUMPY
from .._core.pending import Looks, Pending
from .._core.primitive import Primitive
from .._core.repeating import owner_of
from .._core.shapes import Spec
from .._core.state import Backend, Executable, Host, called
from .._core.views import ViewPrimitive
from .._ir.graph import Graph, Output
from .._ir.recorder import Recorder, Results

SMALL = 1 << 12  # Elements. Worth computing at once, as shapes and positions are.


class RecordingBackend(Recorder[Pending]):
    """Stands in for `inner`, on whose arrays the graph will run.

    A whole `Pending` is one of three things. *Outside* memory was there before, and is an input.
    A *literal* has an `array` with its present values, and calls on literals alone are folded into
    another. Any other is computed by the graph.
    """

    defers = True
    epoch = 0
    compiling_host = None
    recall = staticmethod(called)

    def __init__(self, inner: Backend) -> None:
        self.inner = inner
        super().__init__()

    def _begin(self) -> None:
        super()._begin()
        self._outside: dict[int, tuple[Pending, int]] = {}  # By the array's id, with its input.
        self._owners: dict[int, list[Pending]] = {}
        self._written: set[int] = set()  # Owners.
        self._literals: weakref.WeakSet[Pending] = weakref.WeakSet()
        self._reshaped: list[weakref.ref[Pending]] = []

    def settle(self, reason: str) -> None:
        """End the graph, after which all that it recorded has values. A new one begins."""
        raise NotImplementedError

    @property
    def device(self) -> Device | None:
        return self.inner.device

    def device_of(self, array: Any) -> Device | None:
        """A result is where the latest transfer or the first placed input behind it is."""
        if type(array) is not Pending:
            return self.inner.device_of(array)
        whole = array.whole
        if whole.source is not self or whole.array is not None:
            return self.inner.device_of(whole.resolved() if whole.array is None else whole.array)
        behind = {whole.value}
        for call in reversed(self.graph.calls):
            if not behind.isdisjoint(call.results):
                if call.primitive is transfer:
                    return call.params["to"]
                behind.update(call.operands)
        inputs = [array for value, array in zip(self.graph.inputs, self.arrays) if value in behind]
        inputs.sort(key=lambda array: not array.shape)  # A 0-d tensor on the host mixes with any.
        return next(filter(None, map(self.inner.device_of, inputs)), None)

    def on_host(self, threads: int = 0) -> Host:
        return self.inner.on_host(threads)

    def compile(self, graph: Graph, inputs: Sequence[Any], exact: bool) -> Executable:
        return self.inner.compile(graph, inputs, exact)

    def _new_whole(self, spec: Spec, value: int | None) -> Pending:
        return self.define(Pending(spec, self), value)

    def literal(self, array: np.ndarray) -> Pending:
        return self._known(self.inner.literal(array))

    def _known(self, array: Any) -> Pending:
        whole = self._new_whole(Spec(array.shape, BY_NUMPY[array.dtype]), None)
        whole.array = array
        self._literals.add(whole)
        return whole

    def _first_value(self, whole: Pending) -> int:
        return self._new_input(whole.spec, whole.array)

    def _enter(self, array: Any) -> Pending:
        """`array` as memory of this graph."""
        if type(array) is not Pending:
            known = self._outside.get(id(array))
            return known[0] if known else self._admit(array)
        whole = array.base or array
        if whole.source is self:
            return array
        base = self._enter(whole.resolved())
        return Pending(array.spec, None, base, array.looks) if array.looks else base

    def _admit(self, array: Any) -> Pending:
        owner = id(owner_of(array))
        if owner in self._written:
            self.settle("memory is read through one tensor after a write through another")
        whole = Pending(Spec(array.shape, BY_NUMPY[array.dtype]), self)
        whole.array, whole.value = array, self._new_input(whole.spec, array)
        self._outside[id(array)] = whole, whole.value
        self._owners.setdefault(owner, []).append(whole)
        return whole

    def _enter_all(self, arrays: list[Any]) -> list[Pending]:
        graph = self.graph
        entered = [self._enter(array) for array in arrays]
        return entered if self.graph is graph else self._enter_all(arrays)

    def _folded(
        self, primitive: Primitive, operands: list[Pending], params: Any, results: Results
    ) -> Any:
        """The results of a call on literals, if it is worth computing now."""
        if not self._folds(primitive, results):
            return None
        found = self.inner.run(primitive, [each.resolved() for each in operands], params)
        return tuple(map(self._known, found)) if results.is_tuple else self._known(found)

    def _folds(self, primitive: Primitive, results: Results) -> bool:
        return results.size <= SMALL and results.specs[0].dtype._kind != "float"

    def _depends_on_data(self, results: Results) -> bool:
        return results.size < 0

    def _must_run_now(self, primitive: Primitive, arrays: list[Any], params: Any) -> str | None:
        """Why this call cannot wait in the graph."""
        return None

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        settings = tuple(params.items())
        operands = self._enter_all(arrays)
        results = self._results(primitive, settings, *[operand.spec for operand in operands])
        has_effect = primitive.fallible and not primitive.screen
        has_effect |= primitive is transfer and params["to"] != self.device  # Constants are loose.
        literals = self._literals
        is_constant = all((each.base or each) in literals for each in operands)
        if is_constant and not has_effect:
            folded = self._folded(primitive, operands, params, results)
            if folded is not None:
                return folded
        graph = self.graph
        reason = self._must_run_now(primitive, operands, params)
        if self._depends_on_data(results):
            reason = f"the size of the result of {primitive.name} depends on the data"
        if reason is not None:
            self.settle(reason)
            return self.inner.run(primitive, arrays, params)
        if self.graph is not graph:
            operands, graph = self._enter_all(arrays), self.graph
        values = self.append(primitive, settings, (*map(self.value_of, operands),), results.specs)
        wholes = tuple([self._new_whole(graph.specs[value], value) for value in values])
        return wholes if results.is_tuple else wholes[0]

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        settings = tuple(params.items())
        operands = self._enter_all(arrays)
        specs = self._results(primitive, settings, *[operand.spec for operand in operands]).specs
        reason = self._must_run_now(primitive, operands, params)
        operands = self._enter_all(arrays)
        targets = [operands[position] for position in primitive.overwrites]
        owners = [id(owner_of(t.whole.array)) for t in targets if self.is_outside(t.whole)]
        if any(len(self._owners[owner]) > 1 for owner in owners):
            reason = "memory is written that several tensors show"
        if reason is not None:
            self.settle(reason)
            self.inner.update(primitive, arrays, params)
            return
        self._written.update(owners)
        values = self.append(primitive, settings, (*map(self.value_of, operands),), specs)
        for target, value in zip(targets, values):
            self.write(target, value)
            if (whole := target.whole) in self._literals:
                self._literals.remove(whole)
                whole.array = None

    def is_outside(self, whole: Pending) -> bool:
        return whole.array is not None and whole not in self._literals

    def view(self, primitive: ViewPrimitive, array: Any, params: dict[str, Any]) -> Pending:
        source, settings = self._enter(array), tuple(params.items())
        (spec,) = self._results(primitive, settings, source.spec).specs
        result = Pending(spec, None, source.whole, (*source.looks, (primitive, settings)))
        if any(look[0].shows for look in result.looks):
            self._reshaped.append(weakref.ref(result))
        return result

    def read(self, array: Any) -> np.ndarray:
        return self.inner.read(self._enter(array).resolved())

    def force(self, whole: Pending) -> Any:
        if whole.array is None or (
            self.is_outside(whole) and self._outside[id(whole.array)][1] != whole.value
        ):
            self.settle("the value of a tensor is read")
        return whole.array

    def close(self, wholes: Sequence[Pending], views: Sequence[Pending] | None = None) -> Graph:
        """The graph, with `wholes` as outputs that can show `views`: by default, all that live."""
        if views is None:
            views = [view for reference in self._reshaped if (view := reference()) is not None]
        wanted: dict[Pending, dict[Looks, None]] = {}
        for view in views:
            wanted.setdefault(view.whole, {})[view.looks] = None
        graph = self.graph
        graph.outputs = [Output(self.value_of(w), tuple(wanted.get(w, ()))) for w in wholes]
        for whole, first in self._outside.values():
            if whole.value != first:
                graph.writes[first] = self.value_of(whole)
        return graph

    def release(self) -> None:
        """Cut all memory loose from the graph, and begin a new one."""
        for whole in (*self.living(), *(whole for whole, _ in self._outside.values())):
            whole.source = None
        self._begin()
