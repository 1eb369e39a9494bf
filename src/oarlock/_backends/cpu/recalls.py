"""Calls that have been made before, made again without Python.

What an operator or a gradient rule does depends only on its settings, on the layouts of its
tensors and on which of those are tracked. Once such a call has come often enough, it is watched:
the plans that it runs, the views that it takes, and the tensors and nodes that it leaves behind. A
*recall* runs the same plans and builds the same objects, so a program cannot tell the two apart.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core.claims import Claims, Saved
from ..._core.dtypes import DType
from ..._core.node import Identity, next_order
from ..._core.primitive import Application, Primitive, Recipe
from ..._core.state import called, state, using
from ..._core.tensor import Size, Storage, Tensor
from ..._core.views import Family, LayoutView, View, ViewPrimitive
from .runtime.objects import WRITEABLE
from .runtime.recalling import CODE, DETAIL, KIND, REGISTERS, Memory

SIGHTINGS = 20  # Watching a call costs about as much as so many recalls of it save.
_MOST_ATTEMPTS = 3  # For one key, whose arguments are now one object and now several.
_MOST_KEYS = 1 << 14
_MOST_BYTES = 1 << 22  # Of the arrays that a call only passes through. A recall frees none early.

_NAMES = (bool, str, type, type(...), DType, Primitive, Recipe)  # Immutable, and told by identity.
_ALL, _PRESENCE, _ITEMS, _ARRAY = DETAIL
_SLOTS: dict[type, dict[str, int]] = {
    Tensor: {"_data": _ARRAY, "_edge": _PRESENCE, "_storage": _PRESENCE, "_view": _ALL},
    View: {"family": _ALL, "mirror": _ALL, "step": _PRESENCE},
    Family: {"data": _ARRAY, "edge": _PRESENCE},
    Application: {"recipe": _ALL, "shapes": _ALL, "params": _ALL, "saved": _ALL, "edges": _ITEMS},
    Identity: {"shapes": _ALL, "edges": _ITEMS},
    Saved: {"data": _ARRAY, "storage": _PRESENCE},
}
_CONTEXT = operator.attrgetter("recording", "watcher", "packer", "default_float")


def _packed(words: Sequence[int]) -> bytes:
    return struct.pack(f"{len(words)}q", *words)


def _word_holding(instance: Any, value: Any) -> int:
    words = (ctypes.c_void_p * (type(instance).__basicsize__ // 8)).from_address(id(instance))
    return list(words).index(id(value))


@functools.cache
def _slot(kind: type, name: str) -> int:
    """Which word of an instance holds the attribute."""
    instance: Any = object.__new__(kind)
    getattr(kind, name).__set__(instance, mark := object())
    return _word_holding(instance, mark)


def _description(kind: Any) -> list[int] | None:
    """A NumPy array as an argument has none, since Python may read its values."""
    if issubclass(kind, _NAMES):
        return [KIND.NAME]
    if issubclass(kind, tuple):
        return [KIND.TUPLE]
    if kind in (range, slice):
        ends = [10**20 + i for i in range(3)]
        slots = [(_word_holding(kind(*ends), end), int(_ALL)) for end in ends]
    else:
        kind = Tensor if issubclass(kind, Tensor) and vars(kind).get("_is_plain") else kind
        kind = Identity if issubclass(kind, Identity) else kind
        slots = [(_slot(kind, name), depth) for name, depth in _SLOTS.get(kind, {}).items()]
    if slots:
        return [KIND.SLOTS, len(slots), *sum(slots, ())]
    known = {list: KIND.LIST, Size: KIND.LIST, dict: KIND.DICT}
    return [known[kind]] if kind in known else None


class _Kinds(dict[type, "bytes | None"]):
    def __missing__(self, kind: type) -> bytes | None:
        words = _description(kind)
        return self.setdefault(kind, None if words is None else _packed(words))


class _Unrepeatable(Exception):
    """The call has done something that instructions cannot."""


class _Writer:
    """Instructions that lead from the objects which a call was given to those which it made."""

    def __init__(self, met: Sequence[Any]) -> None:
        self._kept: list[Any] = [each for each in met if isinstance(each, _NAMES)]
        self._alive: list[Any] = []  # Until the end, so that their ids stay their own.
        self._places: dict[int, list[int]] = collections.defaultdict(list)
        for register, each in enumerate(met):
            self._places[id(each)].append(register)
        self._guards: list[int] = []
        self._orders: list[tuple[int, int]] = []  # Of each new node, and the register for that.
        self._words: list[int] = []
        self._hidden: list[int] = []
        self._count, self._start = len(met), next_order()

    def constant(self, value: Any) -> int:
        self._kept.append(value)
        return id(value)

    def _register(self) -> int:
        self._count += 1
        return self._count - 1

    def emit(self, code: int, *operands: int, into: list[int] | None = None) -> int:
        has_result = code not in (CODE.RETURN, CODE.IS, CODE.EQUAL, CODE.SET, CODE.CLAIM, CODE.HIDE)
        register = self._register() if has_result else -1
        (self._words if into is None else into).extend((code, register, len(operands), *operands))
        return register

    def call(self, function: Callable[..., Any], *operands: int) -> int:
        arguments = self.emit(CODE.TUPLE, *operands) if operands else self.constant(())
        return self.emit(CODE.CALL, self.constant(function), arguments)

    def _get(self, owner: int, name: str, into: list[int] | None = None) -> int:
        return self.emit(CODE.GET, owner, self.constant(name), into=into)

    def define(self, value: Any, operand: int) -> int:
        self._alive.append(value)
        self._places[id(value)] = [operand]
        return operand

    def known(self, value: Any) -> int:
        """If it was met in several places, the recall needs it to be there again."""
        places = self._places.get(id(value))
        if not places:
            raise _Unrepeatable
        while len(places) > 1:
            self.emit(CODE.IS, places[0], places.pop(), into=self._guards)
        return places[0]

    def require_equal(self, one: Any, name: str, other: Any, other_name: str) -> None:
        pairs = (one, name), (other, other_name)
        values = [self._get(self.known(each), name, self._guards) for each, name in pairs]
        self.emit(CODE.EQUAL, *values, into=self._guards)

    def set(self, instance: int, kind: type, **slots: int) -> int:
        pairs = ((_slot(kind, name), operand) for name, operand in slots.items())
        self.emit(CODE.SET, instance, *sum(pairs, ()))
        return instance

    def _new(self, kind: type, **slots: int) -> int:
        return self.set(self.emit(CODE.NEW, self.constant(kind)), kind, **slots)

    def value(self, x: Any, storage: Storage | None = None) -> int:
        """An operand that stands for `x`. A view is that of a tensor on `storage`."""
        if x is None or isinstance(x, (int, float, range, *_NAMES)):
            return self.constant(x)
        if id(x) in self._places:
            return self.known(x)
        kind = type(x)
        if kind is View:
            return self.define(x, self._view(x, storage))
        if isinstance(x, (Application, Identity)):
            return self.define(x, self._node(x))
        if isinstance(x, tuple) or kind is list:
            return self.define(x, self._sequence(x))
        make: Any = {Tensor: self._tensor, Storage: self._storage, Family: self._family}.get(kind)
        if make is None:
            raise _Unrepeatable
        return self.define(x, make(x))

    def _sequence(self, items: Any) -> int:
        kind = type(items)
        operands = [self.constant(x) if type(x) is dict else self.value(x) for x in items]
        if kind is list:
            return self.emit(CODE.LIST, *operands)
        if all(operand >= REGISTERS for operand in operands):
            return self.constant(items)
        made = self.emit(CODE.TUPLE, *operands)
        return made if kind is tuple else self.call(tuple.__new__, self.constant(kind), made)

    def _tensor(self, x: Tensor) -> int:
        data = self.known(x._data)
        if vars(x) or data >= REGISTERS:  # Results must not share a constant's memory.
            raise _Unrepeatable
        slots = {name: self.value(getattr(x, name), x._storage) for name in _SLOTS[Tensor]}
        return self._new(Tensor, **slots)

    def _storage(self, storage: Storage) -> int:
        if storage.writes or storage.version:
            raise _Unrepeatable
        self._hidden.append(register := self.call(Storage))
        return register

    def _family(self, family: Family) -> int:
        names = ("anchor", "anchor_shape", "data", "edge")
        return self._new(Family, **{name: self.value(getattr(family, name)) for name in names})

    def _view(self, view: View, storage: Storage | None) -> int:
        if storage is None or view.mirror or view.origin or view.seen != storage.writes:
            raise _Unrepeatable
        names = ("family", "history", "mirror", "origin", "shape", "step")
        slots = {name: self.value(getattr(view, name)) for name in names}
        return self._new(View, seen=self._get(self.value(storage), "writes"), **slots)

    def _node(self, node: Application | Identity) -> int:
        if node.order > self._start or node.hooks:
            raise _Unrepeatable
        self._orders.append((node.order, order := self._register()))
        slots = {"edges": self.value(node.edges), "shapes": self.constant(node.shapes)}
        slots |= {"hooks": self.constant(None), "order": order, "owner": self._layer}
        if isinstance(node, Application):
            saved = [self._saved(each, order) for each in node.saved or ()]
            slots["saved"] = self.emit(CODE.TUPLE, *saved) if saved else self.constant(node.saved)
            slots |= {"recipe": self.constant(node.recipe), "params": self.constant(node.params)}
            self._hidden += [slots["saved"], *saved] if saved else []
        return self._new(type(node), **slots)

    @functools.cached_property
    def _layer(self) -> int:
        return self._get(self.constant(state), "layer")

    def _saved(self, saved: Saved, order: int) -> int:
        data, storage = self.known(saved.data), self.value(saved.storage)
        version = self._get(storage, "version")
        made = self._new(Saved, data=data, storage=storage, order=order, version=version)
        self.emit(CODE.CLAIM, made, storage, self.constant("claims"), self.constant(Claims))
        return made

    def finish(self, result: int) -> tuple[bytes, Any]:
        if self._hidden:
            self.emit(CODE.HIDE, *self._hidden)
        self.emit(CODE.RETURN, result)
        draw = 2, self.constant(next_order), self.constant(())
        for _, register in sorted(self._orders, reverse=True):  # As the nodes were made.
            self._guards += CODE.CALL, register, *draw
        if self._count > REGISTERS:
            raise _Unrepeatable
        return _packed([self._count, *self._guards, *self._words]), tuple(self._kept)


class _Watch:
    """The back end and the watcher of one call. It passes the work on, and writes down arrays."""

    defers, device, start = False, None, 1
    recall = staticmethod(called)

    def __init__(self, host: Any, met: Sequence[Any]) -> None:
        self._host, self._writer = host, _Writer(met)
        self._tensors = {id(x): (x, _slots_of(x)) for x in met if isinstance(x, Tensor)}
        self._made: list[np.ndarray] = []
        views = [x._view for x, _ in self._tensors.values() if x._view is not None]
        self.is_repeatable = not any(view.mirror for view in views)
        # Then whether a reshape shares memory depends on more than the key holds.
        self._is_irregular = any(v.step and not v.family.data.flags.c_contiguous for v in views)
        for each in met:
            if isinstance(each, Tensor) and each._view is not None:
                self._writer.require_equal(each._view, "seen", each._storage, "writes")
            elif type(each) is Saved:
                self._writer.require_equal(each, "version", each.storage, "version")

    def __getattr__(self, name: str) -> Any:
        self.is_repeatable = False
        return getattr(self._host, name)

    def meet(self, tensor: Tensor) -> None:
        """One that the call was not given shows by its array."""

    def differentiate(self, targets: Any) -> bool:
        return False

    def feed(self, supply: Callable[[], np.ndarray], example: np.ndarray) -> np.ndarray:
        self.is_repeatable = False
        return supply()

    def refuse(self, *reason: Any) -> None:
        self.is_repeatable = False

    inspect = overwrite = touch = depend = prepare = refuse

    def _operands(self, arrays: list[Any]) -> list[int]:
        try:
            return list(map(self._writer.known, arrays))
        except _Unrepeatable:
            self.is_repeatable = False
            return []

    def literal(self, array: np.ndarray) -> np.ndarray:
        self._writer.define(array, self._writer.constant(array))
        self._made.append(array)
        return array

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        made, w = self._host.run(primitive, arrays, params), self._writer
        job, operands = self._host.job_for(primitive, arrays, params), self._operands(arrays)
        self._made += made if type(made) is tuple else [made]
        self.is_repeatable &= job is not None and len(self._made) < REGISTERS
        if not self.is_repeatable:
            self._made.clear()
            return made
        result = w.define(made, w.emit(CODE.RUN, w.constant(job), w.emit(CODE.LIST, *operands)))
        for position, each in enumerate(made) if type(made) is tuple else ():
            w.define(each, w.call(operator.getitem, result, w.constant(position)))
        return made

    def view(self, primitive: ViewPrimitive, array: Any, params: dict[str, Any]) -> Any:
        made, w = self._host.view(primitive, array, params), self._writer
        operands = self._operands([array])
        self.is_repeatable &= not (self._is_irregular and isinstance(primitive, LayoutView))
        if self.is_repeatable and operands[0] >= REGISTERS:
            w.define(made, w.constant(made))
        elif self.is_repeatable:
            self.is_repeatable = made.size == 0 or np.may_share_memory(made, array)
            offset, flags = _address(made) - _address(array), made.flags.writeable * WRITEABLE
            layout = offset, flags, made.ndim, *made.shape, *made.strides
            w.define(made, w.emit(CODE.VIEW, *operands, w.constant(made.dtype), *layout))
        return made

    def instructions(self, result: Any) -> tuple[bytes, Any]:
        w, sizes = self._writer, sorted(each.nbytes for each in self._made)
        if not self.is_repeatable or sum(sizes[:-1]) > _MOST_BYTES:
            raise _Unrepeatable
        operand = w.value(result)
        for x, before in self._tensors.values():
            changed = list(map(operator.is_not, _slots_of(x), before))
            if any(changed[:-1]) or (changed[-1] and before[-1] is not None):
                raise _Unrepeatable
            if changed[-1]:  # Its first view has been taken.
                w.set(w.known(x), Tensor, _view=w.value(x._view, x._storage))
        return w.finish(operand)


_slots_of = operator.attrgetter(*_SLOTS[Tensor])


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def _is_current(each: Any) -> bool:
    if isinstance(each, Tensor):
        return each._view is None or each._view.seen == each._storage.writes
    return type(each) is not Saved or not each.behind


class Recalls:
    """Those of one back end."""

    def __init__(self, host: Any) -> None:
        self._host = host
        self._sightings: dict[bytes, int] = {}
        self.memory = Memory(_Kinds(), {}, functools.partial(_CONTEXT, state), self._learn)

    def forget(self) -> None:
        self.memory.known.clear()
        self._sightings.clear()

    def _learn(
        self, key: bytes, met: Sequence[Any], function: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        if len(self._sightings) >= _MOST_KEYS:
            self._sightings.clear()
        count = self._sightings[key] = self._sightings.get(key, 0) + 1
        if count < SIGHTINGS or not all(map(_is_current, met)):
            return called(function, args, kwargs)
        watch: Any = _Watch(self._host, met)
        with using(watch, watch):
            result = called(function, args, kwargs)
        found = None
        if count < SIGHTINGS + _MOST_ATTEMPTS:
            with contextlib.suppress(_Unrepeatable):
                found = watch.instructions(result)
        if len(self.memory.known) >= _MOST_KEYS:
            self.forget()
        self.memory.known[key] = found
        return result
