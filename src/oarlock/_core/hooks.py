"""What an operator is, and how something takes hold of the calls of operators and layers."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from .node import Node
from .state import set_default_hook, state


class Operator(NamedTuple):
    name: str
    function: Callable[..., Any]  # What it does.
    entry: Callable[..., Any]  # What users call.
    casts_as: str | None  # The name under which `auto_cast` casts its operands.
    is_whole: bool  # Whether `auto_cast` leaves alone what it is made of.


class Hook:
    """By itself, it runs everything as usual."""

    builds_programs = False  # Whether it is the one of static mode.

    def call(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if state.autocast is None:
            return operator.function(*args, **kwargs)
        return state.autocast.call(operator, args, kwargs)

    def call_layer(self, layer: Any, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return layer._forward_with_hooks(layer.forward, inputs, kwargs)

    def call_backward(self, node: Node, grads: Any, needs: tuple[bool, ...]) -> Sequence[Any]:
        return node.backward(grads, needs)

    def initialise(self, parameter: Any, initialiser: Callable[[], object]) -> None:
        initialiser()


def is_static() -> bool:
    return state.hook is not None and state.hook.builds_programs


Listener: TypeAlias = Callable[[str, int, int], None]  # An operator's name, start and end.
_listeners: dict[str, Listener] = {}


class _Naming(Hook):
    """Keeps `state.operator`. A backward pass gives way to its steps, such as `conv_grad`."""

    def call(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if state.operator is not None or operator.name.startswith("get "):
            return super().call(operator, args, kwargs)
        with _named(operator.casts_as or operator.name):
            return super().call(operator, args, kwargs)

    def call_backward(self, node: Node, grads: Any, needs: tuple[bool, ...]) -> Sequence[Any]:
        with _named(f"{node.name}_grad"):
            return node.backward(grads, needs)


@contextmanager
def _named(name: str) -> Iterator[None]:
    state.operator, start = name, time.perf_counter_ns()
    try:
        yield
        if state.operator == name:
            end = time.perf_counter_ns()
            for listener in list(_listeners.values()):
                listener(name, start, end)
    finally:
        state.operator = None


def listen(role: str, listener: Listener | None) -> None:
    """Let `listener` hear of each operator in all threads, or with None, nobody in that `role`."""
    _listeners.pop(role, None)
    if listener is not None:
        _listeners[role] = listener
    set_default_hook(_Naming() if _listeners else None)
