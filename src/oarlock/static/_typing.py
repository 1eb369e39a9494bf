"""Finding the types of a call's results, without running it if that can be done."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._compiler.trees import mapped
from .._core.dims import is_open
from .._core.shapes import Spec
from .._core.state import hooked, open_to, recording, state, using
from .._core.tensor import Tensor, wrap
from .._exchange.export.builder import Builder, declared
from .._exchange.export.errors import NoCounterpart
from .._tracing.dry_runs import DryRun, DryRunWatcher
from ._program import Variable, variables_in

_EXAMPLE_SIZE = 2


class Typed:
    """A result's spec, as one leaf."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec


def _with_leaves(found: Any) -> Any:
    if isinstance(found, Spec):
        return Typed(declared(found))
    if isinstance(found, (list, tuple)):
        return getattr(found, "_make", type(found))(map(_with_leaves, found))
    if isinstance(found, dict):
        return type(found)((key, _with_leaves(item)) for key, item in found.items())
    if isinstance(found, Tensor):
        return _with_leaves(found._spec)
    if is_open(found):
        raise NoCounterpart("it gives Python a number that varies")
    return found


def _from_example(function: Callable[..., Any], arguments: Any) -> Any:
    """Only a result's dtype and number of axes are believed."""

    def example(x: Any) -> Any:
        if type(x) is not Variable:
            return x
        shape = [_EXAMPLE_SIZE if size < 0 else size for size in x._shape]
        return wrap(state.backend.literal(np.ones(shape, x.dtype._numpy)))

    def typed(y: Any) -> Any:
        if isinstance(y, Tensor):
            return Typed(Spec((-1,) * y.ndim, y.dtype))
        if y is not None and variables_in(arguments):
            variables_in(arguments)[0].force(y)
        return y

    with using(DryRun(state.backend), DryRunWatcher()):
        args, kwargs = mapped(example, arguments)
        return mapped(typed, function(*args, **kwargs))


def types_of(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """What `function` returns, with a `Typed` for each tensor."""
    b, values = Builder(state.backend.on_host()), dict[int, Any]()

    def value(x: Any) -> Any:
        is_typed = type(x) is Variable or (isinstance(x, Tensor) and state.backend.device)
        return values.setdefault(id(x), b.new(x._spec)) if is_typed else x

    with hooked(None), recording(False):
        try:
            with open_to(b.facts):
                return _with_leaves(b.types_of(function, *mapped(value, (tuple(args), kwargs))))
        except NoCounterpart:
            return _from_example(function, (tuple(args), kwargs))
