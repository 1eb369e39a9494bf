"""Hearing what one call of the API does, as it runs on one sample."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._compiler.trees import leaves_of, mapped
from ..._core.primitive import Primitive
from ..._core.state import Backend, state, using
from ..._core.tensor import Tensor, wrap
from ..._core.views import ViewPrimitive


class Memory:
    """A tensor's array at some moment. The array's identity stands for the tensor."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array


class Event(NamedTuple):
    what: Any  # A primitive, or a function that has a rule.
    operands: Sequence[Any]
    settings: dict[str, Any]
    results: Sequence[np.ndarray]
    is_write: bool = False  # The results are operands, which it has changed.


def _as_memory(value: Any) -> Any:
    return Memory(value._fresh()._data) if isinstance(value, Tensor) else value


class Listener:
    """Both the back end and the `auto_cast` policy, which is shown the API's functions.

    `rules` says, for some functions, whether a call is to be heard as a whole.
    """

    def __init__(
        self, inner: Backend, lowered: Collection[str], rules: Callable[..., bool]
    ) -> None:
        self.inner, self._lowered, self._has_rule = inner, lowered, rules
        self.events: list[Event] = []
        self.read_arrays: list[np.ndarray] = []
        self.overwritten: list[tuple[np.ndarray, np.ndarray]] = []  # With their earlier values.

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def hear(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        previous, state.autocast = state.autocast, self
        try:
            with using(self):
                return self.call(None, function, args, kwargs)
        finally:
            state.autocast = previous

    def call(self, name: str | None, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        plain = inspect.unwrap(getattr(function, "__func__", function))
        given = (function.__self__, *args) if inspect.ismethod(function) else args
        if not self._has_rule(plain, given, kwargs):
            return function(*args, **kwargs)
        operands, settings = mapped(_as_memory, (given, kwargs))
        writes = plain.__name__ == "set_item"
        if writes:
            self.overwritten.append((args[0]._data, args[0]._data.copy()))
        state.autocast = None
        try:
            with using(self.inner):
                result = function(*args, **kwargs)
        finally:
            state.autocast = self
        found = [x._data for x in leaves_of(args[0] if writes else result) if isinstance(x, Tensor)]
        self.events.append(Event(plain, operands, settings, found, writes))
        return result

    def cast(self, name: str, values: Sequence[Any]) -> Sequence[Any]:
        return values

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        if primitive.name not in self._lowered and primitive.decomposition is not None:
            found = primitive.decomposition(*map(wrap, arrays), **params)
            return found._data if isinstance(found, Tensor) else tuple(x._data for x in found)
        with using(self.inner):
            results = self.inner.run(primitive, arrays, params)
        made = results if type(results) is tuple else [results]
        self.events.append(Event(primitive, [*map(Memory, arrays)], params, made))
        return results

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        targets = [arrays[position] for position in primitive.overwrites]
        self.overwritten += [(target, target.copy()) for target in targets]
        with using(self.inner):
            self.inner.update(primitive, arrays, params)
        self.events.append(Event(primitive, [*map(Memory, arrays)], params, targets, True))

    def view(self, primitive: ViewPrimitive, array: Any, params: dict[str, Any]) -> Any:
        result = self.inner.view(primitive, array, params).view()  # Always another object.
        self.events.append(Event(primitive, [Memory(array)], params, [result]))
        return result

    def read(self, array: Any) -> np.ndarray:
        self.read_arrays.append(array)
        return self.inner.read(array)
