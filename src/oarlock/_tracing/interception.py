"""The hook through which a tracer hears of operators, and what it does with each kind."""

from __future__ import annotations

import math
import operator
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from .._core.frames import is_ours
from .._core.hooks import Hook, Operator
from .._core.state import state, using
from .._core.tensor import Size, Tensor
from ..nn import Layer
from ..optimizer import Optimizer
from ..optimizer.lr import LRScheduler
from . import control
from .callees import as_scalar, is_oarlock, rank_of
from .errors import TraceError
from .tracer import Tracer, Traits, active_tracer

_PACKAGE = __name__.partition(".")[0]
_UNTRACED = (f"{_PACKAGE}.jit", f"{_PACKAGE}.static", f"{_PACKAGE}._tracing", f"{_PACKAGE}._compat")
# Their code only stands in for some of Python's own.
_ON_BEHALF = ("_tracing.control", "_tracing.callees", "_tracing.runtime", "static.nn")
_OF_SIZES = {"shape", "numel", "rank", "is_empty", "size", "dim", "ndimension"}
_READS_THE_MODE = {"is_grad_enabled", "stop_gradient", "requires_grad", "trainable"}
_NEEDS_VALUES = {"__bool__", "__int__", "__float__", "__complex__", "__index__"}
_ONLY_SHOWS = {"__repr__", "__str__", "__format__"}
_EXPORTS = {"__array__", "tolist", "__dlpack__", "to_dlpack", "data_ptr", "gradient", "rows"}


def _shape(tracer: Tracer, x: Tensor) -> Size:
    tracer.pattern(x)
    symbol = tracer.symbol_of(x)
    if symbol is None or not symbol.variation:
        return Size(x._shape)
    sizes = tracer.call(operator.attrgetter("shape"), [x], kind=Traits.OF_SIZES)
    for axis in range(len(sizes)) if symbol.open_axes else ():
        sizes[axis].symbol.is_open = True
        if axis not in symbol.open_axes:
            sizes[axis] = sizes[axis].value
    return sizes


def _count(x: Tensor) -> int:
    return math.prod(x._shape)


def _value_is_needed(name: str) -> TraceError:
    what = "whether a tensor is true" if name == "__bool__" else "the values of a tensor"
    causes = "Compute it with Paddle's functions"
    if name == "__bool__":
        causes = (
            "A condition on a tensor converts in `if`, `while` and `and`/`or`, in a function whose "
            "source is in a file and that is no generator. Write it so"
        )
    problem = f"Python needs to know {what} here, which differs from call to call. {causes}"
    return TraceError.at(None, f"{problem}, or convert with full_graph=False.")


def traced_call(tracer: Tracer, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call one of Oarlock's functions, methods or getters."""
    return _call(tracer, function, function.__name__, args, kwargs)


def _call(tracer: Tracer, function: Any, name: str, args: Any, kwargs: Any) -> Any:
    x = args[0] if args and isinstance(args[0], Tensor) else None
    tracer.reads_mode |= name in _READS_THE_MODE
    if name == "in_dynamic_mode":
        return False
    if name == "is_grad_enabled":
        return bool(function())
    if function.__module__.startswith(_UNTRACED) or hasattr(function, "_only_delegates"):
        return function(*args, **kwargs)
    if x is None:
        return tracer.call(function, args, kwargs)
    if name in _ONLY_SHOWS:
        with using(state.backend):
            return function(*args, **kwargs)
    if name in _NEEDS_VALUES | _EXPORTS:
        if not tracer.is_from_sizes(x) or (name in _EXPORTS and tracer.variation_of(x)):
            raise _value_is_needed(name)
        value = tracer.call(function, args, kwargs, Traits.COUNTS)
        return tracer.guarded(value) if tracer.symbol_of(value) else value
    if name == "numpy":
        return tracer.call(_values, [x])
    if name == "item":
        return as_scalar(tracer, x if len(args) == 1 else tracer.call(_element, args))
    if name == "__len__" and x._shape:
        return operator.index(_shape(tracer, x)[0])
    if name == "__iter__":
        count = _shape(tracer, x)[0] if x.ndim else len(x)
        return iter(control.Counted(count, lambda i: tracer.call(operator.getitem, [x, i])))
    if name in ("dim", "ndimension"):
        return rank_of(tracer, x)
    symbol = tracer.symbol_of(x)
    is_outer = symbol is None or symbol.register in tracer.arguments
    if is_outer and name in ("set stop_gradient", "set requires_grad"):
        return tracer.call(function, args, kwargs, Traits.EFFECT)
    return tracer.call(
        function, args, kwargs, Traits.OF_SIZES if name in _OF_SIZES else Traits.PLAIN
    )


def _values(x: Tensor) -> Tensor:
    return x.detach().clone()


def _element(x: Tensor, *position: int) -> Tensor:
    return x.flatten()[position[0]] if len(position) == 1 else x[position]


class TracingHook(Hook):
    """For the calls that rewritten code does not announce: symbols, and all from other code.

    `callee` says what to call in place of a function. `beneath` gets what is not traced.
    """

    def __init__(self, callee: Callable[[Any], Any], beneath: Hook) -> None:
        self._callee, self._beneath = callee, beneath

    def __getattr__(self, name: str) -> Any:
        return getattr(self._beneath, name)

    def call(self, operator: Operator, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        tracer, name = active_tracer(), operator.name
        if tracer is not None and args and isinstance(args[0], (Layer, Optimizer, LRScheduler)):
            return self._callee(types.MethodType(operator.entry, args[0]))(*args[1:], **kwargs)
        if tracer is None or _is_internal(sys._getframe(2)):
            return self._beneath.call(operator, args, kwargs)
        if name == "get shape":
            return _shape(tracer, *args)
        if name == "get size" and tracer.variation_of(args[0]):
            return tracer.call(_count, args, kind=Traits.OF_SIZES)
        return _call(tracer, operator.entry, name.removeprefix("get "), args, kwargs)

    def call_layer(self, layer: Any, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tracer = active_tracer()
        if tracer is None:
            return self._beneath.call_layer(layer, inputs, kwargs)
        tracer.uses_layer(layer)
        hooks = [*layer._forward_pre_hooks.values(), *layer._forward_post_hooks.values()]
        if hooks and all(is_oarlock(hook.function) for hook in hooks):
            return tracer.call(types.MethodType(Layer.__call__, layer), inputs, kwargs)
        tracer.reads.add_attribute(type(layer), "forward")
        return layer._forward_with_hooks(self._callee(layer.forward), inputs, kwargs, self._callee)


def _is_internal(caller: types.FrameType) -> bool:
    """Oarlock's code reads sizes unseen, so following its calls would make a wrong script.

    Where it uses a traced tensor outside any operator, the trace is given up.
    """
    return is_ours(caller) and not caller.f_globals["__name__"].endswith(_ON_BEHALF)
