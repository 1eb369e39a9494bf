"""The tensors, layers and optimizers that traced code finds outside its arguments.

A trace holds only while each is still where it was found. Python numbers are not watched, as in
Paddle.
"""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Iterable
from typing import Any

from .._core.dtypes import DType
from .._core.tensor import Tensor
from ..nn import Layer
from ..optimizer import Optimizer
from .slots import Attribute, Element, Item, Slot, Variable

_WATCHED = (Tensor, Layer, Optimizer, DType, type(None))
_LONGEST = 256  # Items. A longer container is a data set, not a model's state.


class Sightings(dict[Slot, Any]):
    """Places, with what was first found there."""

    def look_at(self, slot: Slot, depth: int = 2) -> None:
        value = slot.get()
        if isinstance(value, _WATCHED):
            self.setdefault(slot, value)
        elif type(value) in (dict, list, tuple) and depth and len(value) <= _LONGEST:
            keys: Iterable[Any] = value if type(value) is dict else range(len(value))
            count, kind = len(self), Item if type(value) is dict else Element
            for key in keys:
                self.look_at(kind(value, key, f"{slot.name}[{key!r}]"), depth - 1)
            if len(self) > count:
                self.setdefault(slot, value)

    def look_at_attribute(self, holder: Any, name: str) -> None:
        if isinstance(holder, Tensor):
            if name == "dtype":
                self.look_at(Attribute(holder, name))
        elif type(attributes := getattr(holder, "__dict__", None)) is dict and name in attributes:
            is_covered = isinstance(holder, Layer) and isinstance(attributes[name], _WATCHED)
            if not is_covered:  # A layer counts its own changes.
                self.look_at(Attribute(holder, name))

    def look_around(self, function: types.FunctionType) -> None:
        """At the global and the enclosing variables that `function` can name."""
        code = function.__code__
        for name in _names_in(code) & function.__globals__.keys():
            self.look_at(Item(function.__globals__, name))
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            self.look_at(Variable(cell, name))


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    loads = (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    return set(loads).union(*inner)
