"""Places in Python that traced code reads or assigns to: variables, attributes, items, lists."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .script import UNBOUND

MOST_COMPARED = 1 << 24  # Bytes. Comparing more at each call would cost what tracing saves.
_BYTES_PER_ITEM = 256  # That take as long to compare.


class Slot:
    """Its value is UNBOUND while it has none."""

    def __init__(self, holder: Any, key: Hashable, name: str = "") -> None:
        self.holder, self.key, self.name = holder, key, name or str(key)

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, Slot) and type(other) is type(self)
        return same and other.holder is self.holder and other.key == self.key  # type: ignore[attr-defined]

    def get(self) -> Any:
        try:
            return self._get()
        except (AttributeError, KeyError, ValueError):
            return UNBOUND

    def set(self, value: Any) -> None:
        if value is not UNBOUND:
            self._set(value)
            return
        with contextlib.suppress(AttributeError, KeyError, ValueError):
            self._delete()

    def _get(self) -> Any:
        return getattr(self.holder, str(self.key))

    def _set(self, value: Any) -> None:
        setattr(self.holder, str(self.key), value)

    def _delete(self) -> None:
        delattr(self.holder, str(self.key))


class Attribute(Slot):
    """Assigns past any checks, since the value was assigned once already or stands for one."""

    def _set(self, value: Any) -> None:
        try:
            super()._set(value)
        except TypeError:  # A layer's buffer that has become unusable.
            vars(self.holder)[self.key] = value


class Variable(Slot):
    def __init__(self, cell: Any, name: str) -> None:
        super().__init__(cell, "cell_contents", name)


class Item(Slot):
    def _get(self) -> Any:
        return self.holder.get(self.key, UNBOUND)

    def _set(self, value: Any) -> None:
        self.holder[self.key] = value

    def _delete(self) -> None:
        del self.holder[self.key]


class Element(Slot):
    def _get(self) -> Any:
        return self.holder[self.key] if self.key < len(self.holder) else UNBOUND  # type: ignore[operator]


class Contents(Slot):
    def __init__(self, items: list[Any]) -> None:
        super().__init__(items, None, "a list")

    def _get(self) -> Any:
        return list(self.holder)

    def _set(self, value: Any) -> None:
        self.holder[:] = value if isinstance(value, list) else [value]


class Keys(Slot):
    """The keys of a dict in their order, or the length of a list."""

    def __init__(self, container: Any, name: str) -> None:
        super().__init__(container, None, name)

    def _get(self) -> Any:
        return tuple(self.holder) if isinstance(self.holder, dict) else len(self.holder)


class Frozen(NamedTuple):
    """What an array or a container held. The items keep their ids in use."""

    key: Hashable
    items: Any = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and self.key == other.key


class Snapshot(Keys):
    """All of an array, or which objects a container holds."""

    @property
    def nbytes(self) -> int:
        holder = self.holder
        return holder.nbytes if isinstance(holder, np.ndarray) else len(holder) * _BYTES_PER_ITEM

    def _get(self) -> Any:
        holder = self.holder
        if self.nbytes > MOST_COMPARED:
            return Frozen(id(holder))
        if isinstance(holder, np.ndarray):
            return Frozen((holder.shape, holder.dtype, holder.tobytes()))
        items = [*holder, *holder.values()] if isinstance(holder, dict) else list(holder)
        return Frozen(tuple(map(id, items)), items)
