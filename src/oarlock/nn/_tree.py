"""The part of Layer that registers members and walks the tree of sublayers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from typing_extensions import Self

from .._core.frames import is_library
from .._core.tensor import Tensor
from .._ops.arguments import aliases
from ._members import Members, revised
from ._parameter import Parameter

if TYPE_CHECKING:
    from ._layer import Layer

Member = TypeVar("Member")

TABLES = ("_parameters", "_buffers", "_sub_layers")


def joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _has_settings(cls: type) -> bool:
    """Whether it is or extends a built-in layer, whose reads of attributes no trace hears."""
    return sum("forward" in vars(c) and is_library(c.__module__) for c in cls.__mro__) > 1


def _note_setting(layer: Tree, name: str, value: Any) -> None:
    earlier = vars(layer).get(name)
    is_equal = type(value) is type(earlier) and type(value) in (bool, int, float, str)
    if name != "training" and not (value == earlier if is_equal else value is earlier):
        revised(layer)


class Tree:
    """Assigning a parameter, a tensor or a layer to an attribute registers it under that name."""

    _parameters: Members
    _buffers: Members
    _sub_layers: Members
    _non_persistable_buffer_names_set: set[str]

    def __init__(self) -> None:
        vars(self).update({table: Members(self) for table in TABLES})
        vars(self)["_non_persistable_buffer_names_set"] = set()

    def _table_of(self, name: str) -> str | None:
        for table in TABLES:
            if name in vars(self).get(table, ()):
                return table
        return None

    def __getattr__(self, name: str) -> Any:
        table = self._table_of(name)
        if table is not None:
            return vars(self)[table][name]
        if name in TABLES:
            raise ValueError(f"{type(self).__name__}: call super().__init__() first.")
        return object.__getattribute__(self, name)  # A failing property shows its own error.

    def __setattr__(self, name: str, value: Any) -> None:
        table, wanted = self._table_of(name), _table_for(value)
        if name in TABLES:
            self._refill(name, value)
            return
        if hasattr(getattr(type(self), name, None), "__set__") or not (table or wanted):
            if name == "forward" or (name in vars(self) and _has_settings(type(self))):
                _note_setting(self, name, value)
            object.__setattr__(self, name, value)
            return
        if table is not None and value is not None and wanted != table:
            if wanted in (None, "_buffers"):
                raise TypeError(
                    f"{type(self).__name__}.{name} can only be replaced by a {_KINDS[table]} or "
                    f"None, but got {type(value).__name__}."
                )
            delattr(self, name)
        elif table is None and wanted == "_buffers":
            if wanted not in vars(self):
                object.__setattr__(self, name, value)
                return
            self._non_persistable_buffer_names_set.add(name)
        getattr(self, wanted or str(table))[name] = value
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        table = self._table_of(name)
        if table is None:
            object.__delattr__(self, name)
        else:
            del vars(self)[table][name]
            self._non_persistable_buffer_names_set.discard(name)

    def _refill(self, table: str, members: Any) -> None:
        entries = list(members.items())
        vars(self).get(table, {}).clear()
        vars(self)[table] = Members(self)
        vars(self)[table].update(entries)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), **{table: vars(self)[table].copy() for table in TABLES}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name not in TABLES})
        for table in TABLES:
            self._refill(table, state[table])

    def _register(self, table: str, name: str, member: Any) -> None:
        kind, members = _KINDS[table], getattr(self, table)
        if not isinstance(name, str):
            raise TypeError(f"The name of a {kind} must be a string, but got {name!r}.")
        if member is not None and _table_for(member) != table:
            raise TypeError(f"{name!r} must be a {kind} or None, but got {type(member).__name__}.")
        if table != "_sub_layers":
            if not name or "." in name:
                raise KeyError(f"The name of a {kind} must not be empty or hold a dot: {name!r}.")
            if name not in members and name in vars(self):
                raise KeyError(f"{type(self).__name__} already has an attribute {name!r}.")
        members[name] = member

    def add_parameter(self, name: str, parameter: Member) -> Member:
        """Register `parameter` under `name`, and return it."""
        self._register("_parameters", name, parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: Member) -> Member:
        """Register `sublayer` under `name`, and return it."""
        self._register("_sub_layers", name, sublayer)
        return sublayer

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self.add_parameter(name, param)

    def add_module(self, name: str, module: Tree | None) -> None:
        self.add_sublayer(name, module)

    @aliases(persistent="persistable")
    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Keep a tensor that is not trained. If it is `persistable`, `state_dict` includes it."""
        self._register("_buffers", name, tensor)
        if persistable:
            self._non_persistable_buffer_names_set.discard(name)
        else:
            self._non_persistable_buffer_names_set.add(name)

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        """The direct sublayers, each once."""
        seen = set()
        for name, layer in list(self._sub_layers.items()):
            if layer is not None and id(layer) not in seen:
                seen.add(id(layer))
                yield name, layer

    def children(self) -> Iterator[Layer]:
        return (layer for _, layer in self.named_children())

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Any] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        """Every layer below this one, parents first, leaving out those in `layers_set`."""
        seen = set() if layers_set is None else layers_set
        if self in seen and include_self:
            return
        if remove_duplicate:
            seen.add(self)
        if include_self:
            yield prefix, self
        for name, layer in list(self._sub_layers.items()):
            if layer is not None:
                yield from layer.named_sublayers(joined(prefix, name), True, seen, remove_duplicate)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def modules(self) -> Iterator[Layer]:
        return iter(self.sublayers(include_self=True))

    def _named_tensors(
        self, table: str, prefix: str, deep: bool, distinct: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        layers = self.named_sublayers(prefix, True, None, distinct) if deep else [(prefix, self)]
        for path, layer in layers:
            for name, tensor in list(vars(layer)[table].items()):
                if tensor is not None and not (distinct and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield joined(path, name), tensor

    @aliases(recurse="include_sublayers")
    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_tensors("_parameters", prefix, include_sublayers, remove_duplicate)

    @aliases(recurse="include_sublayers")
    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        return [each for _, each in self.named_parameters(include_sublayers=include_sublayers)]

    @aliases(recurse="include_sublayers")
    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_tensors("_buffers", prefix, include_sublayers, remove_duplicate)

    @aliases(recurse="include_sublayers")
    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        return [each for _, each in self.named_buffers(include_sublayers=include_sublayers)]

    def _find(self, table: str, path: str) -> Any:
        parent, _, name = path.rpartition(".")
        member = vars(self.get_sublayer(parent))[table].get(name)
        if member is None:
            raise AttributeError(f"{type(self).__name__} has no {_KINDS[table]} at {path!r}.")
        return member

    def get_sublayer(self, target: str) -> Layer | Any:
        """The layer at a dotted path. The empty path is this layer."""
        return self._find("_sub_layers", target) if target else self

    def get_parameter(self, target: str) -> Parameter:
        return self._find("_parameters", target)

    def get_buffer(self, target: str) -> Tensor:
        return self._find("_buffers", target)

    @aliases(module="layer")
    def set_sublayer(self, target: str, layer: Tree, strict: bool = False) -> None:
        """Put `layer` at a dotted path, where with `strict` there must be one already."""
        if not target:
            raise ValueError("set_sublayer: the path must not be empty.")
        if strict:
            self.get_sublayer(target)
        parent, _, name = target.rpartition(".")
        self.get_sublayer(parent).add_sublayer(name, layer)

    def apply(self, fn: Callable[[Any], object]) -> Self:
        """Call `fn` on every sublayer, children first, and then on this layer."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    get_submodule, set_submodule, register_module = get_sublayer, set_sublayer, add_module


_KINDS = {"_parameters": "Parameter", "_buffers": "Tensor", "_sub_layers": "Layer"}


def _table_for(value: object) -> str | None:
    if isinstance(value, Tensor):
        return "_parameters" if isinstance(value, Parameter) else "_buffers"
    return "_sub_layers" if isinstance(value, Tree) else None
