"""Sizes that are still open, and the numbers and conditions that follow from them.

A `Dim` goes wherever an int does. Arithmetic on it builds an expression, and nothing about it is
taken for granted: when Python needs its value or the truth of a comparison, its `Sizes` is asked.
The functions at the end take plain numbers too, and compute what would otherwise be a decision.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from .sizes import Sizes

    _Stands = Any  # For a checker too, an expression goes wherever a number does.
else:
    _Stands = object

Monomial: TypeAlias = tuple[int, ...]  # The indices of the atoms that are multiplied, in order.
Terms: TypeAlias = dict[Monomial, int]

_DEEPEST_SHOWN = 2  # Expressions share their parts, so in full their text can grow exponentially.
_INTEGERS, _FLOATS = (int, np.integer, np.bool_), (float, np.floating)


class Expression(_Stands):  # type: ignore[misc]
    """`function(*operands)`, or without a function, an unknown. Equal ones are one object."""

    __slots__ = ("example", "function", "index", "operands", "sizes")

    def __init__(
        self,
        sizes: Sizes,
        function: Callable[..., Any] | None,
        operands: tuple[Any, ...],
        example: Any,
    ) -> None:
        self.sizes, self.function, self.operands, self.example = sizes, function, operands, example
        self.index = len(sizes.expressions)
        sizes.expressions.append(self)

    def __hash__(self) -> int:
        return self.sizes.hash_of(self)

    def __repr__(self) -> str:
        return self.shown(_DEEPEST_SHOWN)

    def shown(self, depth: int) -> str:
        if self.function is None or not depth:
            return f"n{self.index}"
        parts = (x.shown(depth - 1) if type(x) in OPEN_TYPES else repr(x) for x in self.operands)
        return f"{self.function.__name__.strip('_')}({', '.join(parts)})"

    def __deepcopy__(self, memo: object) -> Expression:
        return self


class Numeric(Expression):
    __slots__ = ()

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __int__(self) -> int:
        return int(self.sizes.value_of(self))

    def __float__(self) -> float:
        return float(self.sizes.value_of(self))

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __abs__(self) -> Any:
        return larger(self, -self)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self


class Dim(Numeric):
    """An integer: a polynomial in *atoms*, which are the Dims that are nothing simpler."""

    __slots__ = ("high", "low", "terms")

    terms: Terms
    low: float
    high: float

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # For `isinstance(size, int)`.
        return int

    @property
    def is_atom(self) -> bool:
        return (self.index,) in self.terms

    def __index__(self) -> int:
        return self.sizes.value_of(self)

    def shown(self, depth: int) -> str:
        if self.is_atom:
            return Expression.shown(self, depth)
        parts = (
            "*".join([str(n)] * (n != 1 or not term) + [x.shown(depth) for x in self.atoms(term)])
            for term, n in self.terms.items()
        )
        return " + ".join(parts).replace("+ -", "- ")

    def atoms(self, monomial: Monomial) -> list[Any]:
        return [self.sizes.expressions[index] for index in monomial]

    def bit_length(self) -> Any:
        return self.sizes.atom(int.bit_length, (self,), 0, 64)

    def __invert__(self) -> Any:
        return -1 - self

    def __round__(self, digits: int | None = None) -> Any:
        return self if digits is None else round(int(self), digits)

    __floor__ = __ceil__ = __trunc__ = Numeric.__pos__


class Real(Numeric):
    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def __round__(self, digits: int | None = None) -> Any:
        return self.sizes.atom(round, (self,)) if digits is None else round(float(self), digits)

    def __floor__(self) -> Any:
        return self.sizes.atom(math.floor, (self,))

    def __ceil__(self) -> Any:
        return self.sizes.atom(math.ceil, (self,))

    def __trunc__(self) -> Any:
        return self.sizes.atom(math.trunc, (self,))


class Condition(Numeric):
    """Of integers, it is `dim >= 0` or `dim == 0`, or is made of those with `&`, `|` and `not`."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return bool

    def __bool__(self) -> bool:
        return self.sizes.decide(self)

    def __index__(self) -> int:
        return int(bool(self))

    def __and__(self, other: Any) -> Any:
        if type(other) is Condition:
            return self.sizes.node(Condition, operator.and_, (self, other))
        return (self if other else False) if isinstance(other, (bool, np.bool_)) else NotImplemented

    def __or__(self, other: Any) -> Any:
        if type(other) is Condition:
            return self.sizes.node(Condition, operator.or_, (self, other))
        return (True if other else self) if isinstance(other, (bool, np.bool_)) else NotImplemented

    __rand__, __ror__ = __and__, __or__


OPEN_TYPES: frozenset[type] = frozenset({Dim, Real, Condition, Expression})
_COMPARISONS: dict[Any, Callable[[Sizes, Any], Any]] = {  # Of the operands' difference.
    operator.ge: lambda sizes, gap: sizes.at_least_zero(gap),
    operator.gt: lambda sizes, gap: sizes.at_least_zero(gap - 1),
    operator.le: lambda sizes, gap: sizes.at_least_zero(-gap),
    operator.lt: lambda sizes, gap: sizes.at_least_zero(-1 - gap),
    operator.eq: lambda sizes, gap: sizes.is_zero(gap),
    operator.ne: lambda sizes, gap: negated(sizes.is_zero(gap)),
}


def _operand(value: Any) -> Any:
    """A plain int or float, a Dim or a Real. None for what is no number."""
    kind = type(value)
    if kind is Condition:
        return value.sizes.atom(int, (value,), 0, 1)
    if kind is Dim or kind is Real:
        return value
    return (
        int(value)
        if issubclass(kind, _INTEGERS)
        else float(value)
        if issubclass(kind, _FLOATS)
        else None
    )


def _applied(sizes: Sizes, function: Any, a: Any, b: Any) -> Any:
    if (a := _operand(a)) is None or (b := _operand(b)) is None:
        return NotImplemented
    if function in _COMPARISONS:
        if any(type(each) is float and not math.isfinite(each) for each in (a, b)):
            return function(*(each if type(each) is float else 0 for each in (a, b)))
        if isinstance(a, float) or isinstance(b, float):
            return sizes.node(Condition, function, (a, b))
        return _COMPARISONS[function](sizes, a - b)
    if isinstance(a, float) or isinstance(b, float) or function is operator.truediv:
        return sizes.node(Real, function, (a, b))
    return sizes.arithmetic(function, a, b)


def _method(function: Any, is_reflected: bool) -> Callable[[Numeric, Any], Any]:
    def apply(self: Numeric, other: Any) -> Any:
        kind, sizes = type(other), self.sizes
        if kind is not int and kind is not Dim:
            return _applied(sizes, function, *((other, self) if is_reflected else (self, other)))
        key = (apply, self.index, other if kind is int else None, kind is int or other.index)
        if (found := sizes.results.get(key)) is None:
            operands = (other, self) if is_reflected else (self, other)
            found = sizes.results[key] = _applied(sizes, function, *operands)
        return found

    return apply


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift"):
    setattr(Numeric, f"__{_name}__", _method(getattr(operator, _name), False))
    setattr(Numeric, f"__r{_name}__", _method(getattr(operator, _name), True))
for _name in ("and", "or", "xor"):
    setattr(Dim, f"__{_name}__", _method(getattr(operator, f"__{_name}__"), False))
    setattr(Dim, f"__r{_name}__", _method(getattr(operator, f"__{_name}__"), True))
for _function in _COMPARISONS:
    setattr(Numeric, f"__{_function.__name__}__", _method(_function, False))


def expressions_in(value: Any) -> Iterator[Expression]:
    """Those that a nest of tuples and lists holds."""
    if type(value) in OPEN_TYPES:
        yield value
    elif issubclass(type(value), (tuple, list)):
        for item in value:
            yield from expressions_in(item)


def parts_of(each: Any) -> list[Any]:
    """The expressions that `each` is made of."""
    if type(each) is Dim and not each.is_atom:
        return [atom for monomial in each.terms for atom in each.atoms(monomial)]
    return list(expressions_in(each.operands))


def unknowns_in(each: Any) -> list[Any]:
    parts = parts_of(each)
    return [unknown for part in parts for unknown in unknowns_in(part)] if parts else [each]


def is_open(value: Any) -> bool:
    """Whether `value` is or holds an expression."""
    kind = type(value)
    if kind is int or not issubclass(kind, (tuple, list)):
        return kind in OPEN_TYPES
    return any(map(is_open, value))


def substituted(value: Any, replacement: Callable[[Any], Any]) -> Any:
    """A nest of tuples and lists, with `replacement(expression)` for each expression."""
    if type(value) in OPEN_TYPES:
        return replacement(value)
    if issubclass(type(value), (tuple, list)):
        items = (substituted(item, replacement) for item in value)
        return getattr(value, "_make", type(value))(items)
    return value


def surely(condition: Any) -> bool:
    """Whether `condition` holds whatever the open sizes are. It is for shortcuts."""
    return condition.sizes.implies(condition) if type(condition) is Condition else bool(condition)


def faithfully(condition: Any) -> bool:
    """`surely`, for a choice that bears on results. Sizes that must give the bits of known ones
    make it a guard instead.
    """
    is_asked = type(condition) is Condition and condition.sizes.is_faithful
    return bool(condition) if is_asked else surely(condition)


def same_shape(a: Any, b: Any) -> bool:
    """Whether two shapes are surely equal."""
    if len(a) != len(b):
        return False
    for x, y in zip(a, b):  # noqa: SIM110  A generator costs eager mode too much.
        if x is not y and not surely(x == y):
            return False
    return True


def negated(condition: Any) -> Any:
    if type(condition) is not Condition:
        return condition == 0 if type(condition) in OPEN_TYPES else not condition
    if condition.function is operator.not_:
        return condition.operands[0]
    if condition.function is operator.ge and [*map(type, condition.operands)] == [Dim, int]:
        return condition.operands[0] < 0
    return condition.sizes.node(Condition, operator.not_, (condition,))


def smaller(a: Any, b: Any) -> Any:
    return _extreme(min, a, b) if type(a) in OPEN_TYPES or type(b) in OPEN_TYPES else min(a, b)


def larger(a: Any, b: Any) -> Any:
    return _extreme(max, a, b) if type(a) in OPEN_TYPES or type(b) in OPEN_TYPES else max(a, b)


def _extreme(function: Any, a: Any, b: Any) -> Any:
    sizes = (a if type(a) in OPEN_TYPES else b).sizes
    a, b = _operand(a), _operand(b)
    if surely(a <= b):
        return b if function is max else a
    if surely(b <= a):
        return a if function is max else b
    if isinstance(a, float) or isinstance(b, float):
        return sizes.node(Real, function, (a, b))
    pair = tuple(sorted((a, b), key=lambda each: getattr(each, "index", -1)))
    return sizes.atom(function, pair, *map(function, bounds(a), bounds(b)))


def chosen(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, of two integers."""
    if type(condition) is not Condition:
        return a if condition else b
    if surely(condition) or surely(a == b):
        return a
    if surely(negated(condition)):
        return b
    (low, high), (least, most) = bounds(a), bounds(b)
    return condition.sizes.atom(chosen, (condition, a, b), min(low, least), max(high, most))


def bounds(number: Any) -> tuple[float, float]:
    return (number.low, number.high) if type(number) is Dim else (number, number)


def computed(
    function: Callable[..., int], *operands: Any, low: float = -math.inf, high: float = math.inf
) -> Any:
    """The integer `function(*operands)`, as soon as the sizes among the operands are known."""
    first = next(expressions_in(operands), None)
    return function(*operands) if first is None else first.sizes.atom(function, operands, low, high)


def postponed(function: Callable[..., Any], *operands: Any) -> Any:
    """`computed`, for a result of any type. It can only be an operand of others in turn."""
    first = next(expressions_in(operands), None)
    return (
        function(*operands) if first is None else first.sizes.node(Expression, function, operands)
    )
