"""One traced call, from its arguments to what it leaves behind in Python."""

from __future__ import annotations

import collections
import contextlib
import gc
import itertools
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from .._compiler.trees import copied, leaves_of, mapped, opened, split
from .._core.dims import is_open
from .._core.pending import Pending
from .._core.signals import held, holding
from .._core.state import hooked, recording, state, using
from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from ..nn._parameter import Parameter
from . import runtime
from .dry_runs import Machine, Observing
from .guards import layers_in
from .interception import TracingHook
from .script import UNBOUND, filled
from .slots import Attribute, Contents, Element, Item, Keys, Slot, Snapshot
from .symbols import Number, Unusable, Variation
from .tracer import Tracer, Traits
from .traces import Store, Trace, specs_of


def _references(slot: Slot) -> int:
    return sys.getrefcount(slot.holder)


def _outliving(slots: Sequence[Slot]) -> list[Slot]:
    """The slots of objects that anything else still holds. The rest were the function's own."""
    own, alone = collections.Counter(id(slot.holder) for slot in slots), _references(Slot([], 0))
    return [slot for slot in slots if _references(slot) >= alone + own[id(slot.holder)]]


def _place(slot: Slot) -> Hashable:
    """The same for an attribute and for its item in the object's `__dict__`."""
    is_attribute = type(slot) is Attribute and type(getattr(slot.holder, "__dict__", 0)) is dict
    return id(vars(slot.holder) if is_attribute else slot.holder), slot.key


class _Session:
    def __init__(self, machine: Machine) -> None:
        self.tracer = Tracer(machine)
        self.inputs: list[int] = []
        self.stores: list[Store] = []
        self.reads: list[tuple[Slot, Any]] = []
        self._copies: dict[int, tuple[Any, Any]] = {}  # Of the arguments' containers, by id.

    def enter(self, value: Any, open_axes: Iterator[frozenset[int]]) -> Any:
        """An argument, with proxies for its tensors."""
        tracer = self.tracer
        if isinstance(value, Tensor) and not isinstance(value, Parameter):
            axes = next(open_axes)
            variation = Variation.SIZES if axes or is_open(value._shape) else Variation.NONE
            symbol = tracer.new_symbol(variation, open_axes=axes)
            tracer.open_sizes.update(value._shape[axis] for axis in axes)
            tracer.arguments.add(symbol.register)
            self.inputs.append(symbol.register)
            return tracer.stand_for(symbol, value._fresh())
        parts = opened(value)
        if parts is None:
            return value
        items = [self.enter(item, open_axes) for item in parts[1]]
        copy = value if all(a is b for a, b in zip(items, parts[1])) else parts[0].build(items)
        self._copies[id(copy)] = copy, value
        return copy

    def returned(self, value: Any) -> Any:
        """As in Paddle, a number that differs from call to call leaves the function as a tensor."""
        if type(value) is not Number or not value.symbol.is_open:
            return value
        is_free = value.symbol.variation is Variation.DATA
        return self.tracer.call(
            to_tensor, [value], kind=Traits.ON_HOST if is_free else Traits.PLAIN
        )

    def real(self, value: Any) -> tuple[Any, Any]:
        """What `value` stands for in this call, and its pattern."""
        pattern = self.tracer.pattern(value, opens_objects=True)
        return filled(pattern, self.tracer.scope.frame), pattern

    def call(self, function: Any, arguments: Any, open_axes: Iterator[Any], backend: Any) -> Any:
        """Returns the real result, which the script then yields."""
        tracer, outer = self.tracer, state.backend
        args, kwargs = self.enter(arguments, open_axes)
        for layer in layers_in(getattr(function, "__self__", None), arguments):
            tracer.uses_layer(layer)
        with (
            hooked(TracingHook(runtime.callee, tracer.machine.hook)),
            using(backend, tracer),
            recording(tracer.mode),
            contextlib.nullcontext() if tracer.machine.is_symbolic else held.lifted(outer),
        ):
            result = mapped(self.returned, runtime.callee(function)(*args, **kwargs))
        result, pattern = self.real(result)
        tracer.scope.body.yields.append(pattern)
        return result

    def keeps_tensors(self) -> bool:
        """Whether it has read a tensor from a place in which it leaves another."""
        return any(
            id(x) in self.tracer.constants and self._is_traced(slot.get())
            for slot, before in self.tracer.scope.assigned.items()
            for x in leaves_of(before)
            if type(slot) is not Contents
        )

    def _is_traced(self, value: Any) -> bool:
        tracer = self.tracer
        return any(
            type(x) is Unusable
            or tracer.symbol_of(x)
            or (tracer.machine.is_symbolic and type(getattr(x, "_data", None)) is Pending)
            for x in leaves_of(value)
        )

    def undo(self) -> None:
        for slot, before in self.tracer.scope.assigned.items():
            if self._is_traced(slot.get()):
                slot.set(before)

    def settle(self) -> None:
        """Put real values wherever the trace left symbols, and note which of those places last."""
        tracer, assigned = self.tracer, self.tracer.scope.assigned
        if any(type(slot) is not Contents for slot in assigned):
            gc.collect()
        lasting = _outliving([*assigned, *(each for each in tracer.reads if each not in assigned)])
        self._keep_reads(lasting)
        # One slot's list may be another slot, so all are read before any is set.
        for slot, value in [(each, copied(each.get())) for each in lasting if each in assigned]:
            before = assigned[slot]
            if any(type(leaf) is Unusable for leaf in leaves_of(value)):
                tracer.abandon(f"each branch leaves another kind of value in `{slot.name}`")
                slot.set(before)
                continue
            holds_tensors = any(isinstance(leaf, Tensor) for leaf in leaves_of(value))
            if self._is_traced(value):
                real, pattern = self.real(value)
                slot.set(before if any(leaf is UNBOUND for leaf in leaves_of(real)) else real)
            elif holds_tensors:
                pattern = tracer.pattern(value)
            if id(slot.holder) in self._copies:
                self._copy_back(slot)
            elif holds_tensors and not self._is_traced(before) and self._is_state(slot):
                self._add_store(slot, before, pattern)

    def _keep_reads(self, lasting: list[Slot]) -> None:
        """Those of places that were there before.

        Tensors that the function leaves behind are stores, and appending to a list is a side
        effect. If it changes anything else that it reads, the trace does not hold for a next call.
        """
        tracer, assigned = self.tracer, self.tracer.scope.assigned
        before = {_place(slot): value for slot, value in assigned.items()}
        grown = {id(slot.holder) for slot in assigned if type(slot) in (Contents, Item)}
        for slot in filter(tracer.reads.__contains__, lasting):
            value, now = before.get(_place(slot), tracer.reads[slot]), slot.get()
            is_own = id(slot.holder) in grown and type(slot) in (Element, Keys, Snapshot)
            is_stored = _place(slot) in before and any(map(self._is_tensor_state, (value, now)))
            if not (is_own or is_stored or self._is_traced(value)):
                self.reads.append((slot, value))

    def _is_tensor_state(self, value: Any) -> bool:
        return self._is_traced(value) or any(isinstance(x, Tensor) for x in leaves_of(value))

    def _is_state(self, slot: Slot) -> bool:
        """Appending to a list from outside is a side effect of tracing, as it is in Paddle."""
        return type(slot) is not Contents or id(slot.holder) in self.tracer.rewritten_lists

    def _copy_back(self, slot: Slot) -> None:
        copy, original = self._copies[id(slot.holder)]
        if copy is not original or self._is_state(slot):
            self.tracer.abandon("it changes a container that is its argument")
        twin = type(slot).__new__(type(slot))
        vars(twin).update(vars(slot), holder=original)
        twin.set(slot.get())

    def _add_store(self, slot: Slot, before: Any, pattern: Any) -> None:
        tracer, used = self.tracer, {}
        tensors: list[Tensor] = []
        structure = split(before, tensors)
        others = (
            vars(slot.holder)
            if type(slot) is Attribute and hasattr(slot.holder, "__dict__")
            else {}
        )
        aliases = {id(other) for name, other in others.items() if name != slot.key}
        for position, tensor in enumerate(tensors):
            if id(tensor) in tracer.constants:
                register = tracer.constants[id(tensor)][1]
                if register in self.inputs or id(tensor) in aliases:
                    tracer.abandon(f"the tensor in `{slot.name}` also has another name")
                self.inputs.append(register)
                (used[position],) = specs_of([tensor])
        self.stores.append(Store(slot, structure, used))
        tracer.scope.body.yields.append(pattern)


@holding
def traced(
    function: Callable[..., Any], arguments: Any, open_axes: Sequence[frozenset[int]]
) -> tuple[Any, Trace | str]:
    """Call `function`. Returns its result, and its trace or else the reason why there is none."""
    session = _Session(Machine())
    tracer = session.tracer
    try:
        backend = Observing(state.backend, tracer.hear_of_data)
        result = session.call(function, arguments, iter(open_axes), backend)
        session.settle()
        if tracer.abandoned:
            return result, tracer.abandoned
        return result, Trace(tracer, session.inputs, session.stores, session.reads)
    except BaseException:
        session.undo()
        raise
    finally:
        tracer.close()


def translated(function: Callable[..., Any], arguments: Any, machine: Machine) -> Any:
    """Trace `function` on a symbolic `machine`. Returns its result, and leaves Python as it was."""
    session = _Session(machine)
    try:
        result = session.call(function, arguments, itertools.repeat(frozenset()), state.backend)
        if session.keeps_tensors():
            machine.refuse("it keeps a tensor from one call to the next")
        if session.tracer.abandoned:
            machine.refuse(session.tracer.abandoned)
        return result
    finally:
        session.undo()
        session.tracer.close()
