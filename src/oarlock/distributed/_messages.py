"""Python values as bytes for another rank. A message is data: it names nothing to import or call.

It holds the length of an outline, the outline, and the memory of the arrays. The outline is JSON,
in which any value that JSON lacks is `{kind: parts}`, for one of the kinds in this file's table.
"""

from __future__ import annotations

import argparse
import collections
import datetime
import decimal
import enum
import fractions
import json
import pathlib
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .._core.devices import placed
from .._core.dtypes import DType, as_dtype
from .._core.tensor import Size, Tensor, literal
from .._formats.stand_ins import NARROW_FLOATS
from ..nn._parameter import Parameter

_LENGTH_BYTES = 8
_PLAIN = frozenset({types.NoneType, bool, int, float, str})
_FACTORIES = [None, bool, dict, float, int, list, set, str]  # Those of a defaultdict.


class _Kind(NamedTuple):
    parts: Callable[[Any], Iterable[Any]]
    build: Callable[..., Any]


def _collection(kind: type) -> _Kind:
    return _Kind(list, lambda *items: kind(items))


def _mapping(kind: type) -> _Kind:
    return _Kind(lambda x: ([*x], [*x.values()]), lambda keys, items: kind(dict(zip(keys, items))))


def _fields(build: Callable[..., Any], *names: str) -> _Kind:
    return _Kind(lambda x: [getattr(x, name) for name in names], build)


def _text(build: Callable[[str], Any]) -> _Kind:
    return _Kind(lambda x: [str(x)], build)


def _namespace(kind: type) -> _Kind:
    return _Kind(lambda x: [vars(x)], lambda members: kind(**members))


def _default_dict_parts(x: collections.defaultdict[Any, Any]) -> list[Any]:
    if x.default_factory not in _FACTORIES:
        raise TypeError(f"a defaultdict of {x.default_factory!r}")
    return [_FACTORIES.index(x.default_factory), dict(x)]


def _dtype_parts(dtype: np.dtype) -> list[Any]:
    return [dtype.name if dtype.name in NARROW_FLOATS else np.lib.format.dtype_to_descr(dtype)]


def _dtype(description: Any) -> np.dtype:
    if description in NARROW_FLOATS:
        return as_dtype(description)._numpy
    return np.lib.format.descr_to_dtype(description)


def _array_parts(x: np.ndarray) -> list[Any]:
    flat = np.ascontiguousarray(x).reshape(-1)
    return [x.dtype, x.shape, flat.tolist() if x.dtype.hasobject else flat.view(np.uint8).data]


def _array(dtype: np.dtype, shape: tuple[int, ...], contents: Any) -> np.ndarray:
    if dtype.hasobject:  # Such an array holds pointers, and so is never made from bytes.
        return np.fromiter(contents, dtype).reshape(shape)
    return np.frombuffer(contents, dtype).reshape(shape).copy()


def _tensor_parts(x: Tensor) -> list[Any]:
    return [x._array(), isinstance(x, Parameter), x.stop_gradient, vars(x).get("name")]


def _tensor(values: np.ndarray, is_parameter: bool, stop_gradient: bool, name: Any) -> Tensor:
    x = placed(literal(values))
    x = Parameter(x) if is_parameter else x
    x.stop_gradient = stop_gradient
    if name is not None:
        x.name = name
    return x


class _NamedTuple:
    """The kind of a named tuple whose class stands at the top of a module that is loaded."""


def _home_of(kind: type) -> tuple[str, str]:
    return kind.__module__, kind.__name__


def _tuple_class(module: str, name: str) -> Any:
    """That class, or None. Finding it imports nothing, and its instances run no code unasked."""
    kind = vars(sys.modules[module]).get(name) if module in sys.modules else None
    is_plain = type(kind) is type and kind.__bases__ == (tuple,) and "_fields" in vars(kind)
    return kind if is_plain and "__del__" not in vars(kind) else None


def _named_tuple(module: str, name: str, *items: Any) -> Any:
    if (kind := _tuple_class(module, name)) is None or len(kind._fields) != len(items):
        raise RuntimeError(f"Another rank sent a {module}.{name}, which this one has not defined.")
    return tuple.__new__(kind, items)


# Any subclass of these travels as the class itself. That of any other would lose its behaviour.
_FAMILIES: dict[type, _Kind] = {
    Tensor: _Kind(_tensor_parts, _tensor),
    np.dtype: _Kind(_dtype_parts, _dtype),
    np.generic: _Kind(lambda x: [np.asarray(x)], lambda array: array[()]),
    pathlib.Path: _text(pathlib.Path),
    int: _Kind(lambda x: [int(x)], int),  # Such as a tensor's `size`.
}
_KINDS: dict[type, _Kind] = {
    **_FAMILIES,
    **{kind: _collection(kind) for kind in (tuple, set, frozenset, Size)},
    **{kind: _mapping(kind) for kind in (dict, collections.OrderedDict, collections.Counter)},
    **{kind: _fields(kind, "start", "stop", "step") for kind in (range, slice)},
    **{kind: _Kind(lambda x: [memoryview(x)], kind) for kind in (bytes, bytearray)},
    **{kind: _namespace(kind) for kind in (argparse.Namespace, types.SimpleNamespace)},
    **{kind: _text(kind) for kind in (decimal.Decimal, fractions.Fraction)},
    **{k: _text(k.fromisoformat) for k in (datetime.date, datetime.time, datetime.datetime)},
    datetime.timedelta: _fields(datetime.timedelta, "days", "seconds", "microseconds"),
    complex: _fields(complex, "real", "imag"),
    collections.deque: _Kind(lambda x: ([*x], x.maxlen), collections.deque),
    collections.defaultdict: _Kind(
        _default_dict_parts, lambda index, items: collections.defaultdict(_FACTORIES[index], items)
    ),
    np.ndarray: _Kind(_array_parts, _array),
    _NamedTuple: _Kind(lambda x: (*_home_of(type(x)), *x), _named_tuple),
    DType: _fields(as_dtype, "_label"),
}
_BUILDERS = {kind.__name__: entry.build for kind, entry in _KINDS.items()}


def _kind_of(value: Any) -> type:
    if type(value) in _KINDS:
        return type(value)
    if isinstance(value, tuple) and _tuple_class(*_home_of(type(value))) is type(value):
        return _NamedTuple
    for family in _FAMILIES:
        if isinstance(value, family) and not isinstance(value, enum.Enum):
            return family
    raise TypeError(f"a {type(value).__module__}.{type(value).__qualname__}")


def _message(value: Any) -> np.ndarray:
    buffers: list[memoryview] = []
    end = 0

    def outline(x: Any) -> Any:
        nonlocal end
        if type(x) in _PLAIN:
            return x
        if type(x) is list:
            return [outline(item) for item in x]
        if type(x) is memoryview:
            buffers.append(x.cast("B") if x.nbytes else memoryview(b""))
            end += x.nbytes
            return {"memory": [end - x.nbytes, end]}
        kind = _kind_of(x)
        return {kind.__name__: [outline(part) for part in _KINDS[kind].parts(x)]}

    text = json.dumps(outline(value), separators=(",", ":"), check_circular=False).encode()
    length = len(text).to_bytes(_LENGTH_BYTES, "little")
    return np.frombuffer(b"".join([length, text, *buffers]), np.uint8)


def encoded(value: Any) -> np.ndarray:
    """The bytes of `value`. If it cannot travel, the TypeError says what it holds."""
    try:
        return _message(value)
    except RecursionError:
        raise TypeError("a container that holds itself, or is nested too deeply") from None
    except ValueError as error:
        raise TypeError(f"a value that cannot be written ({error})") from None


def decoded(message: np.ndarray) -> Any:
    """The value in `message`, with which it shares no memory."""
    start = _LENGTH_BYTES + int.from_bytes(message[:_LENGTH_BYTES].tobytes(), "little")
    memory = message[start:].data

    def build(node: dict[str, list[Any]]) -> Any:
        ((kind, parts),) = node.items()
        return memory[slice(*parts)] if kind == "memory" else _BUILDERS[kind](*parts)

    try:
        return json.loads(message[_LENGTH_BYTES:start].tobytes(), object_hook=build)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise RuntimeError(
            "A message from another rank cannot be read. Check that all run the same Oarlock."
        ) from error
