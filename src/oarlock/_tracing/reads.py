"""What code reads from Python beside its tensors: variables, attributes, items and arrays."""

from __future__ import annotations

import collections
import dis
import functools
import inspect
import itertools
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core.frames import PACKAGE, is_library
from .._core.tensor import Tensor
from ..nn import Layer
from .slots import Attribute, Element, Item, Keys, Slot, Snapshot, Variable

_MOST_ITEMS = 256  # That are watched one by one. A longer container is watched as a whole.
_DEEPEST = 4
_SHUFFLES = {"EXTENDED_ARG", "ROT_TWO", "SWAP"}
_METHODS = (types.FunctionType, staticmethod, classmethod)
_CONTAINERS = (dict, list, tuple, set, collections.deque)


class Reads(dict[Slot, Any]):
    """Places, with what was first found there."""

    def add(self, slot: Slot, depth: int = _DEEPEST) -> None:
        if slot not in self:
            self[slot] = slot.get()
            self.add_contents(self[slot], slot.name, depth)

    def add_contents(self, value: Any, name: str, depth: int = _DEEPEST) -> None:
        kind = type(value)  # A traced number gives another `__class__`.
        if issubclass(kind, np.ndarray):
            self.setdefault(slot := Snapshot(value, name), slot.get())
        elif not issubclass(kind, _CONTAINERS) or not depth:
            return
        elif len(value) > _MOST_ITEMS or issubclass(kind, set):
            self.setdefault(slot := Snapshot(value, name), slot.get())
        else:
            is_dict = issubclass(kind, dict)
            if not issubclass(kind, tuple):
                self.setdefault(keys := Keys(value, name), keys.get())
            for key in list(value) if is_dict else range(len(value)):
                self.add((Item if is_dict else Element)(value, key, f"{name}[{key!r}]"), depth - 1)

    def add_attribute(self, holder: Any, name: str) -> None:
        """Unless reading it runs code, or it is one of a library's."""
        if isinstance(holder, Tensor):
            if name == "dtype":
                self.add(Attribute(holder, name))
            return
        if isinstance(holder, (types.ModuleType, type)):
            if not is_library(holder.__module__ if isinstance(holder, type) else holder.__name__):
                self._add_member(holder, name)
            return
        own = getattr(holder, "__dict__", None)
        if type(own) is not dict:
            if type(getattr(type(holder), name, None)) is types.MemberDescriptorType:
                self.add(Attribute(holder, name))
            return
        if isinstance(holder, Layer) and (name == "training" or holder._table_of(name)):
            return  # A layer counts those changes itself.
        if name in own or not is_library(type(holder).__module__):
            self.add(Item(own, name))
            if name not in own:
                self._add_member(type(holder), name)

    def _add_member(self, holder: Any, name: str) -> None:
        member = inspect.getattr_static(holder, name, None)
        is_computed = hasattr(type(member), "__get__") and not isinstance(member, _METHODS)
        if not is_computed and not _is_ours(member):
            self.add(Attribute(holder, name))

    def add_variables(self, function: types.FunctionType) -> list[Any]:
        """The global and the enclosing variables that `function` reads. Returns their values."""
        code, names = function.__code__, _names_in(function.__code__)
        slots: list[Slot] = [
            Item(function.__globals__, name)
            for name in sorted(names.variables & function.__globals__.keys())
        ]
        cells = zip(code.co_freevars, function.__closure__ or ())
        slots += (Variable(cell, name) for name, cell in cells if name in names.variables)
        for slot in slots:
            self.add(slot)
        return [self[slot] for slot in slots]

    def add_reachable(self, roots: Iterable[Any]) -> None:
        """For code that cannot be heard as it runs: all that it could read, going by names.

        `roots` are functions, and objects whose methods or attributes those may use.
        """
        waiting, objects, names = list(roots), [], {"forward", "__call__"}
        seen: dict[int, Any] = {}
        while waiting:
            while waiting:
                value = waiting.pop()
                if id(value) in seen:
                    continue
                seen[id(value)] = value
                waiting += _parts(value)
                if type(value) is not types.FunctionType:
                    objects += [value] * _has_attributes(value)
                elif not is_library(value.__globals__.get("__name__", "")):
                    waiting += self.add_variables(value)
                    names |= _names_in(value.__code__).attributes
            for holder in objects:
                for name in sorted(names & _attributes_of(holder)):
                    self.add_attribute(holder, name)
                    member = inspect.getattr_static(holder, name, None)
                    waiting += [member] * (id(member) not in seen)


def _is_ours(member: Any) -> bool:
    """While a trace lasts, those are replaced by others that report to it."""
    return getattr(member, "__globals__", {}).get("__name__", "").partition(".")[0] == PACKAGE


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, (types.MethodType, staticmethod, classmethod)):
        yield from (value.__func__, getattr(value, "__self__", None))
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, property):
        yield value.fget
    elif isinstance(value, _CONTAINERS) and len(value) <= _MOST_ITEMS:
        yield from value.values() if isinstance(value, dict) else value
    elif isinstance(value, Layer):
        hooks = (*value._forward_pre_hooks.values(), *value._forward_post_hooks.values())
        yield from (*value.children(), *(hook.function for hook in hooks))
    elif wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):
        yield wrapped


def _has_attributes(value: Any) -> bool:
    if isinstance(value, (types.ModuleType, type)):
        return not is_library(value.__module__ if isinstance(value, type) else value.__name__)
    is_plain = type(value).__name__.endswith("Namespace") or isinstance(value, Layer)
    return is_plain or not is_library(type(value).__module__)


def _attributes_of(holder: Any) -> set[str]:
    classes = holder.__mro__ if isinstance(holder, type) else type(holder).__mro__
    own = (vars(each) for each in classes if not is_library(each.__module__))
    return set(getattr(holder, "__dict__", ())).union(*own)


class _Names(NamedTuple):
    variables: frozenset[str]
    attributes: frozenset[str]


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> _Names:
    """Those that it reads. A counter that it only adds to is not among them."""
    counts: collections.Counter[tuple[bool, str]] = collections.Counter()
    steps = [step for step in dis.get_instructions(code) if step.opname not in _SHUFFLES]
    for before, step in itertools.pairwise([steps[0], *steps]):
        action, _, place = step.opname.partition("_")
        if place in ("GLOBAL", "DEREF", "ATTR", "METHOD"):
            is_in_place = before.opname.startswith("INPLACE_") or (
                before.opname == "BINARY_OP" and before.argrepr.endswith("=")
            )
            is_update = action == "STORE" and is_in_place
            counts[place in ("ATTR", "METHOD"), step.argval] += (action == "LOAD") - is_update
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType)]
    variables, attributes = (
        frozenset(name for kind, name in +counts if kind == i).union(*(each[i] for each in inner))
        for i in (0, 1)
    )
    return _Names(variables, attributes)
