"""The tables in which a layer keeps its members and its hooks."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict
from typing import Any

from typing_extensions import Self


def revised(layer: object) -> dict[str, Any]:
    """The attributes of `layer`, now marked as changed, so that it is traced again."""
    attributes = vars(layer)
    attributes["_revision"] = attributes.get("_revision", 0) + 1
    return attributes


class Members(OrderedDict[str, Any]):
    """A layer's parameters, buffers or sublayers, by name.

    Each entry is also kept as a plain attribute of the layer, which makes reading it several
    times faster than `__getattr__`. Programs edit these tables directly, so they do the mirroring.
    """

    def __init__(self, owner: object) -> None:
        super().__init__()
        self._owner = weakref.ref(owner)  # No cycle, so a dropped model frees its memory at once.

    def __setitem__(self, name: str, member: Any) -> None:
        owner = self._owner()
        if owner is not None:
            attributes = revised(owner)
            hides_builtin = name == "training" or hasattr(type(owner), name)
            if not hides_builtin or (name in self and attributes.get(name, self) is self[name]):
                attributes[name] = member
        super().__setitem__(name, member)

    def __delitem__(self, name: str) -> None:
        member, owner = self[name], self._owner()
        super().__delitem__(name)
        if owner is not None and revised(owner).get(name, self) is member:
            del vars(owner)[name]

    def pop(self, name: str, *default: Any) -> Any:
        if name not in self:
            return super().pop(name, *default)
        member = self[name]
        del self[name]
        return member

    def popitem(self, last: bool = True) -> tuple[str, Any]:
        if not self:
            raise KeyError("popitem: the table is empty.")
        name = next(reversed(self) if last else iter(self))
        return name, self.pop(name)

    def clear(self) -> None:
        for name in list(self):
            del self[name]

    def copy(self) -> Any:
        return OrderedDict(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (), None, None, iter(self.items())


class HookHandle:
    """Adds a hook to a table. `remove()`, or the end of a `with` block, takes it out again."""

    _ids = itertools.count()

    def __init__(
        self,
        hooks: OrderedDict[int, Any],
        hook: object,
        prepend: bool = False,
    ) -> None:
        self._hooks, self._hook_id = hooks, next(self._ids)
        while self._hook_id in hooks:  # An unpickled layer brings the ids of another process.
            self._hook_id = next(self._ids)
        hooks[self._hook_id] = hook
        hooks.move_to_end(self._hook_id, last=not prepend)

    def remove(self) -> bool:
        return self._hooks.pop(self._hook_id, None) is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
