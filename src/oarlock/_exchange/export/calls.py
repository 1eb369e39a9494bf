"""Making one call of a script on all the samples, and writing its operations."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._compiler.trees import leaves_of, mapped, opened
from ..._core.dtypes import BY_NUMPY
from ..._core.primitive import Primitive
from ..._core.state import state
from ..._core.tensor import Tensor
from ..._ops import indexing
from ..._ops import public as ops
from ..._tracing import control, tracer
from ..._tracing.script import (
    Call,
    Container,
    Frame,
    Register,
    filled,
    registers_in,
)
from ..._tracing.symbols import NUMBERS
from .builder import Builder, NoCounterpart, Value
from .functions import RULES, arguments_of, has_rule
from .listener import Event, Listener, Memory
from .numbers import computed, dtype_of
from .primitives import LOWERINGS, Site, merged, scalar_of
from .sizes import Known, Varying, sizes_of

_CHECKS = (control._assert, tracer._require_bound)  # A program has no errors of its own.
_TO_TENSOR = inspect.unwrap(ops.to_tensor)


class _Int(int):
    """A number that goes into a call, and that a rule gets as its value."""

    value: Value


class CallWriter:
    """A frame holds each sample's registers. A tensor's value is found by its array in the first.

    Numbers that vary and lists that grow have their values by register.
    """

    def __init__(self, builder: Builder) -> None:
        self.b = builder
        self.registers: dict[int, Value] = {}
        self.overwritten: list[tuple[int, np.ndarray, np.ndarray]] = []  # With the sample.

    def call(self, call: Call, frames: list[Frame]) -> None:
        function, b = inspect.unwrap(call.function), self.b
        used = [
            self.registers[r.number]
            for r in registers_in(call.arguments)
            if r.number in self.registers
        ]
        if function in _CHECKS:
            return
        if function is tracer._expect:
            if used:
                raise NoCounterpart("Python needs the value of a size that is open")
            return
        if call.is_effect or call.autocast is not None:
            raise NoCounterpart("it runs in Python" if call.is_effect else "it is under auto_cast")
        if function is operator.getitem and isinstance(
            filled(call.arguments, frames[0])[0][0], Tensor
        ):
            function = indexing._get
        else:
            function = call.function
        heard = [Listener(state.backend, LOWERINGS, has_rule) for _ in frames]
        given = [self._marked(call.arguments, frame) for frame in frames]
        results = [each.hear(function, *pair) for each, pair in zip(heard, given)]
        for sample, (frame, result, listener) in enumerate(zip(frames, results, heard)):
            call._bind(call.results, result, frame)
            self.overwritten += [(sample, *pair) for pair in listener.overwritten]
        if any(isinstance(each.samples[0], list) for each in used):
            self._list_call(call, frames, results)
        elif used and inspect.unwrap(function) is _TO_TENSOR and _holds_numbers(*given[0]):
            self._tensor_call(call, frames, results[0])
        elif any(isinstance(each, Tensor) for each in leaves_of(results[0])) or not call.defines:
            known = list(map(_known, used))
            self._events(heard, known, used, self._tensors(given))
        elif isinstance(function, operator.attrgetter):  # The shape.
            (x,) = self._tensors(given)
            self._define(call.results.items, [b.size(x, axis) for axis in range(x.ndim)])
        else:
            self._number_call(call, frames, results[0])

    def _marked(self, pattern: Any, frame: Frame) -> Any:
        own = dict.fromkeys(register.number for register in registers_in(pattern))
        for number in own:
            own[number] = frame[number]
            if number in self.registers and type(frame[number]) is int:
                own[number] = marked = _Int(frame[number])
                marked.value = self.registers[number]
        return filled(pattern, own)

    def _tensors(self, given: Sequence[Any]) -> list[Value]:
        columns = zip(*map(leaves_of, given))
        return [self.value_of(column) for column in columns if isinstance(column[0], Tensor)]

    def value_of(self, tensors: Sequence[Tensor]) -> Value:
        return self._zipped([Memory(x._fresh()._data) for x in tensors], None)

    def _define(self, registers: Sequence[Any], values: Sequence[Any]) -> None:
        for register, value in zip(registers, values):
            if isinstance(value, Value) and register is not None:
                self.registers[register.number] = value

    def resolved(self, pattern: Any, frames: list[Frame]) -> Any:
        """A pattern, with values for its tensors and for the numbers and lists that vary."""
        if type(pattern) is Container:
            return pattern.kind.build([self.resolved(item, frames) for item in pattern.items])
        if type(pattern) is not Register:
            return pattern
        samples = [frame[pattern.number] for frame in frames]
        if isinstance(samples[0], Tensor):
            return self.value_of(samples)
        return self.registers.get(pattern.number, samples[0])

    def _number_call(self, call: Call, frames: list[Frame], result: Any) -> None:
        numbers = list(leaves_of(self.resolved(call.arguments, frames)))
        if not any(isinstance(each, Value) for each in numbers):
            return
        if not isinstance(result, NUMBERS):
            raise NoCounterpart("it gives Python more than one number")
        if call.name == "_count":
            value = self.b.op("numel", *numbers)
        else:
            value = computed(self.b, call.function, numbers, dtype_of(result))
        self._define([call.results], [value])

    def _tensor_call(self, call: Call, frames: list[Frame], result: Tensor) -> None:
        """`to_tensor` of numbers that vary. It copies them in Python, so no primitive is heard."""
        b, (args, kwargs) = self.b, self.resolved(call.arguments, frames)
        numbers = list(leaves_of(arguments_of(_TO_TENSOR, args, kwargs)["data"]))
        b.bind(result._data, b.reshape(b.vector(numbers, result.dtype), result._shape))

    def _list_call(self, call: Call, frames: list[Frame], results: list[Any]) -> None:
        b, function = self.b, inspect.unwrap(call.function)
        args, kwargs = self.resolved(call.arguments, frames)
        items = self.as_list(args[0], results)
        if function in map(inspect.unwrap, (ops.stack, ops.concat)):
            axis = arguments_of(function, args, kwargs)["axis"] % results[0].ndim
            value = b.op(
                "array_to_tensor", items, axis=axis, use_stack=function.__name__ == "stack"
            )[0]
        elif function is len:
            self._define([call.results], [b.reshape(b.op("array_length", items), [])])
            return
        elif function is operator.getitem and isinstance(results[0], Tensor):
            place = b.arithmetic("remainder", args[1], b.op("array_length", items))
            value = b.op("array_read", items, place)
        else:
            raise NoCounterpart("a list that grows can only be indexed, stacked or concatenated")
        b.bind(results[0]._data, value)

    def as_list(self, items: Sequence[Any], examples: Sequence[Any]) -> Value:
        """One value for a list of tensors, which may start with a list that has grown."""
        grown = [isinstance(each, Value) and isinstance(each.samples[0], list) for each in items]
        if any(grown[1:]) or not all(isinstance(each, Value) for each in items):
            raise NoCounterpart("a list that grows must hold tensors, and grow at its end")
        if grown[:1] == [True]:
            whole, *items = items
        else:
            tensors = [each for each in leaves_of(examples) if isinstance(each, Tensor)]
            if not tensors:
                raise NoCounterpart("its list stays empty for the examples")
            whole = self.b.growing(tensors)
        for item in items:
            self.b.grow(whole, item)
        return whole

    def _events(
        self, heard: list[Listener], known: list[Known], numbers: list[Value], given: list[Value]
    ) -> None:
        b = self.b
        outlines = [[(e.what, len(e.operands)) for e in each.events] for each in heard]
        if any(outline != outlines[0] for outline in outlines):
            raise NoCounterpart("what it does depends on an open size")
        is_ruled = bool(outlines[0]) and not any(isinstance(w, Primitive) for w, _ in outlines[0])
        for array in heard[0].read_arrays:
            if (x := b.bound(array)) is not None and x.constant is None:
                parts = [b.item(b.reshape(x, [-1]), i) for i in range(min(array.size, 8))]
                known += map(_known, parts)
                if x.is_data and (array.size > len(parts) or x.dtype._kind != "int"):
                    raise NoCounterpart("it reads the values of a tensor in Python")
                numbers = [*numbers, *parts] if x.is_data else numbers
        if not is_ruled and any(len({*_numbers_in(number)}) == 1 for number in numbers):
            raise NoCounterpart("it takes a number that may vary, but did not for the examples")
        known = [each for each in known if len({*each.samples}) > 1] + list(sizes_of(b, given))
        for events in zip(*(each.events for each in heard)):
            made = self._event(events, known)
            known += sizes_of(b, made)

    def _event(self, events: Sequence[Event], known: list[Known]) -> list[Value]:
        b, first = self.b, events[0]
        if isinstance(first.what, Primitive) and first.what.name not in LOWERINGS:
            raise NoCounterpart(f"its step {first.what.name} has no counterpart")
        outer = Site(b, [], known)
        operands = self._zipped([list(each.operands) for each in events], outer)
        settings = self._zipped([each.settings for each in events], outer)
        if not isinstance(first.what, Primitive):
            given = arguments_of(first.what, operands, settings)
            given = mapped(lambda x: outer.size(x) if isinstance(x, Varying) else x, given)
            made = RULES[first.what][0](b, **given)
        else:
            made = LOWERINGS[first.what.name](Site(b, operands, known), *operands, **settings)
        made = made if isinstance(made, list) else [made]
        for value, arrays in zip(made, zip(*(each.results for each in events)), strict=True):
            expected = [(array.shape, BY_NUMPY[array.dtype]) for array in arrays]
            if [x._spec for x in value.samples] != expected:
                raise NoCounterpart("Paddle's operator would give another shape or dtype")
            b.bind(arrays[0], value, first.is_write)
        return made

    def _zipped(self, samples: Sequence[Any], site: Site | None) -> Any:
        """One thing for the same argument in every sample."""
        first = samples[0]
        if type(first) is Memory:
            return self._value([each.array for each in samples], site)
        if type(first) is _Int:
            return first.value
        if type(first) is slice:
            return slice(*self._zipped([[s.start, s.stop, s.step] for s in samples], site))
        parts = opened(first) if isinstance(first, (dict, list)) or type(first) is tuple else None
        if parts is None:
            return merged(samples)
        columns = zip(*(opened(each)[1] for each in samples), strict=True)  # type: ignore[index]
        return parts[0].build([self._zipped(column, site) for column in columns])

    def _value(self, arrays: Sequence[np.ndarray], site: Site | None) -> Value:
        value, first = self.b.bound(arrays[0]), arrays[0]
        if value is not None:
            return value
        if all(each.shape == first.shape and each.tobytes() == first.tobytes() for each in arrays):
            return self.b.outside(first)
        if site is None or any(each.size != 1 for each in arrays):
            raise NoCounterpart("it builds a table from an open size")
        number = scalar_of(site, [each.item() for each in arrays], BY_NUMPY[first.dtype])
        return self.b.reshape(number, first.shape) if first.ndim else number


def _holds_numbers(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    data = arguments_of(_TO_TENSOR, args, kwargs)["data"]
    return all(isinstance(each, NUMBERS) for each in leaves_of(data))


def _numbers_in(x: Value) -> tuple[Any, ...]:
    return tuple(sample.item() for sample in x.samples)


def _known(x: Value) -> Known:
    return Known(_numbers_in(x), lambda: x)
