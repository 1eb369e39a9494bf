"""Nested containers, taken apart and put together again."""

from __future__ import annotations

import collections
import dataclasses
import enum
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.dtypes import DType
from .._core.tensor import Tensor

_BY_VALUE = (int, complex, str, bytes, range, DType, enum.Enum, np.generic, np.dtype, frozenset)
_BY_VALUE += (types.MethodType, types.BuiltinMethodType)  # type: ignore[assignment]


class Kind(NamedTuple):
    """All about a container but its items: its class, its keys and its attributes' names."""

    cls: Any
    keys: tuple[Hashable, ...] = ()
    attributes: tuple[str, ...] = ()

    def build(self, items: Sequence[Any]) -> Any:
        cls = self.cls
        if issubclass(cls, (list, tuple)):
            return cls._make(items) if hasattr(cls, "_make") else cls(items)
        if cls is slice:
            return slice(*items)
        result = cls.__new__(cls)
        base = collections.OrderedDict if issubclass(cls, collections.OrderedDict) else dict
        for key, item in zip(self.keys, items):
            base.__setitem__(result, key, item)
        for name, item in zip(self.attributes, items[len(self.keys) :]):
            object.__setattr__(result, name, item)
        return result


def opened(value: Any) -> tuple[Kind, Sequence[Any]] | None:
    """The kind and the items of a container, or None for anything else."""
    cls = type(value)
    if issubclass(cls, (list, tuple)):
        return Kind(cls), value
    if cls is slice:
        return Kind(cls), (value.start, value.stop, value.step)
    if issubclass(cls, dict) or cls is types.SimpleNamespace:
        return with_attributes(value)
    if dataclasses.is_dataclass(cls) and not hasattr(cls, "forward"):
        return with_attributes(value)
    return None


def with_attributes(value: Any) -> tuple[Kind, Sequence[Any]]:
    """Any object as a container."""
    items = value if isinstance(value, dict) else {}
    names = list(getattr(value, "__dict__", ()))
    if dataclasses.is_dataclass(value) and not hasattr(value, "__dict__"):
        names = [field.name for field in dataclasses.fields(value)]
    if isinstance(value, collections.defaultdict):
        names.append("default_factory")
    attributes = (object.__getattribute__(value, name) for name in names)
    return Kind(type(value), tuple(items), tuple(names)), [*items.values(), *attributes]


def leaves_of(value: Any) -> Iterator[Any]:
    parts = None if isinstance(value, Tensor) else opened(value)
    if parts is None:
        yield value
    else:
        for item in parts[1]:
            yield from leaves_of(item)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """`value` with `function` applied to each leaf. A container is new only if an item is."""
    parts = opened(value)
    if parts is None:
        return function(value)
    items = [mapped(function, item) for item in parts[1]]
    return value if all(a is b for a, b in zip(items, parts[1])) else parts[0].build(items)


def copied(value: Any) -> Any:
    """The same leaves in new containers."""
    parts = opened(value)
    return value if parts is None else parts[0].build(list(map(copied, parts[1])))


class Fixed:
    """A leaf that is no tensor, as part of a key. Only what cannot change is compared by value."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        if issubclass(type(value), float):
            self.key: Any = (type(value), repr(value))
        elif issubclass(type(value), _BY_VALUE):
            self.key = (type(value), value)
        else:
            self.key = frozenset(value) if type(value) is set else id(value)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return type(other) is Fixed and self.key == other.key

    def __repr__(self) -> str:
        return repr(self.value) if type(self.key) is tuple else type(self.value).__name__


def split(value: Any, tensors: list[Tensor], keeps: type | tuple[()] = ()) -> Hashable:
    """All of `value` but its tensors, which go to `tensors` unless they are of class `keeps`."""
    if isinstance(value, Tensor) and not isinstance(value, keeps):
        tensors.append(value)
        return None
    parts = opened(value)
    if parts is None:
        return Fixed(value)
    return parts[0], tuple([split(item, tensors, keeps) for item in parts[1]])


def joined(structure: Any, tensors: Iterator[Any]) -> Any:
    """The inverse of `split`."""
    if structure is None:
        return next(tensors)
    if type(structure) is Fixed:
        return structure.value
    return structure[0].build([joined(item, tensors) for item in structure[1]])


def flat_results(value: Any) -> list[Any]:
    """The tensors in `value`, then the rest: the form in which a replayed function returns it."""
    found: list[Any] = []
    structure = split(value, found)
    return [*found, structure]


def from_flat_results(results: list[Any]) -> Any:
    return results[0] if results[-1] is None else joined(results[-1], iter(results))
