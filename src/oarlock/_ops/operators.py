"""The entry point that every call of the API passes.

`auto_cast`, the tracer and the exporter all take hold here, and cost nothing more while none of
them is at work. An operator is made once, when its module is imported.

A module lists in `__uncast__` the functions that `auto_cast` leaves alone, because they only make,
convert, compare or view tensors.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, cast

from .._core.hooks import Operator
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
_CAST_SYMBOLS = {f"__{r}{symbol}__": name for symbol, name in _SYMBOLS.items() for r in ("", "r")}
# Members that concern no values. `ndim` is read so often that the tracer sees to it otherwise.
_NO_OPERATORS = {
    "__getattr__", "__hash__", "__init__", "__init_subclass__", "__reduce_ex__", "dtype", "name",
    "ndim",
}  # fmt: skip
# The modules whose operators only compute, so that a back end may `recall` them.
_PURE = {
    *(f"_ops.{name}" for name in (
        "arithmetic", "broadcasting", "creation", "einsum", "families", "gathering", "indexing",
        "joining", "logic", "norms", "permuting", "products", "reductions", "reshaping",
        "scattering", "search",
    )),
    *(f"nn.functional._{name}" for name in (
        "activation", "attention", "classification", "common", "conv", "loss", "norm", "padding",
        "pooling", "resize",
    )),
    "_primitives.elementwise",
}  # fmt: skip

_entries: dict[Callable[..., Any], Callable[..., Any]] = {}  # By function, and by entry.


def _is_pure(function: Callable[..., Any], name: str) -> bool:
    works_in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
    return function.__module__.partition(".")[2] in _PURE and not works_in_place


def _entry(function: Function, name: str, casts_as: str | None, is_whole: bool) -> Function:
    is_pure = _is_pure(function, name)

    @functools.wraps(function)
    def entry(*args: Any, **kwargs: Any) -> Any:
        hook = state.hook or state.autocast
        if hook is not None:
            return hook.call(operator, args, kwargs)
        return (
            state.backend.recall(function, args, kwargs) if is_pure else function(*args, **kwargs)
        )

    operator = vars(entry)["_operator"] = Operator(name, function, entry, casts_as, is_whole)
    return cast(Function, entry)


def _symbol_entry(method: Callable[[Any, Any], Any], name: str) -> Callable[[Any, Any], Any]:
    """The same for a method with one argument, in half the time."""

    @functools.wraps(method)
    def entry(self: Tensor, other: Any, /) -> Any:
        hook = state.hook or state.autocast
        if hook is not None:
            return hook.call(operator, (self, other), {})
        return state.backend.recall(method, (self, other), None)

    casts_as = _CAST_SYMBOLS.get(name)
    operator = vars(entry)["_operator"] = Operator(name, method, entry, casts_as, bool(casts_as))
    return entry


def _getter_entry(getter: Callable[[Any], Any], name: str) -> Callable[[Any], Any]:
    @functools.wraps(getter)
    def entry(self: Tensor, /) -> Any:
        hook = state.hook
        return getter(self) if hook is None else hook.call(operator, (self,), {})

    operator = vars(entry)["_operator"] = Operator(f"get {name}", getter, entry, None, False)
    return entry


def operator(name: str) -> Callable[[Function], Function]:
    """For what layers call in place of the public function `name`."""
    return lambda function: _entry(function, function.__name__, name, True)


def composite(function: Function, name: str = "") -> Function:
    """For a function or method in which `auto_cast` applies to each operator that it calls."""
    return _entry(function, name or function.__name__, None, False)


def delegating(function: Function) -> Function:
    """A trace does not record calls of `function`, but those that it makes known to the tracer."""
    vars(function)["_only_delegates"] = True
    return function


def cast_for(name: str, *operands: Tensor) -> Sequence[Tensor]:
    """`operands` as the operator `name` gets them."""
    return operands if state.autocast is None else state.autocast.cast(name, operands)


def make_operators(namespace: str) -> None:
    """Replace the functions of a public module, also where they come from and among the methods."""
    public = vars(sys.modules[namespace])
    prefixes = (f"{_PACKAGE}._ops.", f"{namespace}.")
    homes = [vars(each) for path, each in list(sys.modules.items()) if path.startswith(prefixes)]
    uncast = {name for home in homes for name in home.get("__uncast__", ())}
    for name, function in public.items():
        if type(function) is FunctionType and not hasattr(function, "_operator"):
            if function not in _entries:
                casts = name not in uncast and not name.endswith("_")
                label = function.__name__
                _entries[function] = _entry(function, label, label if casts else None, True)
            public[name] = _entries[function]
    for home in homes:
        for name, function in home.items():
            if type(function) is FunctionType and function in _entries:
                is_own = function.__module__ == home["__name__"] or name in home.get("__all__", ())
                home[name] = _entries[function] if is_own else function
    for name, member in vars(Tensor).items():
        if type(member) is FunctionType and member in _entries and not name.startswith("__"):
            setattr(Tensor, name, _entries[member])


def make_composites(namespace: str) -> None:
    """Make each function of a public module a `composite`."""
    public = vars(sys.modules[namespace])
    for name in public.get("__all__") or [name for name in public if not name.startswith("_")]:
        if type(function := public[name]) is FunctionType and not hasattr(function, "_operator"):
            public[name], home = composite(function), vars(sys.modules[function.__module__])
            if home.get(name) is function:
                home[name] = public[name]


def make_members_operators(cls: type) -> None:
    """The methods, symbols and properties of a class of tensors, once it has them all."""
    for name, member in list(vars(cls).items()):
        if name in _NO_OPERATORS or (name.startswith("_") and not name.endswith("__")):
            continue
        if isinstance(member, property) and member.fget is not None:
            setter = member.fset and _entry(member.fset, f"set {name}", None, False)
            setattr(cls, name, property(_getter_entry(member.fget, name), setter))
        elif type(member) is FunctionType and name in (*_CAST_SYMBOLS, "__getitem__"):
            setattr(cls, name, _symbol_entry(member, name))
        elif type(member) is FunctionType and not hasattr(member, "_operator"):
            setattr(cls, name, _entry(member, name, None, False))
