"""Converting functions and layers, and switching that on and off."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from .._core.devices import HOST, manager
from .._ops.places import as_device, names_a_place
from .._tracing.callees import IGNORED_MODULES, NOT_CONVERTED
from ..nn import Layer
from ._function import StaticFunction

__all__ = [
    "enable_to_static",
    "explain",
    "ignore_module",
    "not_to_static",
    "set_code_level",
    "set_verbosity",
    "to_static",
]


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: Any = None,
    backend: str | None = "CINN",
    *,
    full_graph: bool | None = None,
    **kwargs: Any,
) -> Any:
    """Compile a function, a method or (in place) a layer. It gives eager mode's results.

    By default Python runs on every call, and the operations between two values that it reads run
    as one compiled segment. With `full_graph`, Python runs once for each kind of call, and
    conditions on tensors become branches and loops. `build_strategy` and `backend` are hints.
    """
    if kwargs.pop("property", False):
        raise NotImplementedError("to_static: property=True is not supported.")
    for name in kwargs:
        raise TypeError(f"to_static() got an unexpected keyword argument {name!r}")
    if backend not in (None, "CINN", "PHI"):
        raise ValueError(f"to_static: backend must be 'CINN', 'PHI' or None, but got {backend!r}.")
    if input_spec is not None and not isinstance(input_spec, (list, tuple)):
        raise TypeError(f"to_static: input_spec must be a list, not {type(input_spec).__name__}.")
    if function is None:
        return functools.partial(to_static, input_spec=input_spec, full_graph=full_graph)
    if isinstance(function, Layer):
        vars(function)["forward"] = to_static(function.forward, input_spec, full_graph=full_graph)
        return function
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(to_static(function.__func__, input_spec, full_graph=full_graph))
    if isinstance(function, StaticFunction):
        function = function.dygraph_function
    if not callable(function) or isinstance(function, type):
        raise TypeError(f"to_static: expected a function or a Layer, but got {function!r}.")
    return StaticFunction(function, input_spec, bool(full_graph))


def not_to_static(func: Callable[..., Any] | None = None) -> Any:
    """Leave a function's Python as it is. Its operations on tensors are still compiled."""
    if func is None:
        return not_to_static
    NOT_CONVERTED.add(getattr(func, "__func__", func))
    return func


def ignore_module(modules: Sequence[ModuleType]) -> None:
    """`not_to_static` for all the functions of some modules."""
    IGNORED_MODULES.update(module.__name__ for module in modules)


def enable_to_static(enable_to_static_bool: bool) -> None:
    """With False, converted functions run eagerly."""
    if not isinstance(enable_to_static_bool, bool):
        raise TypeError(f"enable_to_static: expected a bool, but got {enable_to_static_bool!r}.")
    StaticFunction.is_enabled = enable_to_static_bool


class _Report(str):
    """Text that a prompt shows as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def explain(function: Any) -> str:
    """How a converted function or layer, or a graphed layer, has run so far.

    It lists the graphs, their fused kernels, and each graph break, fallback and recompilation.
    Given an accelerator, it does so for the eager code there.
    """
    if names_a_place(function) and (device := as_device("explain", function)) != HOST:
        return _Report("\n\n".join(manager().open(device).explanation()))
    subject = function if hasattr(function, "_explanation") else getattr(function, "forward", None)
    if not hasattr(subject, "_explanation"):
        raise TypeError(
            "explain: expected the result of to_static, or a CUDAGraphedLayer, but got "
            f"{type(function).__name__}."
        )
    return _Report("\n\n".join(subject._explanation()))  # type: ignore[union-attr]


def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """A hint for Paddle's logs. Use `explain`."""


def set_code_level(level: int = 100, also_to_stdout: bool = False) -> None:
    """A hint for Paddle's logs. Use `explain`."""
