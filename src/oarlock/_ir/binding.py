"""Doing some work once with open sizes, and then only putting numbers into its result.

The work runs on `GuardedSizes`, which answers each question as an example would and keeps the
answer as a *guard*. For any sizes that pass the guards the work would take the same course, so its
result with those sizes put in is what it would have made.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core.dims import OPEN_TYPES, Condition, Dim, Monomial, parts_of
from .._core.sizes import Sizes, terms_of

_FORMULAS: dict[Any, str] = {
    operator.add: "{} + {}", operator.sub: "{} - {}", operator.mul: "{} * {}",
    operator.truediv: "{} / {}", operator.floordiv: "{} // {}", operator.mod: "{} % {}",
    operator.getitem: "{}[{}]", min: "{0} if {0} < {1} else {1}", max: "{0} if {0} > {1} else {1}",
}  # fmt: skip
_FEW = 100  # Polynomials. Python evaluates so many faster than NumPy starts.


class GuardedSizes(Sizes):
    has_examples = True

    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[Dim] = []
        self.guards: dict[Condition, bool] = {}

    def input(self, example: int, low: int, high: float) -> Any:
        """A size whose bounds are its caller's to keep."""
        self.inputs.append(self.unknown(low, high, example))
        return self.inputs[-1]

    def later(self) -> Any:
        """A position that `define` will give. Until then it differs from every other."""
        return self.unknown(example=len(self.expressions))

    def define(self, position: Dim, value: Any) -> None:
        position.function, position.operands = operator.pos, (value,)

    def decide(self, condition: Condition) -> bool:
        if condition.function is operator.not_:
            return not condition.operands[0]
        if condition.function in (operator.and_, operator.or_):
            return (all if condition.function is operator.and_ else any)(condition.operands)
        return self.guards.setdefault(condition, bool(condition.example))

    def value_of(self, number: Any) -> Any:
        bool(number == number.example)
        return number.example


class _Polynomials:
    """Many polynomials, which are evaluated together from the values of their monomials."""

    def __init__(self, numbers: Sequence[Any]) -> None:
        self.monomials: dict[Monomial, int] = {(): 0}
        rows = [terms_of(number) or {(): 0} for number in numbers]
        places = [self.monomials.setdefault(m, len(self.monomials)) for row in rows for m in row]
        self._places = np.array(places, np.intp)
        self._factors = np.array([count for row in rows for count in row.values()], np.int64)
        self._starts = np.cumsum([0, *map(len, rows[:-1])])
        self._weights = np.zeros(len(self.monomials))  # The largest factor of each.
        np.maximum.at(self._weights, places, abs(self._factors))

    def __call__(self, monomials: list[int]) -> np.ndarray:
        values = np.array(monomials, np.int64)
        if np.abs(values) @ self._weights >= 2.0**63:
            raise OverflowError
        return np.add.reduceat(values[self._places] * self._factors, self._starts)


def _filled(table: np.ndarray, places: Any, rows: Any, values: np.ndarray) -> np.ndarray:
    table = table.copy()
    table[places] = values[rows]
    return table


class _Source:
    """The text of a function of the inputs. It has only names and numbers that are made here."""

    def __init__(self, sizes: GuardedSizes) -> None:
        self.sizes = sizes
        self.lines: list[str] = []
        self.objects: dict[str, Any] = {}
        self._named = {each.index for each in sizes.inputs}

    def object(self, value: Any) -> str:
        self.objects[name := f"o{len(self.objects)}"] = value
        return name

    def product(self, monomial: Monomial, count: int = 1) -> str:
        atoms = [self.expression(self.sizes.expressions[index]) for index in monomial]
        return "*".join([f"{count:d}"] * (count != 1 or not atoms) + atoms)

    def expression(self, wanted: Any) -> str:
        waiting = [wanted]  # Chains are too long for recursion.
        while waiting:
            each = waiting[-1]
            missing = [part for part in parts_of(each) if part.index not in self._named]
            if each.index in self._named:
                waiting.pop()
            elif missing:
                waiting += missing
            else:
                self.lines.append(f"e{each.index} = {self._formula(each)}")
                self._named.add(each.index)
        return f"e{wanted.index}"

    def _formula(self, each: Any) -> str:
        if each.function is None:
            return " + ".join(self.product(*term) for term in each.terms.items())
        if each.function in _FORMULAS:
            return _FORMULAS[each.function].format(*map(self.value, each.operands))
        return f"{self.object(each.function)}({', '.join(map(self.value, each.operands))})"

    def polynomials(self, numbers: Sequence[Any]) -> str:
        if len(numbers) <= _FEW:
            return f"{self.object(np.array)}([{', '.join(map(self.value, numbers))}], 'int64')"
        table = _Polynomials(numbers)
        return f"{self.object(table)}([{', '.join(map(self.product, table.monomials))}])"

    def value(self, value: Any) -> str:
        return self._open(value) or (f"({value:d})" if type(value) is int else self.object(value))

    def _open(self, value: Any) -> str | None:
        if type(value) in OPEN_TYPES:
            return self.expression(value)
        if type(value) is np.ndarray and value.dtype == object:
            return self._table(value)
        if not issubclass(type(value), (tuple, list)):
            return None
        parts = list(map(self._open, value))
        if not any(parts):
            return None
        items = "".join(f"{part or self.value(item)}, " for part, item in zip(parts, value))
        if type(value) is tuple:
            return f"({items})"
        if type(value) is list:
            return f"[{items}]"
        return f"{self.object(tuple.__new__)}({self.object(type(value))}, ({items}))"

    def _table(self, words: np.ndarray) -> str:
        places = [place for place, word in enumerate(words) if type(word) is Dim]
        fixed = np.array([0 if type(word) is Dim else word for word in words], np.int64)
        rows: dict[Dim, int] = {}
        order = [rows.setdefault(words[place], len(rows)) for place in places]
        if not rows:
            return self.object(fixed)
        known = ", ".join(map(self.object, (fixed, np.array(places), np.array(order))))
        return f"{self.object(_filled)}({known}, {self.polynomials([*rows])})"

    def check_guards(self) -> None:
        groups: dict[str, list[Any]] = {">= 0": [], "== 0": [], "!= 0": []}
        for condition, holds in self.sizes.guards.items():
            number, other = condition.operands
            if type(number) is not Dim or type(other) is not int:
                self.lines.append(f"if {self.expression(condition)} is {not holds}: return")
            elif condition.function is operator.ge:
                groups[">= 0"].append(number if holds else -1 - number)
            else:
                groups["== 0" if holds else "!= 0"].append(number)
        for test, numbers in groups.items():
            if len(numbers) <= _FEW:
                for number in numbers:
                    self.lines.append(f"if not {self.value(number)} {test}: return")
            else:
                self.lines.append(f"if not ({self.polynomials(numbers)} {test}).all(): return")


def binder(sizes: GuardedSizes, result: Any) -> Callable[..., Any]:
    """A function from the inputs of `sizes` to `result` with numbers, or None if a guard fails.

    `result` is a nest of tuples and lists. In it, a vector of objects becomes one of int64.
    """
    source = _Source(sizes)
    source.check_guards()
    # What one guard computes may make sense only where another holds.
    checks = ["try:", *(f" {line}" for line in [*source.lines, "pass"])]
    checks.append("except (ArithmeticError, LookupError, ValueError): return")
    source.lines = []
    source.lines.append(f"return {source.value(result)}")
    header = f"def bind({', '.join(map(source.expression, sizes.inputs))}):"
    exec("\n ".join([header, *checks, *source.lines]), source.objects)
    return source.objects["bind"]
