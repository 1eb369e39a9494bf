"""Python's arithmetic on sizes and other numbers that vary, as operations on 0-d tensors."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core.dtypes import DType, bool_, float64, int64
from ..._tracing import callees
from .builder import Builder, NoCounterpart, Value

_OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide",
    "floordiv": "floor_divide", "mod": "remainder", "pow": "elementwise_pow", "eq": "equal",
    "ne": "not_equal", "lt": "less_than", "le": "less_equal", "gt": "greater_than",
    "ge": "greater_equal", "and_": "bitwise_and", "or_": "bitwise_or", "xor": "bitwise_xor",
    "abs": "abs", "min": "minimum", "max": "maximum", "prod": "multiply",
}  # fmt: skip
_ON_FLOATS = {
    math.floor: "floor", math.ceil: "ceil", math.trunc: "trunc", math.sqrt: "sqrt",
    math.log: "log", math.exp: "exp", np.sqrt: "sqrt", np.floor: "floor", np.ceil: "ceil",
}  # fmt: skip
_CONVERSIONS = (bool, int, float, operator.index, operator.pos)


def dtype_of(number: Any) -> DType:
    if isinstance(number, Value):
        return number.dtype
    if isinstance(number, (bool, np.bool_)):
        return bool_
    return int64 if isinstance(number, (int, np.integer)) else float64


def computed(b: Builder, function: Callable[..., Any], numbers: list[Any], dtype: DType) -> Value:
    """`function` of `numbers`, of which some are values of one element. It gives a `dtype`."""
    numbers = [b.reshape(n, []) if isinstance(n, Value) and n.ndim else n for n in numbers]
    name, first = getattr(function, "__name__", "item"), numbers[0]
    if function in _CONVERSIONS or (name == "item" and len(numbers) == 1):
        return b.scalar(first, dtype)
    if function is operator.not_:
        return b.op("logical_not", b.scalar(first, bool_))
    if function is operator.neg:
        return computed(b, operator.sub, [0, first], dtype)
    if function is callees._range_length:
        start, stop, step = [0, first, 1] if len(numbers) == 1 else [*numbers, 1][:3]
        shortfall = b.arithmetic("floor_divide", b.arithmetic("subtract", start, stop), step)
        return b.arithmetic("maximum", b.arithmetic("subtract", 0, shortfall), 0)
    if function in _ON_FLOATS and len(numbers) == 1:
        return b.cast(b.op(_ON_FLOATS[function], b.scalar(first, float64)), dtype)
    if name not in _OPERATORS:
        raise NoCounterpart(f"{name} of a number that varies has no counterpart")
    kinds = {dtype, *map(dtype_of, numbers)}
    common = bool_ if kinds == {bool_} else int64 if kinds <= {bool_, int64} else float64
    operands, apply = (
        [b.scalar(n, common) for n in numbers],
        functools.partial(b.op, _OPERATORS[name]),
    )
    return b.cast(apply(*operands) if name == "abs" else functools.reduce(apply, operands), dtype)
