"""Layers that hold other layers, or parameters, by position or by key."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any

from typing_extensions import Self

from .._ops.arguments import aliases
from ._layer import Layer
from ._members import Members
from ._parameter import Parameter

__all__ = [
    "LayerDict",
    "LayerList",
    "ModuleDict",
    "ModuleList",
    "ParameterDict",
    "ParameterList",
    "Sequential",
]


class _Container(Layer):
    _table = "_sub_layers"

    @property
    def _entries(self) -> Members:
        return vars(self)[self._table]

    def __len__(self) -> int:
        return len(self._entries)


class _List(_Container):
    """Members in order, which are named after their positions unless they were given names."""

    def _key(self, index: Any) -> str:
        if isinstance(index, str):
            return index
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(
                f"{type(self).__name__}: index {position} is out of range for {len(self)} members."
            )
        return list(self._entries)[position]

    def _like(self, members: list[Any]) -> Any:
        raise NotImplementedError

    def _renumber(self, members: list[Any]) -> None:
        self._entries.clear()
        self.extend(members)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._entries.values()))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._like(list(self._entries.values())[index])
        return self._entries[self._key(index)]

    def __setitem__(self, index: Any, member: Any) -> None:
        self._register(self._table, self._key(index), member)

    @aliases(sublayer="member", module="member", parameter="member")
    def append(self, member: Any) -> Self:
        position = len(self)
        while str(position) in self._entries:  # Deleting from a Sequential leaves gaps.
            position += 1
        self._register(self._table, str(position), member)
        return self

    @aliases(sublayers="members", sequential="members")
    def extend(self, members: Iterable[Any]) -> Self:
        for member in list(members):
            self.append(member)
        return self

    @aliases(sublayer="member", module="member")
    def insert(self, index: int, member: Any) -> Self:
        """Put `member` before position `index`, and name every member after its new position."""
        if not -len(self) <= index <= len(self):
            raise IndexError(
                f"{type(self).__name__}: index {index} is out of range for {len(self)} members."
            )
        members = list(self._entries.values())
        members.insert(index, member)
        self.append(member)  # Refuses a wrong type before anything has moved.
        self._renumber(members)
        return self


class Sequential(_List):
    """Layers that run one after another. Give layers, (name, layer) pairs, or a dict of them."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            layers = tuple(layers[0].items())
        for position, entry in enumerate(layers):
            name, layer = entry if isinstance(entry, (list, tuple)) else (str(position), entry)
            self.add_sublayer(name, layer)

    def _like(self, members: list[Any]) -> Sequential:
        return Sequential(*members)

    def __delitem__(self, index: Any) -> None:
        del self._sub_layers[self._key(index)]

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input


class LayerList(_List):
    """A list whose layers are registered as sublayers."""

    @aliases(modules="sublayers")
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(() if sublayers is None else sublayers)

    def _like(self, members: list[Any]) -> LayerList:
        return LayerList(members)

    def __delitem__(self, index: int | slice) -> None:
        members = list(self)
        del members[index]
        self._renumber(members)

    def __add__(self, other: Iterable[Layer]) -> LayerList:
        return LayerList([*self, *other])

    def __iadd__(self, other: Iterable[Layer]) -> Self:
        return self.extend(other)

    def pop(self, key: int | slice) -> Any:
        removed = self[key]
        del self[key]
        return removed


class ParameterList(_List):
    """A list whose parameters are registered."""

    _table = "_parameters"

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        self.extend(() if parameters is None else parameters)

    def _like(self, members: list[Any]) -> ParameterList:
        return ParameterList(members)


class _Dict(_Container):
    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def __setitem__(self, key: str, member: Any) -> None:
        self._register(self._table, key, member)

    def __delitem__(self, key: str) -> None:
        del self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def keys(self) -> KeysView[str]:
        return self._entries.keys()

    def values(self) -> ValuesView[Any]:
        return self._entries.values()

    def items(self) -> ItemsView[str, Any]:
        return self._entries.items()

    def pop(self, key: str) -> Any:
        return self._entries.pop(key)

    def clear(self) -> None:
        self._entries.clear()

    @aliases(sublayers="members", parameters="members")
    def update(self, members: Any) -> None:
        """Add or replace members, from a mapping or from (key, member) pairs."""
        for key, member in dict(members).items():
            self[key] = member


class LayerDict(_Dict):
    """An ordered dict whose layers are registered as sublayers."""

    @aliases(modules="sublayers")
    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(() if sublayers is None else sublayers)


class ParameterDict(_Dict):
    """An ordered dict whose parameters are registered."""

    _table = "_parameters"

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)


ModuleList, ModuleDict = LayerList, LayerDict
