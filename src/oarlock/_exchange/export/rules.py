"""The table of rules, which write whole functions of the API as Paddle's own operators.

A rule takes a builder and the function's arguments, with values for tensors, and returns what the
function would. Some rules take only the calls that a condition accepts, and leave the others to
their primitives. The function is first run on types, to check the call and to name the sizes of
the results. Where it needs values for that, the rule's own types stand.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ..._core.tensor import Tensor
from ..._ops.arguments import Function, as_ints

_RULES: dict[Any, tuple[Callable[..., Any], Callable[..., Any]]] = {}  # And their conditions.
# Arguments that are numbers even where tensors give them.
_INTEGERS = (
    "k",
    "kernel_size",
    "num_samples",
    "output_size",
    "pad",
    "size",
    "stride",
    "top_k",
)


def arguments_of(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    spellings = getattr(function, "_aliases", {})
    kwargs = {spellings.get(name, name): value for name, value in kwargs.items()}
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


def rule_for(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The plain function, its rule and its arguments by name, or None."""
    if (plain := inspect.unwrap(function)) not in _RULES:
        return None
    write, accepts = _RULES[plain]
    try:
        given = arguments_of(function, args, kwargs)
        for name in given.keys() & _INTEGERS:
            if any(isinstance(each, Tensor) for each in listed(given[name])):
                numbers = [n for each in listed(given[name]) for n in _integers(name, each)]
                given[name] = numbers[0] if len(numbers) == 1 else numbers
        return (plain, write, given) if accepts(**given) else None
    except (TypeError, AttributeError):  # The function says what is wrong.
        return None


def _integers(name: str, value: Any) -> Sequence[Any]:
    return [None] if value is None else as_ints(name, value)


def rule(*functions: Any, when: Any = lambda **_: True) -> Callable[[Function], Function]:
    def register(write: Function) -> Function:
        _RULES.update(dict.fromkeys(map(inspect.unwrap, functions), (write, when)))
        return write

    return register


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]
