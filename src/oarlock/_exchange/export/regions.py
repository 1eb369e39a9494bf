"""What a trace runs on while it is exported: its calls, branches and loops become the program's."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._compiler.trees import leaves_of, mapped
from ..._core.dims import OPEN_TYPES, Real, is_open, larger, negated, smaller
from ..._core.hooks import Hook, Operator
from ..._core.spans import length, span
from ..._core.state import state
from ..._core.tensor import Tensor
from ..._ops import public as ops
from ..._ops.arguments import as_int
from ..._tracing import callees, control, tracer
from ..._tracing.dry_runs import Machine, ShadowFrame
from ..._tracing.errors import Stale
from ..._tracing.script import Body, Branch, Call, Frame, Loop, Untraced, filled
from .arms import tentatively
from .branches import branch, check, explored
from .errors import NoCounterpart
from .lists import Items, TensorArray, array_for, beyond, is_open_list
from .loops import loop
from .numbers import OF_REALS
from .rules import arguments_of, rule_for
from .translator import Translator

_GIVE_PLAIN_VALUES = ("__bool__", "__float__", "__index__", "__int__", "__len__")


class _Raised(ValueError):
    """The model's own code raises an error on this course."""


def _number(value: Any) -> Any:
    return value.item() if isinstance(value, Tensor) else value


def _truth(value: Any) -> Any:
    if isinstance(value, Tensor):
        if math.prod(value._shape) != 1:
            bool(value)  # It raises.
        value = value.item()
    condition = value if isinstance(value, bool) else negated(negated(value))
    known = state.sizes.truth(condition)
    return condition if known is None else known


def _extreme(function: Callable[[Any, Any], Any], *args: Any) -> Any:
    return functools.reduce(function, map(_number, args if len(args) > 1 else args[0]))


def _of_real(function: Any, number: Any, *rest: Any) -> Any:
    number = _number(number)
    if rest or type(number) not in OPEN_TYPES:
        return function(number, *rest)
    return state.sizes.node(Real, function, (number,))


def _rounded(function: Any, number: Any) -> Any:
    return function(_number(number) + 0)


def _item(items: Any, key: Any) -> Any:
    if type(items) not in (list, tuple) or isinstance(key, slice):
        return items[key]
    position, count = as_int("index", key), len(items)
    if not -count <= position < count:
        raise IndexError("list index out of range")
    return next(x for i, x in enumerate(items) if i == count - 1 or position % count == i)


# In place of the functions for which Python would need a number's value.
_ON_EXPRESSIONS: dict[Any, Callable[..., Any]] = {
    bool: _truth,
    operator.not_: lambda value: negated(_truth(value)),
    int: functools.partial(_rounded, math.trunc),
    **{f: functools.partial(_rounded, f) for f in (math.floor, math.ceil, math.trunc)},
    float: lambda number: _number(number) * 1.0,
    operator.index: lambda number: as_int("index", number),
    operator.getitem: _item,
    min: functools.partial(_extreme, smaller),
    max: functools.partial(_extreme, larger),
    np.minimum: smaller,
    np.maximum: larger,
    np.prod: math.prod,
    np.floor: lambda number: math.floor(number) * 1.0,
    np.ceil: lambda number: math.ceil(number) * 1.0,
    callees.range_length: lambda *bounds: length(span(*bounds)),
    **{f: functools.partial(_of_real, f) for f in OF_REALS.values()},
    **{getattr(np, name): functools.partial(_of_real, f) for name, f in OF_REALS.items()},
}


class Exporting(Machine, Hook):
    """It is also the hook of the operators that those calls are made of."""

    is_symbolic = True

    def __init__(self, translator: Translator) -> None:
        self.t, self.hook = translator, self

    def refuse(self, reason: str) -> None:
        raise NoCounterpart(reason)

    # As a hook.

    def call(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if state.autocast is not None:
            raise NoCounterpart("it is under auto_cast")
        if operator.name.startswith("get ") or operator.name in _GIVE_PLAIN_VALUES:
            return operator.function(*args, **kwargs)

        def run() -> Any:
            found = rule_for(operator.function, args, kwargs)
            return (
                operator.function(*args, **kwargs) if found is None else self.t.as_a_whole(*found)
            )

        return explored(self.t, run, [x for x in args[:1] if isinstance(x, Tensor)])

    def scan(self, count: Any, states: Any, step: Any) -> tuple[Any, Any]:
        """`states, outputs = step(time, states)`, `count` times. The outputs come back stacked."""
        t = self.t
        with tentatively(t, t.b.inner()):
            examples = step(0, states)
        width = len([*leaves_of(examples[1])])

        def rebuilt(nest: Any, leaves: Sequence[Any]) -> Any:
            supply = iter(leaves)
            return mapped(lambda _: next(supply), nest)

        def advance(values: list[Any]) -> list[Any]:
            _, time, *rest = values
            t.facts.assume((time >= 0) & (time < count))
            following, outputs = explored(t, lambda: step(time, rebuilt(states, rest[width:])))
            lists = [[*items, output] for items, output in zip(rest, leaves_of(outputs))]
            return [time + 1 < count, time + 1, *lists, *leaves_of(following)]

        initial: list[Any] = [count > 0, 0, *([] for _ in range(width)), *leaves_of(states)]
        _, _, *rest = loop(t, initial, advance)
        stacks = [t.tensor_of(items.array.joined(0, True)) for (items,) in rest[:width]]
        stacks = [x.reshape([count, *x._shape[1:]]) for x in stacks]
        return rebuilt(examples[0], rest[width:]), rebuilt(examples[1], stacks)

    def region(self, operands: Sequence[Any], *bodies: Callable[..., list[Any]]) -> list[Any]:
        """An `if` of a loaded program, which has two bodies, or a `while`."""
        t, condition = self.t, _truth(operands[0])
        if len(bodies) == 2:
            return branch(t, condition, *(functools.partial(explored, t, each) for each in bodies))

        def advance(values: list[Any]) -> list[Any]:
            going, *rest = explored(t, lambda: bodies[0](values[1:]))
            return [_truth(going), *rest]

        return loop(t, [condition, *operands[1:]], advance)[1:]

    # As a machine.

    def feed(self, example: np.ndarray) -> Any:
        return self.t.draw(example)

    @contextlib.contextmanager
    def dry_run(self, assumption: Any) -> Iterator[Any]:
        with tentatively(self.t, self.t.b.inner(assumption)):
            yield self.t

    def evaluate(self, call: Call, frame: Frame) -> Any:
        self.t.where = call.where
        try:
            return self._evaluate(call, frame)
        except NoCounterpart as problem:
            if problem.what is None:
                problem.what, problem.where = call.name.strip("_"), call.where
            raise

    def _evaluate(self, call: Call, frame: Frame) -> Any:
        args, kwargs = filled(call.arguments, frame)
        function, leaves = call.function, list(leaves_of((args, kwargs)))
        tensors = [x._stored for x in leaves if isinstance(x, Tensor)]
        self.t.require_unambiguous(tensors)
        if function is print or (function is control.assert_that and args[0] is not False):
            return None
        if any(type(leaf) is Items for leaf in leaves):
            return self._on_list(function, args, kwargs)
        if (tensors or is_open(leaves)) and not inspect.ismethod(function):
            call = dataclasses.replace(call, function=_ON_EXPRESSIONS.get(function, function))
        return explored(self.t, lambda: call.evaluate(frame), tensors)

    def _on_list(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        t = self.t
        if function in (ops.stack, ops.concat):
            given = arguments_of(function, args, kwargs)
            array, axis = array_for(t, given["x"]), int(as_int("concat", given["axis"]))
            if function is ops.concat and array.is_ragged(axis):
                return self._concatenated(array, axis)
            return t.tensor_of(array.joined(axis, function is ops.stack))
        if not (args and is_open_list(args[0])) or Items in map(type, args[0][1:]):
            function = None
        if function is operator.getitem and type(args[1]) is int and -len(args[0]) < args[1] < 0:
            return args[0][args[1]]
        if function in (len, bool, operator.getitem) and not isinstance(args[-1], slice):
            array, rest = args[0][0].array, beyond(t, args[0])
            count = t.read(t.tensor_of(array.length())._data).item() + len(rest)
            t.facts.assume(count >= len(rest))
            if function is not operator.getitem:
                return count if function is len else _truth(count)
            position = as_int("index", args[1])
            check(t, (position >= -count) & (position < count))
            place, stored = position % count, count - len(rest)
            return explored(
                t,
                lambda: (
                    t.tensor_of(array.read(place), array.memory)
                    if not rest or place < stored
                    else _item(rest, place - stored)
                ),
            )
        raise NoCounterpart("a list of open length can only be indexed, stacked or concatenated")

    def _concatenated(self, array: TensorArray, axis: int) -> Tensor:
        """One item at a time, since Paddle's operator needs them all to have one shape."""
        t = self.t
        count = t.read(t.tensor_of(array.length())._data).item()

        def advance(values: list[Any]) -> list[Any]:
            _, position, front = values
            longer = ops.concat([front, t.tensor_of(array.read(position))], axis)
            return [position + 1 < count, position + 1, longer]

        return loop(t, [count > 1, 1, t.tensor_of(array.read(0))], advance)[-1]

    def run(self, region: Branch | Loop, frame: Frame) -> None:
        try:
            if isinstance(region, Branch):
                yes, no = (functools.partial(self._body, each, frame, {}) for each in region.bodies)
                values = branch(self.t, _truth(frame[region.condition]), yes, no)
            else:
                first, *rest = (filled(pattern, frame) for pattern in region.initial)
                values = loop(
                    self.t,
                    [_truth(first), *rest],
                    lambda held: self._body(
                        region.bodies[0], frame, dict(zip(region.carried, held))
                    ),
                )
        except NoCounterpart as problem:
            if problem.what is None:
                problem.what, problem.where = f"a {type(region).__name__.lower()}", region.where
            raise
        frame.update(zip(region.results, values))

    def _body(self, body: Body, outer: Frame, given: Frame) -> list[Any]:
        doubles = ShadowFrame(outer)
        frame: Any = collections.ChainMap(given, doubles)
        for step in body.steps:
            if isinstance(step, Untraced):
                # These two may come from what stands for a number, and not from the model.
                if step.is_certain and not isinstance(step.error, (AttributeError, TypeError)):
                    raise _Raised(f"{step.where}: {step.error}")
                raise NoCounterpart(f"it fails in its first pass, at {step.where}: {step.error}")
            try:
                if isinstance(step, Call):
                    if step.is_effect and step.function is not print:
                        raise NoCounterpart(f"Python has to run {step.name} in it")
                    if step.function is not tracer.require_bound:
                        step.bind(self.evaluate(step, frame), frame)
                else:
                    self.run(step, frame)  # type: ignore[arg-type]
            except Stale as stale:
                problem = NoCounterpart(stale.problem)
                problem.what, problem.where = "this code", stale.where
                raise problem from None
        results = [filled(pattern, frame) for pattern in body.yields]
        for number, double in doubles.items():
            if isinstance(double, Tensor) and double._data is not outer[number]._data:
                raise NoCounterpart("it reshapes a tensor from outside in place")
        return results
