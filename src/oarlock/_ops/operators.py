"""Where `auto_cast` takes hold: at the API's functions, which are Paddle's operators.

Only the outermost call follows the policy. What it is made of runs as it would without one.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, cast

from .._core.state import state
from .._core.tensor import Tensor
from .arguments import Function

_PACKAGE = __name__.partition(".")[0]
_SYMBOLS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "pow": "pow",
    "matmul": "matmul",
}
# Modules and functions that make, convert, compare or view tensors. They see what they are given.
_UNCAST = [
    "arrays", "attributes", "broadcasting", "constructors", "conversion", "creation", "dlpack",
    "flags", "gathering", "indexing", "logic", "members", "patterns", "permuting", "places",
    "printing", "reshaping", "sampling", "strides", "variates", "chunk", "dsplit", "hsplit",
    "split", "tensor_split", "unbind", "unstack", "vsplit",
]  # fmt: skip

_operators: dict[Callable[..., Any], Callable[..., Any]] = {}  # By function, and by operator.


def as_operator(function: Function, name: str | None) -> Function:
    """`function`, with operands cast as the policy has it for `name`. For None, nothing is cast."""

    @functools.wraps(function)
    def operator(*args: Any, **kwargs: Any) -> Any:
        if state.autocast is None:
            return function(*args, **kwargs)
        return state.autocast.call(name, function, args, kwargs)

    return cast(Function, operator)


def operator(name: str) -> Callable[[Function], Function]:
    """For what layers call in place of the public function `name`."""
    return functools.partial(as_operator, name=name)


def cast_for(name: str, *operands: Tensor) -> Sequence[Tensor]:
    """`operands` as the operator `name` gets them."""
    return operands if state.autocast is None else state.autocast.cast(name, operands)


def make_operators(namespace: str) -> None:
    """Replace the functions of a public module, also where they come from and among the methods."""
    public = vars(sys.modules[namespace])
    homes = [
        (path.rpartition(".")[2], vars(module))
        for path, module in list(sys.modules.items())
        if path.startswith((f"{_PACKAGE}._ops.", f"{namespace}."))
    ]
    uncast = {name for last, home in homes if last in _UNCAST for name in home.get("__all__", ())}
    uncast.update(_UNCAST)
    for name, function in public.items():
        if type(function) is FunctionType and function.__module__ != __name__:
            if function not in _operators:
                casts = name not in uncast and not name.endswith("_")
                made = as_operator(function, function.__name__ if casts else None)
                _operators[function] = _operators[made] = made
            public[name] = _operators[function]
    for _, home in homes:
        for name, function in home.items():
            if type(function) is FunctionType and function in _operators:
                is_own = function.__module__ == home["__name__"] or name in home.get("__all__", ())
                home[name] = _operators[function] if is_own else function
    for name, member in vars(Tensor).items():
        if type(member) is FunctionType and member in _operators and not name.startswith("__"):
            setattr(Tensor, name, _operators[member])


def _symbol(method: Callable[[Tensor, Any], Any], name: str) -> Callable[[Tensor, Any], Any]:
    """Oarlock's own formulas are written with symbols too, and must keep their precision."""

    @functools.wraps(method)
    def symbol(self: Tensor, other: Any) -> Any:
        if state.autocast is None or _is_formula(sys._getframe(1).f_globals.get("__name__", "")):
            return method(self, other)
        return state.autocast.call(name, method, (self, other), {})

    return symbol


def _is_formula(module: str) -> bool:
    package, _, rest = module.partition(".")
    return package == _PACKAGE and not rest.startswith("_tracing")  # That runs users' code.


def make_symbols_operators() -> None:
    """The same for `+`, `@` and the like."""
    for symbol, name in _SYMBOLS.items():
        for method in (f"__{symbol}__", f"__r{symbol}__"):
            setattr(Tensor, method, _symbol(getattr(Tensor, method), name))
