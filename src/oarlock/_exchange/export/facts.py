"""What is known of the open sizes at some point of a program, and what follows from it."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..._core.dims import (
    Condition,
    Dim,
    Expression,
    bounds,
    chosen,
    larger,
    negated,
    smaller,
    surely,
)
from ..._core.sizes import Sizes, leading
from .errors import NoCounterpart, Undecided

_DEEPEST_PROOF = 3
_REBUILT: dict[Any, Any] = {
    operator.floordiv: operator.floordiv, operator.mod: operator.mod, min: smaller, max: larger,
    chosen: chosen,
}  # fmt: skip


@dataclass
class Knowledge:
    """Expressions are given by their indices."""

    truths: dict[int, bool] = field(default_factory=dict)
    limits: dict[int, tuple[float, float]] = field(default_factory=dict)  # Of atoms.
    equals: dict[int, Any] = field(default_factory=dict)  # Of atoms, in terms of older ones.
    not_negative: tuple[Dim, ...] = ()
    derived: dict[tuple[str, int], Any] = field(default_factory=dict)

    def copy(self) -> Knowledge:
        tables = (dict(table) for table in (self.truths, self.limits, self.equals))
        return Knowledge(*tables, self.not_negative, dict(self.derived))  # type: ignore[arg-type, call-arg]


class Facts(Sizes):
    """It raises `Undecided` for what it cannot prove either way."""

    def __init__(self) -> None:
        super().__init__()
        self.known = Knowledge()
        self._is_guessing = False

    def decide(self, condition: Condition) -> bool:
        truth = self.truth(condition)
        if truth is not None:
            return truth
        if self._is_guessing:
            return self._for_large_sizes(condition)
        raise Undecided(condition)

    def implies(self, condition: Condition) -> bool:
        return self.truth(condition) is True

    def require(self, condition: Condition) -> bool:
        if (truth := self.truth(condition)) is None and not self._is_guessing:
            self.assume(condition)
        return truth is not False

    def value_of(self, number: Any) -> Any:
        if type(number) is Condition:
            return bool(number)
        if type(number) is Dim:
            low, high = self._bounds(self.simplified(number))
            if low == high:
                return int(low)
        raise NoCounterpart("Python needs the value of a size that is open")

    def hash_of(self, expression: Expression) -> int:
        raise NoCounterpart("Python needs the value of a size that is open")

    def broadcast(self, a: Any, b: Any) -> Any:
        if surely(a == b):
            return b if type(b) is int else a
        for size, other in ((a, b), (b, a)):
            if surely(other == 1):
                return size
        for size, other in sorted(((a, b), (b, a)), key=lambda pair: type(pair[0]) is Dim):
            if surely(size != 1):
                fits = (other == size) | (other == 1)
                return size if (self.require(fits) if type(fits) is Condition else fits) else None
        return chosen(a == 1, b, a)

    @contextlib.contextmanager
    def of_layouts(self) -> Iterator[None]:
        """A view that only some sizes allow is a copy, as every view is in Paddle's programs."""
        outer, self._is_guessing = self._is_guessing, True
        try:
            yield
        finally:
            self._is_guessing = outer

    def _for_large_sizes(self, condition: Any) -> bool:
        if condition.function is operator.not_:
            return not condition.operands[0]
        if condition.function is not operator.ge or type(condition.operands[0]) is not Dim:
            return False
        terms = condition.operands[0].terms
        return terms[leading(terms)] > 0

    # Learning.

    def assume(self, condition: Any) -> None:
        if type(condition) is not Condition or self.truth(condition) is not None:
            return
        known, function, operands = self.known, condition.function, condition.operands
        if function is operator.and_:
            for part in operands:
                self.assume(part)
        elif function is operator.or_:
            for part, other in (operands, operands[::-1]):
                if self.truth(other) is False:
                    self.assume(part)
        elif function is operator.not_:
            self._deny(operands[0])
        elif [*map(type, operands)] == [Dim, int]:
            number = self.simplified(operands[0])
            self._learn_at_least_zero(number)
            if function is operator.eq:
                self._learn_at_least_zero(-number)
                self._learn_zero(number)
        known.truths[condition.index] = True
        known.derived = {}

    def _deny(self, condition: Any) -> None:
        function, operands = condition.function, condition.operands
        if function is operator.or_:
            for part in operands:
                self.assume(negated(part))
        elif function is operator.and_:
            self.assume(negated(operands[0]) | negated(operands[1]))
        elif function is operator.eq and [*map(type, operands)] == [Dim, int]:
            number = self.simplified(operands[0])
            for side in (number, -number):
                if self._is_at_least_zero(side):
                    self.assume(side >= 1)
        self.known.truths[condition.index] = False

    def _learn_at_least_zero(self, number: Any) -> None:
        if type(number) is not Dim:
            return
        known, constant = self.known, number.terms.get((), 0)
        known.derived = {}
        (monomial, count), *others = [term for term in number.terms.items() if term[0]]
        if others or len(monomial) > 1:
            known.not_negative += (number,)
            factors = number.atoms(monomial)
            if not others and count > 0 > constant and all(surely(n >= 0) for n in factors):
                for factor in factors:
                    self.assume(factor >= 1)
            return
        atom = self.expressions[monomial[0]]
        low, high = known.limits.get(atom.index, bounds(atom))
        limit = -(constant // count) if count > 0 else constant // -count
        known.limits[atom.index] = (max(low, limit), high) if count > 0 else (low, min(high, limit))
        if atom.function is operator.floordiv and type(atom.operands[1]) is int:
            numerator, divisor = atom.operands
            self.assume(
                numerator >= limit * divisor if count > 0 else numerator < (limit + 1) * divisor
            )
        elif atom.function is (min if count > 0 else max):
            for operand in atom.operands:
                self.assume(operand >= limit if count > 0 else operand <= limit)

    def _learn_zero(self, number: Any) -> None:
        if type(number) is not Dim:
            return
        atom = self.expressions[max(index for monomial in number.terms for index in monomial)]
        count = number.terms.get((atom.index,), 0)
        rest = number - atom * count
        is_alone = type(rest) is int or not any(atom.index in monomial for monomial in rest.terms)
        if abs(count) == 1 and is_alone:
            low = self._limits(atom)[0]
            self.known.equals[atom.index], self.known.derived = rest * -count, {}
            if math.isfinite(low):
                self.assume(rest * -count >= int(low))

    # Deducing.

    def _derived(self, kind: str, expression: Expression, derive: Any) -> Any:
        table, key = self.known.derived, (kind, expression.index)
        if key not in table:
            table[key] = derive(expression)
        return table[key]

    def truth(self, condition: Any) -> bool | None:
        if type(condition) is not Condition:
            return bool(condition)
        stated = self.known.truths.get(condition.index)
        return self._derived("truth", condition, self._truth) if stated is None else stated

    def _truth(self, condition: Any) -> bool | None:
        function, operands = condition.function, condition.operands
        if function is operator.not_:
            return None if (truth := self.truth(operands[0])) is None else not truth
        if function in (operator.and_, operator.or_):
            truths, decisive = set(map(self.truth, operands)), function is operator.or_
            return decisive if decisive in truths else None if None in truths else not decisive
        if [*map(type, operands)] != [Dim, int]:
            return None
        number = self.simplified(operands[0])
        if number is not operands[0]:
            simpler = function(number, 0)
            if type(simpler) is not Condition or simpler.index in self.known.truths:
                return self.truth(simpler)
        if self._is_at_least_zero(-1 - number):
            return False
        if function is operator.ge:
            return self._is_at_least_zero(number) or None
        if self._is_at_least_zero(number - 1):
            return False
        return (self._is_at_least_zero(number) and self._is_at_least_zero(-number)) or None

    def simplified(self, number: Any) -> Any:
        """An integer that equals `number` wherever the facts hold."""
        return self._derived("simple", number, self._simplified) if type(number) is Dim else number

    def _simplified(self, number: Dim) -> Any:
        if not number.is_atom:
            terms = number.terms.items()
            return sum(math.prod(map(self.simplified, number.atoms(m)), start=n) for m, n in terms)
        if number.index in self.known.equals:
            return self.simplified(self.known.equals[number.index])
        low, high = self._limits(number)
        if low == high:
            return int(low)
        if number.function is int and (truth := self.truth(number.operands[0])) is not None:
            return int(truth)
        if number.function not in _REBUILT or number.index in self.known.limits:
            return number
        with contextlib.suppress(ZeroDivisionError):
            return _REBUILT[number.function](*map(self.simplified, number.operands))
        return number

    def _bounds(self, number: Any) -> tuple[float, float]:
        return self.bounds_of(number.terms, self._limits) if type(number) is Dim else bounds(number)

    def _limits(self, atom: Dim) -> tuple[float, float]:
        return self._derived("limits", atom, self._narrowest)

    def _narrowest(self, atom: Dim) -> tuple[float, float]:
        low, high = self.known.limits.get(atom.index, bounds(atom))
        if atom.function is operator.floordiv and type(divisor := atom.operands[1]) is int:
            ends = (n // divisor if math.isfinite(n) else n for n in self._bounds(atom.operands[0]))
        elif atom.function in (min, max):
            ends = map(atom.function, *map(self._bounds, atom.operands))  # type: ignore[assignment]
        elif atom.function is chosen:
            ends = (f(*pair) for f, *pair in zip((min, max), *map(self._bounds, atom.operands[1:])))
        else:
            return low, high
        least, most = ends
        return max(low, least), min(high, most)

    def _is_at_least_zero(self, number: Any, depth: int = _DEEPEST_PROOF) -> bool:
        low, high = self._bounds(number)
        if low >= 0 or high < 0 or not depth:
            return low >= 0
        lead = leading(number.terms)
        for fact in self.known.not_negative:
            is_akin = fact.terms.get(lead, 0) * number.terms[lead] > 0
            if is_akin and self._bounds(number - fact)[0] >= 0:
                return True
        atoms = [self.expressions[monomial[0]] for monomial in number.terms if len(monomial) == 1]
        atom = max((a for a in atoms if a.function in _REBUILT), key=_age, default=None)
        return atom is not None and self._holds_without(number, atom, depth - 1)

    def _holds_without(self, number: Dim, atom: Dim, depth: int) -> bool:
        """Whether `number` is at least zero, by what bounds one of its atoms."""
        count, function, operands = number.terms[atom.index,], atom.function, atom.operands
        rest = number - atom * count
        if function in (min, max, chosen):
            needs_one = function is (max if count > 0 else min)
            cases = (self._is_at_least_zero(rest + n * count, depth) for n in operands[-2:])
            return any(cases) if needs_one else all(cases)
        numerator, divisor = operands
        if function is operator.mod:
            most = divisor - 1 if count < 0 else 0
            return surely(divisor > 0) and self._is_at_least_zero(rest + most * count, depth)
        if type(divisor) is not int:
            return False
        worst = numerator - (divisor - 1) * (count > 0)
        return self._is_at_least_zero((rest + 1) * divisor - 1 + worst * count, depth)


def _age(atom: Dim) -> int:
    return atom.index
