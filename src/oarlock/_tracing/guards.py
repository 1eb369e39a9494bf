"""What a trace or a capture takes for granted, and how often it may be made anew."""

from __future__ import annotations

import enum
import itertools
import operator
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._compiler.trees import leaves_of
from ..nn import Layer
from .script import UNBOUND
from .slots import MOST_COMPARED, Attribute, Frozen, Item, Slot, Snapshot

_SETTINGS = operator.attrgetter(
    "training", "_revision", "_forward_pre_hooks", "_forward_post_hooks"
)
_BY_VALUE = (int, str, bytes, range, enum.Enum, types.MethodType, Frozen)
_ITEM: Callable[..., Any] = dict.get
_RETRIES, _CALLS_PER_RETRY = 8, 100


def is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, (float, complex, np.generic)):
        return repr(a) == repr(b)  # NaN equals itself, and zero does not equal its negative.
    if type(a) is tuple:
        return len(a) == len(b) and all(map(is_same, a, b))
    return isinstance(a, _BY_VALUE) and bool(a == b)


def layers_in(*values: Any) -> list[Layer]:
    found = (leaf for leaf in leaves_of(values) if isinstance(leaf, Layer))
    return list({each: None for layer in found for each in layer.sublayers(include_self=True)})


class Guards:
    """Notices when a place has another value, or a layer another mode, member or hook."""

    def __init__(
        self,
        reads: Iterable[tuple[Slot, Any]],
        layers: Iterable[Layer],
        modes: Iterable[bool] | None = None,
    ) -> None:
        # Most places are items and attributes, which are read without a call of Python.
        kinds: dict[type, list[tuple[Slot, Any]]] = {Item: [], Attribute: [], Slot: []}
        for slot, value in reads:
            is_plain = type(slot) is Attribute or (type(slot), type(slot.holder)) == (Item, dict)
            kinds[type(slot) if is_plain else Slot].append((slot, value))
        self._items: tuple[list[Any], list[Any]]
        self._attributes: tuple[list[Any], list[Any]]
        self._items, self._attributes = (
            ([slot.holder for slot, _ in pairs], [slot.key for slot, _ in pairs])
            for pairs in (kinds[Item], kinds[Attribute])
        )
        self._others = [slot.get for slot, _ in kinds[Slot]]
        self._slots = [slot for pairs in kinds.values() for slot, _ in pairs]
        self._expected = [value for pairs in kinds.values() for _, value in pairs]
        self.layers = list(layers)
        self._modes = [layer.training for layer in self.layers] if modes is None else list(modes)
        self.accept_layers()

    def accept_layers(self) -> None:
        """Take the present members and hooks as the expected ones."""
        self._settings = [
            (mode, revision, before.copy(), after.copy())
            for mode, (_, revision, before, after) in zip(self._modes, map(_SETTINGS, self.layers))
        ]

    def renewed(self) -> Guards:
        """The same places, as they are now."""
        return Guards([(slot, slot.get()) for slot in self._slots], self.layers)

    def _values(self) -> list[Any]:
        unbound = itertools.repeat(UNBOUND)
        return [
            *map(_ITEM, *self._items, unbound),
            *map(getattr, *self._attributes, unbound),
            *[get() for get in self._others],
        ]

    def hold(self) -> bool:
        return list(map(_SETTINGS, self.layers)) == self._settings and self.places_hold()

    def places_hold(self) -> bool:
        values = self._values()
        pairs = zip(values, self._expected)
        others = itertools.compress(pairs, map(operator.is_not, values, self._expected))
        return all(itertools.starmap(is_same, others))

    def what_changed(self) -> str | None:
        if list(map(_SETTINGS, self.layers)) != self._settings:
            return "a mode, an attribute or a hook of one of its layers has changed"
        places = zip(self._slots, self._values(), self._expected)
        names = (slot.name for slot, now, then in places if not is_same(now, then))
        return next((f"`{name}` has changed" for name in names), None)

    def too_large(self) -> str | None:
        """Why checking would not pay, if it would not."""
        for slot in self._slots:
            if type(slot) is Snapshot and slot.nbytes > MOST_COMPARED:
                return f"`{slot.name}` is too large to be checked for changes at each call"
        return None


class Retries:
    """Lets code be traced again for what changes now and then, but not at every call."""

    def __init__(self) -> None:
        self._calls = _RETRIES * _CALLS_PER_RETRY  # In credit.
        self._latest: Guards | None = None

    def note_hit(self) -> None:
        self._calls = min(self._calls + 1, _RETRIES * _CALLS_PER_RETRY)

    def allows(self, failed: Guards) -> bool:
        """After a miss. Once they are used up, only calls that change nothing earn another."""
        if self._calls < _CALLS_PER_RETRY:
            if self._latest is not None and self._latest.hold():
                self._calls += 1
            else:
                self._latest = failed.renewed()
            return False
        self._calls, self._latest = self._calls - _CALLS_PER_RETRY, None
        return True
