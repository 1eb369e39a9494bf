"""Places in Python that traced code assigns to: variables, attributes, items, whole lists."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from typing import Any

from .script import UNBOUND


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
