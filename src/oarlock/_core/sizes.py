"""A set of open sizes, with the algebra of their expressions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from .dims import (
    OPEN_TYPES,
    Condition,
    Dim,
    Expression,
    Monomial,
    Terms,
    bounds,
    substituted,
    surely,
)

Kind = TypeVar("Kind", bound=Expression)


def terms_of(number: Any) -> Terms:
    return number.terms if type(number) is Dim else {(): number} if number else {}


def key_of(value: Any) -> tuple[Any, ...]:
    """Equal for nests that are written alike, so comparing it decides nothing."""
    if type(value) in OPEN_TYPES:
        return Expression, value.index
    if issubclass(type(value), (tuple, list)):
        return type(value), *map(key_of, value)
    return type(value), value


def leading(terms: Terms) -> Monomial:
    """The first in an order that multiplication keeps, as division needs."""
    return max(terms, key=lambda monomial: (len(monomial), monomial[::-1]))


def _sum(a: Terms, b: Terms, factor: int = 1) -> Terms:
    total = dict(a)
    for monomial, count in b.items():
        total[monomial] = total.get(monomial, 0) + count * factor
    return {monomial: count for monomial, count in total.items() if count}


def _product(a: Terms, b: Terms) -> Terms:
    total: Terms = {}
    for left, count in a.items():
        total = _sum(total, {tuple(sorted(left + right)): n for right, n in b.items()}, count)
    return total


def _exact_quotient(a: Terms, b: Terms) -> Terms | None:
    quotient, lead = {}, leading(b)
    while a:
        top = leading(a)
        rest = list(top)
        if a[top] % b[lead] or any(top.count(atom) < lead.count(atom) for atom in lead):
            return None
        for atom in lead:
            rest.remove(atom)
        quotient[tuple(rest)] = count = a[top] // b[lead]
        a = _sum(a, _product({tuple(rest): count}, b), -1)
    return quotient


def _floor_divided(bound: float, divisor: int) -> float:
    return bound // divisor if math.isfinite(bound) else bound


class Sizes:
    """Makes expressions, and is asked what Python needs to know of them. Subclasses answer."""

    has_examples = False  # Whether each expression has a value at hand.
    is_faithful = False  # Whether a plan for them must compute the bits of one for known sizes.

    def __init__(self) -> None:
        self.expressions: list[Any] = []
        self.results: dict[Any, Any] = {}  # Whatever has been made, by how.

    def decide(self, condition: Condition) -> bool:
        raise NotImplementedError

    def value_of(self, number: Any) -> Any:
        raise NotImplementedError

    def implies(self, condition: Condition) -> bool:
        """Whether a condition is sure to hold, although the bounds of its atoms do not say so."""
        return False

    def require(self, condition: Condition) -> bool:
        """`decide`, for a condition without which the caller raises an error."""
        return self.decide(condition)

    def hash_of(self, expression: Expression) -> int:
        return id(expression)

    def broadcast(self, a: Any, b: Any) -> Any:
        """The size to which two broadcast, or None if they do not."""
        if surely(a == 1) or surely(b == 1):
            return a * b
        return a if a == b or b == 1 else b if a == 1 else None

    @contextmanager
    def of_layouts(self) -> Iterator[None]:
        """Decisions inside say only whether a view shares memory."""
        yield

    def unknown(self, low: float = 0, high: float = math.inf, example: int | None = None) -> Any:
        return self._as_atom(Dim(self, None, (), example), low, high)

    def node(self, kind: type[Kind], function: Callable[..., Any], operands: Any) -> Kind:
        key = (kind, function, key_of(operands))
        if (found := self.results.get(key)) is None:
            example = None
            if self.has_examples:
                example = function(*substituted(operands, operator.attrgetter("example")))
            found = self.results[key] = kind(self, function, operands, example)
        return found

    def atom(
        self,
        function: Callable[..., Any],
        operands: Any,
        low: float = -math.inf,
        high: float = math.inf,
    ) -> Any:
        if low == high:
            return int(low)
        return self._as_atom(self.node(Dim, function, operands), low, high)

    def _as_atom(self, dim: Dim, low: float, high: float) -> Dim:
        dim.terms, dim.low, dim.high = {(dim.index,): 1}, low, high
        self.results[frozenset(dim.terms.items())] = dim
        return dim

    def polynomial(self, terms: Terms) -> Any:
        if not any(terms):
            return terms.get((), 0)
        key = frozenset(terms.items())
        if (found := self.results.get(key)) is None:
            example = None
            if self.has_examples:
                known = self.expressions
                example = sum(
                    math.prod([known[atom].example for atom in monomial], start=count)
                    for monomial, count in terms.items()
                )
            found = self.results[key] = Dim(self, None, (), example)
            found.terms, (found.low, found.high) = terms, self.bounds_of(terms, bounds)
        return found

    def bounds_of(
        self, terms: Terms, limits: Callable[[Dim], tuple[float, float]]
    ) -> tuple[float, float]:
        """The bounds of a polynomial, from the `limits` of its atoms."""
        low: float = 0
        high: float = 0
        for monomial, count in terms.items():
            ends: list[float] = [count]
            for atom in monomial:
                pair = limits(self.expressions[atom])
                ends = [a and b and a * b for a in (min(ends), max(ends)) for b in pair]
            low, high = low + min(ends), high + max(ends)
        return low, high

    def at_least_zero(self, number: Any) -> Any:
        low, high = bounds(number)
        if low >= 0 or high < 0:
            return low >= 0
        shared = math.gcd(*(count for monomial, count in number.terms.items() if monomial))
        return self.node(Condition, operator.ge, (number // shared, 0))

    def is_zero(self, number: Any) -> Any:
        low, high = bounds(number)
        if not low <= 0 <= high or low == high:
            return low == high == 0
        terms = number.terms
        shared = math.gcd(*(count for monomial, count in terms.items() if monomial))
        if terms.get((), 0) % shared:
            return False
        sign = 1 if terms[leading(terms)] > 0 else -1
        return self.node(Condition, operator.eq, (number * sign // shared, 0))

    def arithmetic(self, function: Any, a: Any, b: Any) -> Any:
        """One of Python's operators on two integers."""
        if function in (operator.add, operator.sub):
            return self.polynomial(_sum(terms_of(a), terms_of(b), function(0, 1)))
        if function is operator.mul:
            return self.polynomial(_product(terms_of(a), terms_of(b)))
        if function in (operator.floordiv, operator.mod):
            return self._divided(function, a, b)
        if function in (operator.and_, operator.or_, operator.xor):
            return self.atom(function, (a, b))
        if type(b) is int and 0 <= b < 64:
            if function is operator.pow:
                return math.prod([a] * b)
            return a * 2**b if function is operator.lshift else a // 2**b
        return self.atom(function, (a, b)) if bounds(b)[0] >= 0 else function(a * 1.0, b)

    def _divided(self, function: Any, a: Any, b: Any) -> Any:
        is_quotient = function is operator.floordiv
        if type(b) is int and not b:
            raise ZeroDivisionError("integer division or modulo by zero")
        if (exact := _exact_quotient(terms_of(a), terms_of(b))) is not None:
            return self.polynomial(exact) if is_quotient else 0
        if type(b) is int:
            if b < 0:
                return -a // -b if is_quotient else -(-a % -b)
            return self._quotient(a, b) if is_quotient else self._remainder(a, b)
        low, high = bounds(a)
        if b.low < 0:
            return self.atom(function, (a, b))
        if not is_quotient:
            return self.atom(function, (a, b), 0, b.high - 1)
        if high <= 0 and low < 0:  # Rounding up, which is how units are counted.
            return -self.atom(function, (b - 1 - a, b), int(high < 0), -low)
        return self.atom(function, (a, b), min(low, 0), max(high, 0))

    def _reduced(self, a: Dim, divisor: int) -> tuple[Any, Any]:
        """`quotient` and `rest` such that `a` is `quotient * divisor + rest`."""
        whole = {
            monomial: count // divisor
            for monomial, count in a.terms.items()
            if count // divisor and not (monomial and count % divisor)
        }
        return self.polynomial(whole), self.polynomial(_sum(a.terms, whole, -divisor))

    def _remainder(self, a: Dim, divisor: int) -> Any:
        _, rest = self._reduced(a, divisor)
        low, high = bounds(rest)
        return (
            rest
            if low >= 0 and high < divisor
            else self.atom(operator.mod, (rest, divisor), 0, divisor - 1)
        )

    def _quotient(self, a: Dim, divisor: int) -> Any:
        whole, rest = self._reduced(a, divisor)
        if type(rest) is int:
            return whole
        terms = rest.terms
        lead = leading(terms)
        if terms[lead] < 0:
            return whole - (divisor - 1 - rest) // divisor
        shared = math.gcd(divisor, *(count for monomial, count in terms.items() if monomial))
        if shared > 1:
            return whole + rest // shared // (divisor // shared)
        inner = self.expressions[lead[0]]
        is_nested = inner.function is operator.floordiv and type(inner.operands[1]) is int
        if is_nested and type(rest - inner) is int:
            numerator, first = inner.operands
            return whole + (numerator + (rest - inner) * first) // (first * divisor)
        limits = (_floor_divided(bound, divisor) for bound in bounds(rest))
        return whole + self.atom(operator.floordiv, (rest, divisor), *limits)
