"""What traced code holds in place of values that differ from call to call."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from .._core.tensor import Tensor
from .errors import TraceError

if TYPE_CHECKING:
    from .tracer import Tracer

NUMBERS = (bool, int, float, np.number, np.bool_)


class Variation(enum.IntEnum):
    """What the shape of a tensor, or the value of a number, depends on."""

    NONE = 0
    SIZES = 1  # Those that an InputSpec leaves open.
    DATA = 2


@dataclass(eq=False)
class Symbol:
    register: int
    variation: Variation
    open_axes: frozenset[int] = frozenset()  # Of an argument: its other sizes are plain numbers.
    is_open: bool = False  # A number that is expected to vary, so a condition on it is a region.
    is_from_sizes: bool = False  # A tensor whose values follow from sizes alone.
    may_be_unbound: bool = False


class Number:
    """A Python number. Arithmetic on it is traced; a value that Python needs is guarded."""

    __slots__ = ("symbol", "tracer", "value")
    __array_priority__ = 99

    def __init__(self, tracer: Tracer, symbol: Symbol, value: Any) -> None:
        self.tracer, self.symbol, self.value = tracer, symbol, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # For `isinstance(size, int)`.
        return self.value.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(self.tracer.guarded(self), name)

    def __repr__(self) -> str:
        return repr(self.tracer.guarded(self))

    def __format__(self, spec: str) -> str:
        return format(self.tracer.guarded(self), spec)


class Text(NamedTuple):
    """An f-string for people to read. It is formatted when it is shown, so it needs no guards."""

    template: str
    values: tuple[Any, ...]

    def __str__(self) -> str:
        return self.template.format(*self.values)


def _traced(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        if not all(isinstance(other, (*NUMBERS, Tensor)) for other in others):
            return NotImplemented
        return self.tracer.call(function, (*others, self) if reflected else (self, *others))

    return method


def _guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self.tracer.guarded(self))


_NUMERIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
for _name in (*_NUMERIC, "and", "or", "xor", "lshift", "rshift"):
    setattr(Number, f"__{_name}__", _traced(getattr(operator, f"__{_name}__")))
    setattr(Number, f"__r{_name}__", _traced(getattr(operator, f"__{_name}__"), reflected=True))
for _name in ["eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert"]:
    setattr(Number, f"__{_name}__", _traced(getattr(operator, _name)))
_ARITHMETIC: list[Any] = [round, divmod, math.floor, math.ceil, math.trunc]
_CONVERSIONS: list[Any] = [bool, int, float, hash, operator.index, np.array]
for _function in _ARITHMETIC:
    setattr(Number, f"__{_function.__name__}__", _traced(_function))
for _function in _CONVERSIONS:
    setattr(Number, f"__{_function.__name__}__", _guarded(_function))


class Unusable:
    """The value of a variable that has no one meaning. Any use raises."""

    def __init__(self, where: str | None, problem: str) -> None:
        self._where, self._problem = where, problem

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TraceError.at(self._where, self._problem)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self.refuse()

    __bool__ = __iter__ = __call__ = __getitem__ = __add__ = __mul__ = __eq__ = __lt__ = refuse
    __hash__ = object.__hash__


class Spread(Unusable):
    """In a list, all the items that tensor-dependent code put there."""

    def __init__(self, symbol: Symbol, items: list[Any]) -> None:
        problem = (
            "the length of this list depends on a tensor. It can be indexed, looped over, stacked, "
            "concatenated or returned. For anything else, convert with full_graph=False."
        )
        super().__init__(None, problem)
        self.symbol, self.items = symbol, items


def has_spread(value: Any) -> bool:
    return type(value) in (list, tuple) and any(type(item) is Spread for item in value)
