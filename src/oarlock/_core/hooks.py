"""What an operator is, and how something takes hold of the calls of operators and layers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from .state import state


class Operator(NamedTuple):
    name: str
    function: Callable[..., Any]  # What it does.
    entry: Callable[..., Any]  # What users call.
    casts_as: str | None  # The name under which `auto_cast` casts its operands.
    is_whole: bool  # Whether `auto_cast` leaves alone what it is made of.


class Hook:
    """By itself, it runs everything as usual."""

    def call(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if state.autocast is None:
            return operator.function(*args, **kwargs)
        return state.autocast.call(operator, args, kwargs)

    def call_layer(self, layer: Any, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return layer._forward_with_hooks(layer.forward, inputs, kwargs)


@contextmanager
def hooked(hook: Hook | None) -> Iterator[None]:
    previous, state.hook = state.hook, hook
    try:
        yield
    finally:
        state.hook = previous
