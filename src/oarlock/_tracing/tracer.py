"""Writing the calls that Python makes into a script, while they really run.

Traced code holds *proxies*: tensors of their own on the memory of the real ones, each standing for
a register. A call gets the real ones. A proxy that a primitive meets has therefore come by a way
that the script does not know, and the trace is given up.
"""

from __future__ import annotations

import contextlib
import copy
import enum
import itertools
import types
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._compiler.journal import user_location
from .._compiler.trees import leaves_of, mapped, opened, with_attributes
from .._core.dims import is_open
from .._core.dtypes import DType
from .._core.node import Edge, Leaf
from .._core.signals import holding
from .._core.state import state, using
from .._core.tensor import Storage, Tensor
from ..nn import Layer
from ..nn._parameter import Parameter
from .dry_runs import DryRunWatcher, Machine, ShadowFrame, Skipped
from .errors import Stale, TraceError
from .reads import Reads
from .script import INHERITED, UNBOUND, Body, Call, Container, Frame, Register, Step
from .slots import Slot
from .symbols import NUMBERS, Number, Spread, Symbol, Unusable, Variation

_DEEPEST = 16  # Regions of one line inside each other. A recursion that goes on may never end.


class Traits(enum.Flag):
    """What the tracer cannot see of a call for itself."""

    PLAIN = 0
    COUNTS = enum.auto()  # Numbers among its results vary as its arguments do.
    OF_SIZES = enum.auto()  # Its results depend on its arguments' sizes, not their values.
    OPEN = enum.auto()  # The numbers that it gives are expected to vary.
    ON_HOST = enum.auto()  # It is kept out of compiled stretches.
    READS = enum.auto()  # It reads values, so it runs on the host and its results vary freely.
    SPREADS = enum.auto()  # It gives a list whose length varies.
    EFFECT = enum.auto()  # It changes or reads something in Python.


class InheritedMode(int):
    """The caller's gradient mode. Code that sets the mode replaces this object with a bool."""


@dataclass
class Scope:
    """The function itself, or a region of it in its dry run."""

    frame: Frame
    where: str = ""
    body: Body = field(default_factory=Body)
    assigned: dict[Slot, Any] = field(default_factory=dict)  # With their values from before.


@dataclass
class _Heard:
    """What the call in progress has done."""

    data: bool = False  # Python has looked at values that sizes do not determine.
    state: bool = False  # It has changed a tensor or a gradient, or drawn a random number.
    effect: bool = False
    from_sizes: set[Storage] = field(default_factory=set)  # Among its arguments.


def active_tracer() -> Tracer | None:
    """The tracer that wants to hear of calls now."""
    watcher = state.watcher
    return watcher if type(watcher) is Tracer and watcher.heard is None else None


def _expect(value: Any, expected: Any, where: str) -> None:
    if value != expected:
        problem = f"Python needs a number here that changes, from {expected} to {value}"
        raise Stale(where, problem)


def require_bound(value: Any, name: str, where: str) -> None:
    if value is UNBOUND:
        problem = f"`{name}` has no value here, since the code that assigns it did not run."
        raise TraceError.at(where, f"{problem} Give it a tensor before the loop or branch.")


class Tracer:
    start = 1  # Its writes are real, so they concern the whole tape.

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.scopes = [Scope({})]
        self.heard: _Heard | None = None
        self.constants: dict[int, tuple[Tensor, int]] = {}  # By id, with their registers.
        self.layers: dict[Layer, Any] = {}  # With their settings when they were first met.
        self.arguments: set[int] = set()
        self.open_sizes: set[int] = set()
        self.mode: Any = InheritedMode(state.recording)
        self.reads_mode = False
        self.has_guards = self.has_unbound = self.changes_state = self.needs_host = False
        self.has_handlers = False
        self.reads = Reads()
        self.rewritten_lists: set[int] = set()  # By id: those of which an item was replaced.
        self.abandoned: str | None = None
        self.failure: BaseException | None = None  # The last that a traced call raised.
        self._proxies: dict[int, tuple[weakref.ref[Tensor], Symbol]] = {}
        self._numbers = itertools.count()
        self._dry_run_watcher = DryRunWatcher()

    # As the watcher.

    def meet(self, tensor: Tensor) -> None:
        if self.heard is None or id(tensor) in self._proxies:
            self._miss("a tensor")

    def inspect(self, tensor: Tensor) -> None:
        if self.heard is not None and tensor._storage not in self.heard.from_sizes:
            self.heard.data = True

    def overwrite(self, tensor: Tensor) -> None:
        if self.heard is not None and tensor._storage in self.heard.from_sizes:
            for _, symbol in self._proxies.values():
                symbol.is_from_sizes = False
        self._note_state(lasting=True)

    def touch(self, leaf: Leaf) -> None:
        self._note_state(lasting=True)
        if self.in_dry_run:
            raise Skipped

    def differentiate(self, targets: Collection[Edge] | None) -> bool:
        self._note_state(lasting=True)
        return self.in_dry_run and self._dry_run_watcher.differentiate(targets)

    def feed(self, supply: Callable[[], np.ndarray], example: np.ndarray) -> Any:
        self._note_state(lasting=False)
        if self.machine.is_symbolic:
            return self.machine.feed(example)
        return state.backend.literal(example if self.in_dry_run else supply())

    def depend(self, condition: Callable[[], object]) -> None:
        """The call is made again, and then says so again."""

    def prepare(self) -> None:
        """The call is real, and so are its tensors."""

    def refuse(self, reason: str) -> None:
        self.machine.refuse(reason)
        self._note_state(lasting=True)
        if self.heard is not None:
            self.heard.effect = True
        if self.in_dry_run:
            raise Skipped

    def _note_state(self, lasting: bool) -> None:
        self.changes_state |= lasting
        if self.heard is None:
            self._miss("state")
        else:
            self.heard.state = True

    def hear_of_data(self) -> None:
        if self.heard is not None:
            self.heard.data = True

    def close(self) -> None:
        """Let go of the real values. Proxies that live on are ordinary tensors from now on."""
        self._proxies.clear()
        self.scope.frame.clear()
        self.scope.assigned.clear()

    def _miss(self, what: str) -> None:
        """Outside regions, a symbolic machine has written it all the same, and needs no script."""
        if self.in_dry_run or not self.machine.is_symbolic:
            self.abandon(f"{what} is used by code that the trace cannot follow")

    def abandon(self, reason: str) -> None:
        if self.in_dry_run:
            advice = "Move it out of the tensor-dependent code, or convert with full_graph=False."
            raise TraceError.at(None, f"{reason}. {advice}")
        self.abandoned = self.abandoned or f"{reason}, at {user_location()}"

    # Scopes.

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    @property
    def in_dry_run(self) -> bool:
        return len(self.scopes) > 1

    @contextlib.contextmanager
    def dry_run(self, assumption: Any) -> Iterator[Scope]:
        where = user_location()
        if sum(scope.where == where for scope in self.scopes) >= _DEEPEST:
            problem = "a tensor decides how deep this function calls itself."
            raise TraceError.at(where, f"{problem} Write it as a `while` loop.")
        self.scopes.append(Scope(ShadowFrame(self.scope.frame), where))
        try:
            with self.machine.dry_run(assumption) as backend, using(backend, self):
                yield self.scope
        finally:
            self.scopes.pop()

    @contextlib.contextmanager
    def busy(self) -> Iterator[_Heard]:
        """Inside, Oarlock is at work, and its own calls are not traced."""
        outer, self.heard = self.heard, _Heard()
        try:
            yield self.heard
        finally:
            self.heard = outer

    def will_assign(self, slot: Slot) -> None:
        for scope in self.scopes:
            if slot not in scope.assigned:
                scope.assigned[slot] = slot.get()

    def uses_layer(self, layer: Layer) -> None:
        if layer not in self.layers:
            self.layers[layer] = layer.training

    # From values to registers.

    def symbol_of(self, value: Any) -> Symbol | None:
        if type(value) is Number:
            return value.symbol if value.tracer is self else None
        if type(value) is Spread:
            return value.symbol
        known = self._proxies.get(id(value))
        return known and known[1]

    def pattern(self, value: Any, opens_objects: bool = False) -> Any:
        symbol = self.symbol_of(value)
        if symbol is not None:
            return Register(symbol.register, type(value) is Spread)
        if type(value) is Number:
            return value.value
        if type(value) is Unusable:
            value.refuse()
        if isinstance(value, Tensor):
            if id(value) not in self.constants:
                number = next(self._numbers)
                self.constants[id(value)], self.scopes[0].frame[number] = (value, number), value
            return Register(self.constants[id(value)][1])
        parts = opened(value)
        if parts is None and opens_objects and self._holds_symbols(value):
            parts = with_attributes(value)
        if parts is None:
            return value.copy() if type(value) is np.ndarray else value
        return Container(parts[0], [self.pattern(item, opens_objects) for item in parts[1]])

    def _holds_symbols(self, value: Any) -> bool:
        attributes = None if callable(value) else getattr(value, "__dict__", None)
        return type(attributes) is dict and any(map(self.symbol_of, leaves_of(attributes)))

    def is_from_sizes(self, value: Any) -> bool:
        """Whether sizes alone determine the value of a tensor or a number."""
        symbol = self.symbol_of(value)
        if symbol is not None and symbol.variation is Variation.DATA:
            return False
        return not isinstance(value, Tensor) or (symbol is not None and symbol.is_from_sizes)

    def variation_of(self, value: Any) -> Variation:
        symbols = filter(None, map(self.symbol_of, leaves_of(value)))
        return max((symbol.variation for symbol in symbols), default=Variation.NONE)

    # From registers to values.

    def new_symbol(self, variation: Variation, **traits: Any) -> Symbol:
        return Symbol(next(self._numbers), variation, **traits)

    def stand_for(self, symbol: Symbol, value: Any, example: Any = None) -> Any:
        """Put `value` in a register, and return what traced code holds in its place."""
        frame = self.scope.frame
        frame[symbol.register] = value
        value = example if value is UNBOUND else value
        if isinstance(value, list):
            return [Spread(symbol, value)]
        if not isinstance(value, Tensor):
            return Number(self, symbol, value)
        proxy = object.__new__(type(value))
        _mirror(value, proxy)
        key, proxies, is_outermost = id(proxy), self._proxies, not self.in_dry_run

        def forget(_: object) -> None:
            del proxies[key]
            if is_outermost and not self.in_dry_run:  # Or a region may still need it.
                frame.pop(symbol.register, None)

        proxies[key] = weakref.ref(proxy, forget), symbol
        return proxy

    def alias(self, blank: Tensor, proxy: Tensor) -> None:
        """Let `blank`, which the script does not know, stand for what `proxy` does."""
        key, proxies = id(blank), self._proxies

        def forget(_: object, kept: Tensor = proxy) -> None:  # Its register lives as long as it.
            del proxies[key]

        _mirror(proxy, blank)
        proxies[key] = weakref.ref(blank, forget), proxies[id(proxy)][1]

    def refresh(self) -> None:
        """Let the proxies show what a region has done to the real tensors."""
        frame = self.scope.frame
        for reference, symbol in list(self._proxies.values()):
            if (proxy := reference()) is not None and symbol.register in frame:
                _mirror(frame[symbol.register], proxy)

    def _bound(self, value: Any, symbol: Callable[[Any], Symbol | None]) -> tuple[Any, Any]:
        """What traced code gets for a call's result, and the pattern that binds it."""
        parts = opened(value)
        if parts is not None:
            pairs = [self._bound(item, symbol) for item in parts[1]]
            if all(pattern is None for _, pattern in pairs):
                return value, None
            held, patterns = map(list, zip(*pairs))
            return parts[0].build(held), Container(parts[0], patterns)
        made = symbol(value)
        return (
            (value, None)
            if made is None
            else (self.stand_for(made, value), Register(made.register))
        )

    # Calls.

    def emit(self, step: Step) -> None:
        self.scope.body.steps.append(step)

    @holding
    def call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        kind: Traits = Traits.PLAIN,
    ) -> Any:
        """Run `function`, and add it to the script unless its result is the same every time."""
        given = (tuple(args), dict(kwargs or {}))
        if active_tracer() is not self:  # A number that has outlived the trace.
            args, kwargs = mapped(concrete, given)
            return function(*args, **kwargs)
        with self.busy() as heard:
            mode = INHERITED if state.recording is self.mode else state.recording
            call = Call(function, self.pattern(given), user_location(), mode, state.autocast)
            leaves, frame = list(leaves_of(given)), self.scope.frame
            proxies = {
                id(x): (x, s) for x in leaves if isinstance(x, Tensor) and (s := self.symbol_of(x))
            }
            heard.from_sizes = {
                frame[s.register]._storage for _, s in proxies.values() if s.is_from_sizes
            }
            result = self._evaluate(call, Traits.EFFECT in kind)
            for proxy, symbol in proxies.values():
                _mirror(frame[symbol.register], proxy)
            if heard.data and any(type(leaf) is np.ndarray for leaf in leaves_of(result)):
                self.abandon(f"{call.name} gives values to NumPy")
            if any(isinstance(x, Tensor) and x._stored is not x for x in leaves_of(result)):
                self.abandon(f"{call.name} gives a sparse tensor")
                return result
            if any(type(leaf) is Spread for leaf in leaves):
                kind |= Traits.READS
            if Traits.SPREADS in kind:
                symbol = self.new_symbol(Variation.DATA)
                held, call.results = self.stand_for(symbol, result), Register(symbol.register)
            else:
                held, call.results = self._bound(
                    result, self._symbols(function, leaves, kind, heard)
                )
        numbers = [leaf.symbol for leaf in leaves if type(leaf) is Number]
        has_tensors = any(isinstance(leaf, Tensor) for leaf in (*leaves, *leaves_of(result)))
        counts = not has_tensors and any(each.variation is Variation.DATA for each in numbers)
        call.is_effect = Traits.EFFECT in kind or heard.effect
        call.on_host = call.is_effect or counts or bool(kind & (Traits.READS | Traits.ON_HOST))
        self.needs_host |= call.is_effect or Traits.READS in kind
        self.changes_state |= call.is_effect
        acts = (has_tensors or bool(numbers)) and not isinstance(result, _ANSWERS)
        if call.results is not None or heard.state or call.is_effect or acts:
            self.emit(call)
        return held

    def _symbols(
        self, function: Any, arguments: list[Any], kind: Traits, heard: _Heard
    ) -> Callable[[Any], Symbol | None]:
        """What stands for each of the results of a call."""
        has_read = heard.data or Traits.READS in kind
        variation = Variation.DATA if has_read else self.variation_of(arguments)
        numbers = [each.symbol for each in arguments if type(each) is Number]
        has_tensors = any(isinstance(each, Tensor) for each in arguments)
        is_pure = has_tensors and not heard.state and type(function) is not types.MethodType
        from_sizes = Traits.OF_SIZES in kind or (
            is_pure and all(map(self.is_from_sizes, arguments))
        )
        varies = (
            Traits.OPEN in kind or variation is Variation.DATA or any(n.is_open for n in numbers)
        )
        counts = variation and (kind or numbers or has_read)

        def symbol_for(value: Any) -> Symbol | None:
            if isinstance(value, Parameter) and not has_tensors:
                return None
            least = Variation.SIZES if is_open(getattr(value, "_shape", value)) else Variation.NONE
            if isinstance(value, Tensor):
                return self.new_symbol(max(variation, least), is_from_sizes=from_sizes)
            if least:
                return self.new_symbol(max(variation, least), is_open=True)
            if self.machine.is_symbolic and not self.in_dry_run:
                return None  # It is the same for every input.
            if isinstance(value, NUMBERS) and (counts or Traits.EFFECT in kind):
                return self.new_symbol(variation, is_open=varies)
            return None

        return symbol_for

    def _evaluate(self, call: Call, is_effect: bool) -> Any:
        if is_effect and self.in_dry_run:
            return None
        try:
            return self.machine.evaluate(call, self.scope.frame)
        except Skipped:
            return None
        except Exception as error:
            self.failure = error
            if self.in_dry_run:
                self.emit(call)
            elif not isinstance(error, TraceError):
                self.abandon(f"{call.name} raised {type(error).__name__}, which was caught")
            raise

    def require_bound(self, symbol: Symbol, name: str) -> None:
        where = user_location()
        arguments = self.pattern(((None, name, where), {}))
        arguments.items[0].items[0] = Register(symbol.register)
        check = Call(require_bound, arguments, where, on_host=symbol.variation is Variation.DATA)
        self.emit(check)
        if not self.in_dry_run:
            check.evaluate(self.scope.frame)

    def guarded(self, number: Number) -> Any:
        """The value of `number`, which the script then checks."""
        value = number.value
        if is_open(value):
            value = value.sizes.value_of(value)
        if active_tracer() is self:
            self.has_guards = True
            self.call(_expect, (number, value, user_location()))
        return value


# Results that only answer a question, such as a dtype. The call need not be made again.
_ANSWERS = (*NUMBERS, str, list, tuple, DType)


def concrete(value: Any) -> Any:
    return value.value if type(value) is Number else value


def _mirror(real: Tensor, proxy: Tensor) -> None:
    if isinstance(real, Tensor):
        proxy._data, proxy._storage, proxy._edge = real._data, real._storage, real._edge
        proxy._view = copy.copy(real._view)
        vars(proxy).update(vars(real))
