"""The callable that `to_static` returns."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._compiler.deferring import Segments
from .._compiler.journal import Budget, Journal
from .._compiler.trees import leaves_of, mapped, split
from .._core.frames import keep_source
from .._core.state import state
from .._core.tensor import Tensor
from .._core.views import as_whole_if_alone
from .._ops.conversion import to_tensor
from .._tracing import runtime
from .._tracing.errors import Stale
from .._tracing.guards import Retries
from .._tracing.session import traced
from .._tracing.tracer import active_tracer
from .._tracing.traces import Trace
from ..nn._parameter import Parameter
from ._programs import ConcreteProgram, ProgramView, Value
from ._specs import OpenAxes

_MAX_SIGNATURES, _MAX_TRACES = 64, 32  # The second is for one signature.
_MAX_ABANDONED = 2  # The first trace may only have met state that was still being made.
_CLOSED: frozenset[int] = frozenset()


class _Bound(dict[Any, Any]):
    """An object's converted methods. A copy of the object converts its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Bound, ()


class StaticFunction:
    """A function or method that runs compiled. `dygraph_function` is the original."""

    is_enabled = True
    _traces_itself = True
    _latest: Any = None  # The specs of the latest call's arguments, for `jit.save`.

    def __init__(
        self, function: Callable[..., Any], input_spec: Sequence[Any] | None, full_graph: bool
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.dygraph_function, self.input_spec, self.full_graph = function, input_spec, full_graph
        self._title = getattr(function, "__qualname__", type(function).__name__)
        self._journal = Journal()
        self._segments = Segments(self._journal)
        self._traces: dict[Hashable, list[Trace]] = {}
        self._budgets: dict[int, Budget] = {}
        self._abandoned, self._retries = 0, Retries()
        keep_source(getattr(function, "__module__", ""))

    @functools.cached_property
    def _open_axes(self) -> OpenAxes:
        return OpenAxes(self.dygraph_function, self.input_spec or ())

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None or inspect.ismethod(self.dygraph_function):
            return self
        if not hasattr(instance, "__dict__") or isinstance(instance, type):
            return types.MethodType(self, instance)
        methods = vars(instance).setdefault("_converted_methods", _Bound())
        bound = methods.get(self)
        if bound is None or bound.dygraph_function.__self__ is not instance:
            method = types.MethodType(self.dygraph_function, instance)
            bound = methods[self] = StaticFunction(method, self.input_spec, self.full_graph)
        return bound

    def __reduce__(self) -> Any:
        module = sys.modules.get(self.__module__)
        if getattr(module, self._title, None) is self:
            return self._title
        return StaticFunction, (self.dygraph_function, self.input_spec, self.full_graph)

    def rollback(self) -> Callable[..., Any]:
        """The original function, which also takes this one's place on its layer."""
        layer = getattr(self.dygraph_function, "__self__", None)
        name = getattr(self.dygraph_function, "__name__", "")
        if hasattr(layer, "__dict__") and getattr(layer, name, None) is self:
            vars(layer)[name] = self.dygraph_function
        return self.dygraph_function

    @property
    def code(self) -> str:
        """The source of the function."""
        return inspect.getsource(self.dygraph_function)

    @functools.cached_property
    def concrete_program(self) -> ConcreteProgram:
        """The function's export, for its `input_spec` or else for its latest call so far."""
        from ._saving import program_of  # That module builds on this one.

        return ConcreteProgram(program_of(self))

    @property
    def main_program(self) -> ProgramView:
        return self.concrete_program.main_program

    @property
    def inputs(self) -> list[Value]:
        return self.concrete_program.inputs

    @property
    def outputs(self) -> list[Value]:
        return self.concrete_program.outputs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self.dygraph_function
        if not StaticFunction.is_enabled:
            return function(*args, **kwargs)
        if state.watcher is not None and active_tracer():
            return runtime.callee(function)(*args, **kwargs)
        result = self._converted(args, kwargs)
        if state.watcher is None:  # The results of Paddle's graphs are contiguous.
            for x in (result,) if type(result) is Tensor else leaves_of(result):
                if type(x) is Tensor and x._view is not None and not x.is_contiguous():
                    as_whole_if_alone(x)
        return result

    def _converted(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function = self.dygraph_function
        self._latest = None if kwargs else [x._spec if type(x) is Tensor else None for x in args]
        if not self.full_graph or self._abandoned >= _MAX_ABANDONED or state.packer is not None:
            return self._recorded(args, kwargs)
        if kwargs or self.input_spec or not all(type(x) is Tensor for x in args):
            arguments = mapped(_as_tensor, (args, kwargs))
            tensors: list[Tensor] = []
            structure: Hashable = split(arguments, tensors, keeps=Parameter)
            if any(x._stored is not x for x in tensors):
                return self._recorded(*arguments)
            open_axes = self._open_axes.of(arguments[0], arguments[1], tensors)
            specs = list(map(_open_spec, tensors, open_axes))
        else:
            arguments, tensors, structure, open_axes = (args, kwargs), list(args), None, []
            specs = [(x._data.shape, x._data.dtype, x._fresh()._edge is None) for x in args]
        key = (structure, state.autocast, *specs)
        reason = None
        for trace in self._traces.get(key, ()):
            inputs = trace.inputs(tensors)
            if inputs is not None:
                self._retries.note_hit()
                try:
                    return trace.run(inputs)
                except Stale as stale:
                    if not stale.is_harmless:
                        raise stale.as_error() from None
                    reason = str(stale)
        if state.watcher is not None:  # It is part of a capture, where nothing can be traced.
            return function(*args, **kwargs)
        if self._traces:
            shapes = ", ".join(f"{x.dtype._label}{list(x._shape)}" for x in tensors)
            if key in self._traces and reason is None:
                latest = self._traces[key][0]
                reason = latest.what_changed()
                if not self._retries.allows(latest.guards):
                    self._journal.note("fallback", f"Python runs {self._title} while {reason}")
                    return self._recorded(*arguments)
            new = f"it is called with new arguments or in a new mode: {shapes[:200]}"
            self._journal.note("new trace", reason or new)
        return self._trace(key, arguments, tensors, open_axes or [_CLOSED] * len(tensors))

    def _recorded(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if state.backend.defers:
            return self.dygraph_function(*args, **kwargs)
        return self._segments.run(self.dygraph_function, *args, **kwargs)

    def _trace(
        self, key: Hashable, arguments: Any, tensors: list[Tensor], open_axes: list[frozenset[int]]
    ) -> Any:
        result, trace = traced(self.dygraph_function, arguments, open_axes)
        if not isinstance(trace, str):
            trace = trace.guards.too_large() or trace
        if isinstance(trace, str):
            self._abandoned += 1
            self._journal.note("fallback", f"Python runs {self._title} each time, as {trace}")
            return result
        self._traces[key] = [trace, *self._traces.pop(key, ())][:_MAX_TRACES]
        if len(self._traces) > _MAX_SIGNATURES:
            self._traces.pop(next(iter(self._traces)), None)
        trace.compile(self._title, self._journal, self._budgets)
        trace.prepare(tensors)
        return result

    def _explanation(self) -> list[str]:
        traces = [trace for each in self._traces.values() for trace in each]
        heading = (
            f"{self._title}: full_graph={self.full_graph}, {len(traces)} traces, "
            f"{self._journal.compilations} compilations"
        )
        scripts = ["\n".join(["Script:", *trace.body.lines()]) for trace in traces]
        return [heading, *scripts, *self._journal.sections()]


def _as_tensor(value: Any) -> Any:
    return to_tensor(value) if isinstance(value, np.ndarray) else value


def _open_spec(x: Tensor, axes: frozenset[int]) -> Hashable:
    shape = tuple(None if axis in axes else size for axis, size in enumerate(x._shape))
    return shape, x.dtype, x.stop_gradient
