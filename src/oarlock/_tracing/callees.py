"""What traced code really calls when it calls something."""

from __future__ import annotations

import builtins
import functools
import inspect
import math
import operator
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from .._compiler.trees import leaves_of, mapped
from .._core.frames import is_library
from .._core.tensor import Tensor
from ..nn import Layer, Sequential
from ..optimizer import Optimizer
from ..optimizer.lr import LRScheduler
from . import control, sources
from .slots import Attribute, Contents, Item
from .symbols import Number, Spread, Variation, has_spread
from .tracer import Tracer, Traits

_PACKAGE = __name__.partition(".")[0]
# Their functions are called as they are. What they do to tensors is still traced.
IGNORED_MODULES = {
    *sys.stdlib_module_names - {"__main__", "test"},
    "numpy",
    "scipy",
    "PIL",
    "tqdm",
    "einops",
}
NOT_CONVERTED: weakref.WeakSet[Any] = weakref.WeakSet()
_EFFECTS = {
    LRScheduler: {"step", "__call__", "get_lr"},
    Optimizer: {"set_lr", "get_lr"},
    Layer: {"train", "eval"},
}
_CHANGES_A_LIST = {"append", "extend", "insert", "pop", "clear", "remove", "reverse", "sort"}
_CHANGES_A_DICT = {"update", "setdefault", "pop", "popitem", "clear"}
_TAKE_A_FUNCTION = (map, filter, functools.reduce)
_UFUNCS = {
    "absolute": "abs",
    "negative": "neg",
    "power": "pow",
    "arctan": "atan",
    "true_divide": "divide",
}


def _module_of(function: Any) -> str:
    return getattr(function, "__globals__", {}).get("__name__") or ""


def is_oarlock(function: Any) -> bool:
    return _module_of(inspect.unwrap(function)).partition(".")[0] == _PACKAGE


def _is_operator(function: Any) -> bool:
    return getattr(getattr(function, "_operator", None), "entry", None) is function


def rank_of(tracer: Tracer, x: Tensor) -> int:
    """Where it may depend on the data, reading the shape has the script check it."""
    return len(x.shape if tracer.variation_of(x) is Variation.DATA else x._shape)


def _is_ignored(function: Any) -> bool:
    parts = _module_of(function).split(".")
    return any(".".join(parts[: i + 1]) in IGNORED_MODULES for i in range(len(parts)))


def _is_traced(value: Any) -> bool:
    return isinstance(value, Tensor) or type(value) in (Number, Spread)


def converted(tracer: Tracer, function: Any, runtime: types.ModuleType) -> Any:
    kind = type(function)
    if kind is functools.partial:
        inner = converted(tracer, function.func, runtime)
        return functools.partial(inner, *function.args, **function.keywords)
    if any(function is each for each in _TAKE_A_FUNCTION):
        return lambda first, *rest: function(converted(tracer, first, runtime), *rest)
    if function is np.prod:
        return functools.partial(_product, tracer)
    if kind is types.BuiltinFunctionType or isinstance(function, (type, np.ufunc)):
        return _native(tracer, function)
    if kind is types.MethodType:
        return _method(tracer, function, runtime)
    if kind is types.FunctionType:
        if _is_operator(function) or function is Layer.__call__:  # The hook hears of it.
            return function
        if function in NOT_CONVERTED:
            return _unconverted(tracer, function)
        if is_oarlock(function):
            from .interception import traced_call

            return functools.partial(traced_call, tracer, function)
        if _is_ignored(function):
            return function if is_library(_module_of(function)) else _unconverted(tracer, function)
        tracer.reads.add_variables(function)
        return sources.rewritten(function, runtime) or _unconverted(tracer, function)
    call = inspect.getattr_static(kind, "__call__", None)
    if type(call) is not types.FunctionType or getattr(kind, "_traces_itself", False):
        return function
    return _method(tracer, types.MethodType(call, function), runtime)


def _unconverted(tracer: Tracer, function: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        tracer.reads.add_reachable([function, *args, *kwargs.values()])
        for x in leaves_of((args, kwargs)):
            if isinstance(x, Tensor):
                rank_of(tracer, x)
        return function(*args, **kwargs)

    return call


def _method(tracer: Tracer, method: Any, runtime: types.ModuleType) -> Any:
    function, owner = method.__func__, method.__self__
    is_heard = function is Layer.__call__ or (isinstance(owner, Tensor) and _is_operator(function))
    if type(function) is not types.FunctionType or is_heard:
        return method
    if isinstance(owner, Layer):
        tracer.uses_layer(owner)
    if any(
        isinstance(owner, cls) and function.__name__ in names for cls, names in _EFFECTS.items()
    ):
        for layer in owner.sublayers() if isinstance(owner, Layer) else ():
            tracer.uses_layer(layer)
        return lambda *args, **kwargs: tracer.call(method, args, kwargs, Traits.EFFECT)
    if not is_oarlock(function):
        return types.MethodType(converted(tracer, function, runtime), owner)
    if function is Sequential.forward or getattr(function, "_only_delegates", False):
        return method
    for layer in owner.sublayers() if isinstance(owner, Layer) else ():
        tracer.uses_layer(layer)
    return lambda *args, **kwargs: tracer.call(method, args, kwargs)


def _native(tracer: Tracer, function: Any) -> Any:
    owner, name = getattr(function, "__self__", None), function.__name__
    if isinstance(owner, list) and name in _CHANGES_A_LIST:
        tracer.will_assign(Contents(owner))
        if has_spread(owner) and name not in ("append", "extend", "clear"):
            return functools.partial(_change_open_list, tracer, owner, name)
    elif isinstance(owner, dict) and name in _CHANGES_A_DICT:
        return functools.partial(_change_dict, tracer, owner, function)
    if isinstance(function, type) and function.__module__.partition(".")[0] == _PACKAGE:
        return function if not issubclass(function, Layer) else _with_guards(tracer, function)
    special = _SPECIAL.get(name) if getattr(builtins, name, None) is function else None
    if isinstance(function, np.ufunc):
        special = _ufunc
    elif owner is math:
        special = _of_numbers
    if special is None:
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        needed = special in (
            _get_attribute,
            _set_attribute,
            _zip,
            _enumerate,
            _reversed,
            _length,
            _any_or_all,
        )
        if needed or any(map(_is_traced, leaves_of(args))):
            return special(tracer, function, *args, **kwargs)
        return function(*args, **kwargs)

    return call


def _with_guards(tracer: Tracer, cls: type) -> Callable[..., Any]:
    def construct(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = mapped(
            lambda x: tracer.guarded(x) if type(x) is Number else x, (args, kwargs)
        )
        return cls(*args, **kwargs)

    return construct


def _changed_copy(items: list[Any], name: str, *args: Any) -> list[Any]:
    getattr(items, name)(*args)
    return items


def _change_open_list(tracer: Tracer, items: list[Any], name: str, *args: Any) -> Any:
    popped = tracer.call(operator.getitem, [items, *(args or [-1])]) if name == "pop" else None
    items[:] = tracer.call(_changed_copy, [items, name, *args], kind=Traits.SPREADS)
    return popped


def _change_dict(
    tracer: Tracer, items: dict[Any, Any], method: Any, *args: Any, **kwargs: Any
) -> Any:
    if method.__name__ == "update":
        args, kwargs = (dict(*args, **kwargs),), {}
    keys = args[0] if method.__name__ == "update" else args[:1] or list(items)
    for key in keys:
        tracer.will_assign(Item(items, key))
    return method(*args, **kwargs)


def scalar(x: Tensor, kind: Any = None) -> Tensor:
    """The one element of `x`, as the tensor that stands for a Python number of `kind`."""
    if math.prod(x._shape) != 1:
        x.item()  # It raises.
    value = x.detach().reshape([])
    if kind is int:
        return value.cast("int64")
    return value.cast("float32") if kind is float and not x.is_floating_point() else value.clone()


def as_scalar(tracer: Tracer, x: Tensor, kind: Any = None) -> Any:
    if tracer.is_from_sizes(x) or (kind is int and tracer.machine.is_symbolic):
        return control.python_value(tracer, kind or operator.methodcaller("item"), x)
    return tracer.call(scalar, [x, kind])


def _convert(tracer: Tracer, kind: Any, value: Any, *rest: Any) -> Any:
    if kind is bool:
        return control.truth(value)
    if isinstance(value, Tensor) and not rest:
        return as_scalar(tracer, value, kind)
    return tracer.call(kind, [value, *rest])


def _of_numbers(tracer: Tracer, function: Any, *args: Any, **kwargs: Any) -> Any:
    """A function that reads its arguments' values."""
    if "key" in kwargs:
        return function(*args, **kwargs)
    tensors = [leaf for leaf in leaves_of(args) if isinstance(leaf, Tensor)]
    if function in (min, max) and tensors and len(args) > 1:
        beats = operator.lt if function is min else operator.gt
        return functools.reduce(
            lambda a, b: control.choose(control.truth(beats(b, a)), lambda: b, lambda: a), args
        )
    is_known = all(map(tracer.is_from_sizes, tensors))
    return tracer.call(function, args, kwargs, Traits.COUNTS if is_known else Traits.READS)


def _round(tracer: Tracer, function: Any, number: Any, *args: Any, **kwargs: Any) -> Any:
    if isinstance(number, Tensor):  # It stands for a number, as after `float(x)`.
        number = control.python_value(tracer, operator.methodcaller("item"), number)
    return tracer.call(function, [number, *args], kwargs)


def _product(tracer: Tracer, *args: Any, **kwargs: Any) -> Any:
    """`np.prod`, which is how models multiply sizes."""
    leaves = list(leaves_of(args))
    if any(type(leaf) is Number for leaf in leaves) and all(isinstance(x, int) for x in leaves):
        return tracer.call(np.prod, args, kwargs, Traits.COUNTS)
    return np.prod(*args, **kwargs)


def _any_or_all(tracer: Tracer, function: Any, items: Any) -> Any:
    if has_spread(items):
        return tracer.call(function, [items], kind=Traits.READS)
    found = control.any_is(function is any, items)
    return found if function is any else control.negation(found)


def _sum(tracer: Tracer, function: Any, items: Any, *rest: Any) -> Any:
    if has_spread(items) or isinstance(items, Tensor):
        return tracer.call(function, [items, *rest])
    return function(items, *rest)


def _ufunc(tracer: Tracer, ufunc: Any, *args: Any, **kwargs: Any) -> Any:
    name = _UFUNCS.get(ufunc.__name__, ufunc.__name__)
    if not any(isinstance(arg, Tensor) for arg in args):
        return tracer.call(ufunc, args, kwargs)
    twin = getattr(sys.modules[_PACKAGE], name, None)
    if twin is None or kwargs or not isinstance(args[0], Tensor):
        return ufunc(*args, **kwargs)
    return tracer.call(twin, args)


def _range(tracer: Tracer, _: Any, *args: Any) -> Any:
    def number(value: Any) -> Any:
        return (
            control.python_value(tracer, operator.index, value)
            if isinstance(value, Tensor)
            else value
        )

    bounds = list(map(number, args))
    if not any(map(control.is_open, bounds)):
        return range(*bounds)
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    length = tracer.call(range_length, bounds, kind=Traits.OPEN)
    return control.Counted(length, lambda index: start + index * step)


def range_length(*bounds: int) -> int:
    return len(range(*bounds))


def _length(tracer: Tracer, _: Any, items: Any) -> Any:
    return items.length if type(items) is control.Counted else control.length_of(tracer, items)


def _enumerate(tracer: Tracer, _: Any, iterable: Any, start: Any = 0) -> Any:
    items = control.counted(tracer, iterable)
    if items is None:
        return enumerate(iterable, start)
    return control.Counted(items.length, lambda index: (index + start, items.item(index)))


def _reversed(tracer: Tracer, _: Any, sequence: Any) -> Any:
    items = control.counted(tracer, sequence)
    return reversed(sequence) if items is None else items.__reversed__()


def _zip(tracer: Tracer, _: Any, *iterables: Any, **options: Any) -> Any:
    sequences: list[Any] = [control.counted(tracer, each) for each in iterables]
    if any(each is not None for each in sequences):
        sequences = [
            control.rows_of(tracer, x, control.length_of(tracer, x))
            if each is None and isinstance(x, Tensor)
            else each
            for each, x in zip(sequences, iterables)
        ]
    if options or not sequences or any(each is None for each in sequences):
        return zip(*(b if a is None else a for a, b in zip(sequences, iterables)), **options)
    length = tracer.call(min, [[each.length for each in sequences]], kind=Traits.OPEN)
    return control.Counted(length, lambda index: tuple(each.item(index) for each in sequences))


def _print(tracer: Tracer, function: Any, *args: Any, **kwargs: Any) -> None:
    tracer.call(function, args, kwargs, Traits.EFFECT)


def _get_attribute(tracer: Tracer, function: Any, holder: Any, name: str, *default: Any) -> Any:
    if not tracer.symbol_of(holder):
        tracer.reads.add_attribute(holder, name)
    elif name == "ndim" and isinstance(holder, Tensor):
        rank_of(tracer, holder)
    return function(holder, name, *default)


def _set_attribute(tracer: Tracer, function: Any, holder: Any, name: str, value: Any) -> None:
    if not isinstance(holder, Tensor):
        tracer.will_assign(Attribute(holder, name))
    function(holder, name, value)


_SPECIAL: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("int", "float", "bool"), _convert),
    **dict.fromkeys(("min", "max"), _of_numbers),
    **dict.fromkeys(("any", "all"), _any_or_all),
    **dict.fromkeys(("getattr", "hasattr"), _get_attribute),
    "enumerate": _enumerate,
    "len": _length,
    "print": _print,
    "range": _range,
    "reversed": _reversed,
    "round": _round,
    "setattr": _set_attribute,
    "sum": _sum,
    "zip": _zip,
}
