"""Expressions of open sizes, as operations on 0-d tensors of int64, float64 or bool."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any

from ..._core.dims import OPEN_TYPES, Condition, Dim, chosen, expressions_in, parts_of
from ..._core.dtypes import DType, bool_, float64, int64
from ..._core.shapes import Spec
from ..._formats.programs import Tagged
from .errors import NoCounterpart

if TYPE_CHECKING:
    from .builder import Builder, Value

_OPERATORS: dict[Any, str] = {
    operator.add: "add", operator.sub: "subtract", operator.mul: "multiply",
    operator.truediv: "divide", operator.floordiv: "floor_divide", operator.mod: "remainder",
    operator.pow: "elementwise_pow", operator.xor: "bitwise_xor",
    operator.eq: "equal", operator.ne: "not_equal", operator.lt: "less_than",
    operator.le: "less_equal", operator.gt: "greater_than", operator.ge: "greater_equal",
    operator.and_: "logical_and", operator.or_: "logical_or", operator.not_: "logical_not",
    min: "minimum", max: "maximum", chosen: "where", int: "", math.trunc: "", round: "round",
    math.floor: "floor", math.ceil: "ceil",
}  # fmt: skip
OF_REALS: dict[str, Any] = {
    name: getattr(math, name) for name in ("sqrt", "log", "log2", "log10", "exp", "sin", "cos")
}
_OPERATORS |= {function: name for name, function in OF_REALS.items()}


def dtype_of(number: Any) -> DType:
    return bool_ if isinstance(number, bool) else float64 if isinstance(number, float) else int64


def can_compute(b: Builder, number: Any) -> bool:
    """Whether the present block has what it takes."""
    if type(number) not in OPEN_TYPES or number.index in b.scope.origins:
        return True
    is_sum = type(number) is Dim and not number.is_atom
    return (is_sum or number.function in _OPERATORS) and all(
        can_compute(b, part) for part in parts_of(number)
    )


def can_fail(number: Any) -> bool:
    """Whether it divides by something that may be zero."""
    for each in expressions_in(number):
        divides = each.function in (operator.floordiv, operator.mod)
        if (divides and type(each.operands[1]) is Dim) or can_fail(parts_of(each)):
            return True
    return False


def computed(b: Builder, number: Any) -> Value:
    key = ("number", number.index)
    if key not in b.scope.made:
        if number.index in b.scope.origins:
            value = _measured(b, *b.scope.origins[number.index])
        elif type(number) is Dim and not number.is_atom:
            terms = (_product(b, count, number.atoms(m)) for m, count in number.terms.items())
            value = functools.reduce(functools.partial(_applied, b, "add", int64), terms)
        elif number.function in _OPERATORS:
            value = _function_of(b, number)
        else:
            raise NoCounterpart("it computes a number from an open size in a way that Paddle lacks")
        b.scope.made[key] = b.cast(value, dtype_of(number))
    return b.scope.made[key]


def _measured(b: Builder, x: Value, what: str, position: int) -> Value:
    if what == "size":
        return b.item(b.op("shape64", x, gives=Spec((x.ndim,), int64)), position)
    count = math.prod(x.shape)
    return b.reshape(x, []) if count == 1 else b.item(b.reshape(x, [count]), position)


def _applied(b: Builder, name: str, dtype: DType, *operands: Value) -> Value:
    settings = {"decimals": Tagged("0.a_i32", 0)} if name == "round" else {}
    return b.op(name, *operands, gives=Spec((), dtype), **settings)


def _product(b: Builder, count: int, atoms: list[Any]) -> Value:
    factors = [b.scalar(factor) for factor in [count] * (count != 1 or not atoms) + atoms]
    return functools.reduce(functools.partial(_applied, b, "multiply", int64), factors)


def _function_of(b: Builder, number: Any) -> Value:
    name, operands = _OPERATORS[number.function], number.operands
    if type(number) is Dim:
        name = name.replace("logical", "bitwise")
    if name == "where":
        return _applied(b, name, int64, b.scalar(operands[0], bool_), *map(b.scalar, operands[1:]))
    kinds = {*map(dtype_of, operands), *([] if type(number) is Condition else [dtype_of(number)])}
    common = float64 if float64 in kinds else int64 if int64 in kinds else bool_
    values = [b.scalar(operand, common) for operand in operands]
    if not name:
        return values[0]
    return _applied(b, name, bool_ if type(number) is Condition else common, *values)
