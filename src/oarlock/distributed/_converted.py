"""How the API behaves in traced code, so that every call reaches the other ranks exactly once.

A trace repeats a call on copies of its lists, and dry-runs branches that may not be taken. That
suits a blocking collective on tensors, which is a primitive. Anything else needs its Python.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

from .._compiler.trees import mapped
from .._core.repeating import unrepeatable
from .._ops.arguments import Function
from .._ops.operators import delegating
from .._tracing import runtime
from .._tracing.tracer import Tracer, active_tracer, concrete


def scripted(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)`, now and in each run of the trace that is being made, if one is."""
    tracer = active_tracer()
    return function(*args) if tracer is None else tracer.call(function, args)


def _untraced(tracer: Tracer, function: Any, args: Any, kwargs: Any, how: str = "") -> Any:
    def actual(value: Any) -> Any:
        if type(value) is list:  # It may be there to be filled.
            value[:] = mapped(concrete, value)
        return mapped(concrete, value)

    tracer.abandon(f"it calls {function.__name__}{how}")
    with tracer.busy():
        return function(*map(actual, args), **{key: actual(x) for key, x in kwargs.items()})


def needs_python(function: Function) -> Function:
    """Converted code that calls `function` runs its Python every time."""

    @delegating
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if tracer := active_tracer():
            return _untraced(tracer, function, args, kwargs)
        unrepeatable(f"it calls {function.__name__}")
        return function(*args, **kwargs)

    return cast("Function", call)


def traceable(fills: str = "") -> Callable[[Function], Function]:
    """For a collective with `sync_op`. Its parameter `fills` may be a list for the results."""

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def with_list(**arguments: Any) -> Any:
            return function(**arguments), arguments[fills]

        @delegating
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            tracer = active_tracer()
            if tracer is None:
                return function(*args, **kwargs)
            arguments = inspect.signature(function).bind(*args, **kwargs).arguments
            if not arguments.get("sync_op", True):
                return _untraced(tracer, function, args, kwargs, " with sync_op=False")
            if not isinstance(arguments.get(fills), list):
                return tracer.call(function, args, kwargs)
            task, runtime.target(arguments[fills])[:] = tracer.call(with_list, (), arguments)
            return task

        return call

    return decorate
