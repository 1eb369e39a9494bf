"""A parameter that has let go of its memory, and has it brought back when it is first needed.

It keeps its identity, its attributes and its place on the tape. This is the only file here that
touches a tensor's array.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from .._core.devices import beside
from .._core.pending import layout_of, offset_in
from .._core.tensor import Storage, Tensor, constant
from .._primitives.movement import broadcast

_ANSWERED = "_shape _spec dtype itemsize ndim numel place shape size"  # Without the values.


class Absence(NamedTuple):
    outline: Tensor  # Of the same shape, dtype and device, but with one element of memory.
    values: Tensor | None  # On the rank that has them.
    summon: Callable[[Tensor], None]  # It must call `show`, or raise.


def _summoned(parameter: Any) -> Any:
    parameter._absence.summon(parameter)
    return parameter._data


@functools.cache
def _absent_kind(kind: type) -> type:
    answers = {x: property(operator.attrgetter(f"_absence.outline.{x}")) for x in _ANSWERED.split()}
    return type(kind.__name__, (kind,), {**answers, "_data": property(_summoned)})


def absence_of(x: Tensor) -> Absence | None:
    return vars(x).get("_absence")


def outline_of(x: Tensor) -> Tensor:
    """A tensor like `x`, which can be touched without fetching any values."""
    return x if (absence := absence_of(x)) is None else absence.outline


def is_elsewhere(x: Tensor) -> bool:
    """Whether only another rank has the values."""
    return (absence := absence_of(x)) is not None and absence.values is None


def hide(parameter: Tensor, values: Tensor | None, summon: Callable[[Tensor], None]) -> None:
    outline = broadcast(beside(constant(0, parameter.dtype), parameter), shape=parameter._shape)
    vars(parameter)["_absence"] = Absence(outline, values, summon)
    parameter._data, parameter._storage, parameter._view = None, Storage(), None
    kind: type = type(parameter)
    parameter.__class__ = _absent_kind(kind)


def show(parameter: Tensor, values: Tensor) -> None:
    """Put a hidden parameter on the memory of `values`."""
    del vars(parameter)["_absence"]
    parameter.__class__ = type(parameter).__mro__[1]
    parameter._data, parameter._storage = values._data, values._storage


def window(view: Tensor, whole: Tensor) -> tuple[Any, ...]:
    """The arguments with which `as_strided` takes `view` from the row-major `whole`."""
    part = layout_of(view._data)
    strides = [stride // part.itemsize for stride in part.strides]
    return part.shape, strides, offset_in(part, layout_of(whole._data))
