"""What a variable is where two paths meet: a *form*, with phis for whatever may differ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._compiler.trees import Kind, opened
from .._core.dims import same_shape
from .._core.state import state
from .._core.tensor import Tensor
from .script import UNBOUND
from .symbols import NUMBERS, Unusable, Variation, has_spread
from .tracer import Tracer


class Mismatch(Exception):
    """Two values that no one symbol can stand for. They are its arguments."""


class Same:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return type(other) is Same and _is_same(self.value, other.value)


class Phi(NamedTuple):
    holds: type  # Tensor, list, or float for any number.
    variation: Variation


class Nest(NamedTuple):
    kind: Kind
    forms: list[Any]


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (bool, int, float, str) and a == b)


def describe(value: Any) -> str:
    if value is UNBOUND:
        return "unassigned"
    if isinstance(value, Tensor):
        return f"a tensor of {value.dtype._label}"
    parts = opened(value)
    if parts is not None:
        return f"a {type(value).__name__} of {len(parts[1])}"
    return (
        repr(value)
        if value is None or type(value) is str
        else f"of type {value.__class__.__name__}"
    )


def _agree_in_dtype(a: Tensor, b: Tensor) -> bool:
    """Under `auto_cast` either will do, since each operation casts what it gets."""
    floats = {a.dtype._kind, b.dtype._kind} == {"float"} and max(
        a.dtype.itemsize, b.dtype.itemsize
    ) <= 4
    return a.dtype is b.dtype or (floats and state.autocast is not None)


def form_of(tracer: Tracer, a: Any, b: Any, carries: bool = False) -> Any:
    """With `carries`, tensors and numbers are phis even where they are the same."""
    if type(a) is Unusable or type(b) is Unusable:
        raise Mismatch(a, b)
    if not carries and _is_same(a, b):
        return Same(a)
    if all(isinstance(x, (Tensor, *NUMBERS)) for x in (a, b)):
        tensors = [x for x in (a, b) if isinstance(x, Tensor)]
        if not tensors:
            return Phi(float, Variation.DATA)
        if not _agree_in_dtype(tensors[0], tensors[-1]):
            raise Mismatch(a, b)
        steady = same_shape(*(x._shape if isinstance(x, Tensor) else () for x in (a, b)))
        return Phi(Tensor, tracer.variation_of(tensors) if steady else Variation.DATA)
    if type(a) is type(b) is list and (len(a) != len(b) or has_spread(a) or has_spread(b)):
        return Phi(list, Variation.DATA)
    parts, others = opened(a), opened(b)
    if parts and others and parts[0] == others[0] and len(parts[1]) == len(others[1]):
        return Nest(
            parts[0], [form_of(tracer, *pair, carries) for pair in zip(parts[1], others[1])]
        )
    if not _is_same(a, b):
        raise Mismatch(a, b)
    return Same(a)


def widest(first: Any, second: Any) -> Any:
    """The form that covers both, which were made from the same first value."""
    if type(first) is type(second) is Nest:
        return Nest(first.kind, list(map(widest, first.forms, second.forms)))
    if type(first) is type(second) is Phi:
        return max(first, second, key=lambda phi: (phi.holds is not float, phi.variation))
    return first if type(first) is Phi else second


def covers(traced: Any, needed: Any) -> bool:
    """Whether a body that was traced for one form serves another.

    A number may turn into a tensor, since all that was done to the number was arithmetic.
    """
    if type(traced) is type(needed) is Nest:
        return all(map(covers, traced.forms, needed.forms))
    if type(traced) is type(needed) is Phi:
        return traced.variation >= needed.variation
    return type(traced) is type(needed)


def is_all_phis(form: Any) -> bool:
    return all(map(is_all_phis, form.forms)) if type(form) is Nest else type(form) is Phi


def parts_in(form: Any, value: Any) -> Iterator[tuple[Phi, Any]]:
    """Each phi of `form`, with the part of `value` that goes there."""
    if type(form) is Phi:
        yield form, value
    elif type(form) is Nest:
        items = [UNBOUND] * len(form.forms) if value is UNBOUND else opened(value)[1]  # type: ignore[index]
        for inner, item in zip(form.forms, items):
            yield from parts_in(inner, item)


def built(form: Any, symbols: Iterator[Any]) -> Any:
    if type(form) is Nest:
        return form.kind.build([built(inner, symbols) for inner in form.forms])
    return next(symbols) if type(form) is Phi else form.value
