"""Lists of tensors whose length is open. A program changes such a list in place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._core.dtypes import int32, int64
from ..._core.pending import Pending
from ..._core.shapes import Spec
from ..._core.tensor import Tensor
from ..._formats.programs import Growing
from ..._ir.program import Operation
from .builder import Builder, Scope, Value, declared, dtype_attribute
from .errors import NoCounterpart
from .shapes import common_spec
from .translator import Translator

_FORKED = "it uses a list of open length after making a longer one from it"


class TensorArray:
    """The program's list. `loops` counts the loops around the code that may make it longer."""

    def __init__(self, b: Builder, loops: int) -> None:
        self.b, self.loops = b, loops
        self.item: Spec | None = None  # What all items have in common.
        self.memory: set[Pending] = set()  # What the items would show in eager mode.
        self.problem: str | None = None  # Why they may not be used.
        self.latest = Items(self)
        self._scope, self._attributes = b.scope, {"dtype": dtype_attribute(int64)}
        self._aliases = [b.new_id(Growing(Spec((), int64)))]
        self.value = Value(self._aliases[0], None)
        b.append("create_array", [], self._aliases, self._attributes)

    def _keeps(self, size: Any) -> bool:
        with self.b.inside(self._scope):
            return self.b.can_compute(size)

    def length(self) -> Value:
        return self.b.op("array_length", self.value, gives=Spec((1,), int64))

    def _admit(self, spec: Spec) -> None:
        self.item = common_spec([spec, self.item or spec], self._keeps)
        self.b.types.update(dict.fromkeys(self._aliases, Growing(declared(self.item))))
        self._attributes["dtype"] = dtype_attribute(spec.dtype)

    def append(self, x: Value) -> None:
        b = self.b
        self._aliases.append(b.new_id(None))
        self._admit(x.spec)
        b.append("array_write_", [self.value, x, self.length()], self._aliases[-1:], {})
        self.latest = Items(self, self.latest, x)

    def take_over(self, other: TensorArray, scope: Scope) -> bool:
        """Stand for `other` in `scope`, if that made it. This one must be empty there."""
        made = [each for each in scope.operations if each.results == (other.value.id,)]
        if made:
            scope.operations.remove(made[0])
            _renamed(scope.operations, other.value.id, self.value.id)
            self._aliases += other._aliases
            self.memory |= other.memory
            self.problem = self.problem or other.problem
            if other.item is not None:
                self._admit(other.item)
        return bool(made)

    def _item(self) -> Spec:
        if self.item is None:
            raise NoCounterpart("it uses the items of a list before any has been added")
        if self.problem is not None:
            raise NoCounterpart(self.problem)
        return self.item

    def read(self, position: Any) -> Value:
        return self.b.op("array_read", self.value, self.b.ints([position]), gives=self._item())

    def is_ragged(self, axis: int) -> bool:
        shape = self._item().shape
        return -len(shape) <= axis < len(shape) and type(shape[axis]) is int and shape[axis] < 0

    def joined(self, axis: int, stacks: bool) -> Value:
        shape, dtype = self._item()
        rank = len(shape) + stacks
        if not -rank <= axis < rank:
            raise IndexError(f"axis {axis} is out of range for a tensor of {rank} axes.")
        axis %= rank
        spec = Spec((*shape[:axis], -1, *shape[axis + (not stacks) :]), dtype)
        settings: Any = {"axis": axis, "use_stack": stacks, "internals": [Spec((-1,), int32)]}
        return self.b.op("array_to_tensor", self.value, gives=spec, **settings)


class Items:
    """First in a Python list, it stands for all that an array held at some moment."""

    def __init__(
        self, array: TensorArray, before: Items | None = None, added: Value | None = None
    ) -> None:
        self.array, self.before, self.added = array, before, added


def _renamed(operations: list[Operation], old: int, new: int) -> None:
    for position, operation in enumerate(operations):
        operands = tuple(new if each == old else each for each in operation.operands)
        operations[position] = operation._replace(operands=operands)
        for block in operation.blocks:
            _renamed(block.operations, old, new)


def is_open_list(value: Any) -> bool:
    return type(value) in (list, tuple) and any(type(item) is Items for item in value)


def array_of(items: Sequence[Any]) -> TensorArray | None:
    is_open = type(items) in (list, tuple) and items and type(items[0]) is Items
    return items[0].array if is_open else None


def array_for(t: Translator, items: Sequence[Any]) -> TensorArray:
    """The program's list for a Python list."""
    if (array := array_of(items)) is None:
        t.lists.append(array := TensorArray(t.b, t.loops))
    return filled(t, array, items)


def beyond(t: Translator, items: Sequence[Any]) -> Sequence[Any]:
    """Those items of an open list that its array does not hold yet."""
    added, at = list[Value](), items[0].array.latest
    while at is not items[0] and at.before is not None:
        added, at = [at.added, *added], at.before
    own = [t.value(x).id for x in items[1 : 1 + len(added)] if isinstance(x, Tensor)]
    if at is not items[0] or own != [each.id for each in added]:
        raise NoCounterpart(_FORKED)
    return items[1 + len(added) :]


def filled(t: Translator, array: TensorArray, items: Sequence[Any]) -> TensorArray:
    """`array`, once it holds `items`. They begin with what it holds already, if anything."""
    if array_of(items) is array:
        items = beyond(t, items)
        if items and array.loops != t.loops:
            raise NoCounterpart(_FORKED)
    if not all(isinstance(item, Tensor) for item in items):
        raise NoCounterpart("a list of open length must hold tensors, and grow at its end")
    for item in items:
        array.append(t.value(item))
    array.memory |= t.memory_of(items)
    return array
