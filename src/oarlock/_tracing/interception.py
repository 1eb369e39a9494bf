"""While any thread traces, the API and the methods of Tensor report to its tracer.

They are wrapped only for that long, so that eager code pays nothing.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

from .._core.frames import is_ours
from .._core.state import state, using
from .._core.tensor import Size, Tensor
from ..nn import Layer
from ..nn._blame import blame
from ..nn._parameter import Parameter
from ..optimizer import Optimizer
from ..optimizer.lr import LRScheduler
from . import control
from .callees import as_scalar, is_oarlock
from .errors import TraceError
from .symbols import Variation
from .tracer import Nature, Tracer, active_tracer

_PACKAGE = __name__.partition(".")[0]
_UNTRACED = (f"{_PACKAGE}.jit", f"{_PACKAGE}.static", f"{_PACKAGE}._tracing", f"{_PACKAGE}._compat")
_METHODS = [(LRScheduler, "step"), (Layer, "clear_gradients")]
_METHODS += [(Optimizer, name) for name in ("step", "clear_grad", "minimize")]
_KEPT = {
    "__init__",
    "__hash__",
    "__getattr__",
    "__reduce_ex__",
    "dtype",
    "name",
    "__init_subclass__",
}
_OF_SIZES = {"shape", "numel", "rank", "is_empty", "size", "ndim", "dim", "ndimension"}
_READS_THE_MODE = {"is_grad_enabled", "stop_gradient", "requires_grad", "trainable"}
_NEEDS_VALUES = {"__bool__", "__int__", "__float__", "__complex__", "__index__"}
_ONLY_SHOWS = {"__repr__", "__str__", "__format__"}
_EXPORTS = {"__array__", "tolist", "__dlpack__", "to_dlpack", "data_ptr", "gradient", "rows"}

_remembered = functools.lru_cache(maxsize=1 << 13)  # Each trace meets the same 2,000 functions.
_is_oarlock = _remembered(is_oarlock)


def _shape(tracer: Tracer, x: Tensor) -> Size:
    tracer.pattern(x)
    symbol = tracer.symbol_of(x)
    if symbol is None or not symbol.variation:
        return Size(x._shape)
    sizes = tracer.call(operator.attrgetter("shape"), [x], kind=Nature.OF_SIZES)
    for axis in range(len(sizes)) if symbol.open_axes else ():
        sizes[axis].symbol.is_open = True
        if axis not in symbol.open_axes:
            sizes[axis] = sizes[axis].value
    return sizes


def _count(x: Tensor) -> int:
    return int(x.size)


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
        value = tracer.call(function, args, kwargs, Nature.COUNTS)
        return tracer.guarded(value) if tracer.symbol_of(value) else value
    if name == "numpy":
        return tracer.call(_values, [x])
    if name == "item":
        return as_scalar(tracer, x if len(args) == 1 else tracer.call(_element, args))
    if name == "__len__" and x.ndim:
        return operator.index(_shape(tracer, x)[0])
    if name == "__iter__":
        count = _shape(tracer, x)[0] if x.ndim else len(x)
        return iter(control.Counted(count, lambda i: tracer.call(operator.getitem, [x, i])))
    if name in ("ndim", "dim", "ndimension"):
        return len(_shape(tracer, x) if tracer.variation_of(x) is Variation.DATA else x._shape)
    symbol = tracer.symbol_of(x)
    is_outer = symbol is None or symbol.register in tracer.arguments
    if is_outer and name in ("set stop_gradient", "set requires_grad"):
        return tracer.call(function, args, kwargs, Nature.EFFECT)
    return tracer.call(
        function, args, kwargs, Nature.OF_SIZES if name in _OF_SIZES else Nature.PLAIN
    )


def _values(x: Tensor) -> Tensor:
    return x.detach().clone()


def _element(x: Tensor, *position: int) -> Tensor:
    return x.flatten()[position[0]] if len(position) == 1 else x[position]


@_remembered
def _wrapped(function: Any, name: str) -> Any:
    @functools.wraps(function)
    def intercepted(*args: Any, **kwargs: Any) -> Any:
        tracer = active_tracer()
        if tracer is None or (is_ours(sys._getframe(1)) and not _is_on_behalf(sys._getframe(1))):
            return function(*args, **kwargs)
        if name == "get shape":
            return _shape(tracer, *args)
        if name == "get size" and tracer.variation_of(args[0]):
            return tracer.call(_count, args, kind=Nature.OF_SIZES)
        return _call(tracer, function, name.removeprefix("get "), args, kwargs)

    intercepted._intercepts = True  # type: ignore[attr-defined]
    return intercepted


def _is_on_behalf(frame: types.FrameType) -> bool:
    """Whether Oarlock's code in `frame` only stands in for some of Python's own."""
    return frame.f_globals["__name__"].endswith(
        ("_tracing.control", "_tracing.callees", "_tracing.runtime", "static.nn")
    )


def _call_layer(original: Any, callee: Callable[[Any], Any]) -> Any:
    def __call__(self: Layer, /, *inputs: Any, **kwargs: Any) -> Any:
        tracer = active_tracer()
        if tracer is None:
            return original(self, *inputs, **kwargs)
        tracer.uses_layer(self)
        hooks = [*self._forward_pre_hooks.values(), *self._forward_post_hooks.values()]
        if hooks and all(is_oarlock(hook.function) for hook in hooks):
            return tracer.call(types.MethodType(original, self), inputs, kwargs)
        tracer.reads.add_attribute(type(self), "forward")
        outer, state.layer = state.layer, self._full_name
        try:
            return self._forward_with_hooks(callee(self.forward), inputs, kwargs, callee)
        except (ValueError, TypeError, IndexError) as error:
            blame(error, self, __call__.__code__)
            raise
        finally:
            state.layer = outer

    __call__._intercepts = True  # type: ignore[attr-defined]
    return __call__


def _call_method(original: Any, callee: Callable[[Any], Any]) -> Any:
    """For code without source, whose calls the rewrite does not see."""

    @functools.wraps(original)
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return callee(types.MethodType(original, self))(*args, **kwargs)

    method._intercepts = True  # type: ignore[attr-defined]
    return method


def _replacements(callee: Callable[[Any], Any]) -> Iterator[tuple[Any, str, Any, Any]]:
    """Each holder and name, with what is there and what is to be."""
    yield Layer, "__call__", Layer.__call__, _call_layer(Layer.__call__, callee)
    for owner, name in _METHODS:
        yield owner, name, vars(owner)[name], _call_method(vars(owner)[name], callee)
    for cls in (Tensor, Parameter):
        for name, member in vars(cls).items():
            if name in _KEPT or (name.startswith("_") and not name.endswith("__")):
                continue
            if isinstance(member, property):
                setter = member.fset and _wrapped(member.fset, f"set {name}")
                yield cls, name, member, property(_wrapped(member.fget, f"get {name}"), setter)
            elif isinstance(member, types.FunctionType):
                yield cls, name, member, _wrapped(member, name)
    for path, module in list(sys.modules.items()):
        if (
            path.partition(".")[0] == _PACKAGE
            and "._" not in path
            and not path.startswith(_UNTRACED)
        ):
            for name in getattr(module, "__all__", None) or vars(module):
                member = vars(module).get(name)
                if (
                    isinstance(member, types.FunctionType)
                    and not name.startswith("_")
                    and _is_oarlock(member)
                ):
                    yield module, name, member, _wrapped(member, member.__name__)


class _Patches:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._replaced: list[tuple[Any, str, Any, Any]] = []

    @contextlib.contextmanager
    def applied(self, callee: Callable[[Any], Any]) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._replaced = list(_replacements(callee))
                for holder, name, _, replacement in self._replaced:
                    setattr(holder, name, replacement)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                for holder, name, original, replacement in (
                    self._replaced if not self._users else ()
                ):
                    if vars(holder).get(name) is replacement:
                        setattr(holder, name, original)


intercepting = _Patches().applied
