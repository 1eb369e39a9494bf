"""The code for each basic elementwise primitive. Corners are as in the NumPy references."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ...._core import dtypes
from ...._core.dtypes import DType
from ...._primitives.levels import HIGHEST
from ..codegen import vector_math
from ..codegen.ir import Value
from ..codegen.memory import COMPUTED
from ..codegen.vector_math import nearest

_FLOATS = (dtypes.float32, dtypes.float64)  # Those of 16 bits are widened first.
_INTEGERS = (dtypes.int32, dtypes.int64)
_NUMBERS = (*_FLOATS, *_INTEGERS)
_BITS = (*_INTEGERS, dtypes.bool_)
_ARITHMETIC = (*_NUMBERS, dtypes.bool_)
_EVERY = (*_ARITHMETIC, dtypes.uint8, dtypes.int8, dtypes.int16)


def maximum(x: Value, y: Value) -> Value:
    return ((x > y) | x.differs(x)).select(x, y)


def minimum(x: Value, y: Value) -> Value:
    return ((x < y) | x.differs(x)).select(x, y)


def _sign(x: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(-1, abs(x)))


def _floor(x: Value) -> Value:
    whole = nearest(x)
    return (whole > x).select(whole - 1.0, whole)


def _trunc(x: Value) -> Value:
    return _floor(abs(x)).intrinsic("copysign", x)


def _fmod(x: Value, y: Value) -> Value:
    """Exact, since so are the products of a moderate quotient with each half of `y`."""
    top, bottom = abs(x).to("double"), abs(y).to("double")
    times, high = nearest(top / bottom), (bottom.bits_as("i64") & -(1 << 27)).bits_as("double")
    rest = top - times * high - times * (bottom - high)
    rest = (rest < 0.0).select(rest + bottom, rest).to(x.type.element).intrinsic("copysign", x)
    is_moderate = (top < bottom * 2.0**25) & (bottom < 2.0**900)
    return (~is_moderate).seldom(lambda: x.by_library("fmod", y), rest)


def _is_past(rest: Value, y: Value) -> Value:
    """Whether rounding a quotient towards zero rounded it up."""
    return rest.differs(0) & ((rest < 0) ^ (y < 0))


def _float_divmod(x: Value, y: Value) -> tuple[Value, Value]:
    rest = _fmod(x, y)
    is_past, times = _is_past(rest, y), (x - rest) / y
    times = is_past.select(times - 1.0, times)
    whole = _floor(times)
    whole = (times - whole > 0.5).select(whole + 1.0, whole).intrinsic("copysign", x / y)
    rest = is_past.select(rest + y, rest).intrinsic("copysign", y)
    return y.equals(0.0).select(x / y, whole), rest


def _integer_divmod(x: Value, y: Value) -> tuple[Value, Value]:
    """The processor could trap on a divisor of -1, or on 0, which the lowering has refused."""
    x, y = x.builder.unify(x, y)
    divisor = (y.equals(0) | y.equals(-1)).select(1, y)
    top, bottom = x.to("i32"), divisor.to("i32")  # Vectors can divide only floats.
    quotient = top.to("double") / bottom.to("double")
    times = quotient.to("i32").to(x.type.element)
    if x.type.bits > 32:
        is_large = top.to("i64").differs(x) | bottom.to("i64").differs(divisor)
        times = is_large.seldom(lambda: x.builder.emit(x.type, f"sdiv {x}, {divisor.name}"), times)
    times = y.equals(-1).select(-times, times)
    rest = x - times * y
    is_past = _is_past(rest, y)
    return is_past.select(times - 1, times), is_past.select(rest + y, rest)


def _divmod(x: Value, y: Value) -> tuple[Value, Value]:
    return _float_divmod(x, y) if x.type.is_float else _integer_divmod(x, y)


def _integer_power(x: Value, y: Value) -> Value:
    b = x.builder
    result, square, rest = map(b.variable, b.unify(1, x, abs(y)))
    with b.loop("bits") as proceed:
        proceed((rest.value > 0).any())
        result.value = (rest.value & 1).equals(0).select(result.value, result.value * square.value)
        square.value *= square.value
        rest.value >>= 1
    return ((y < 0) & abs(x).differs(1)).select(0, result.value)


def _left_shift(x: Value, y: Value) -> Value:
    return (y & -x.type.bits).equals(0).select(x << y, 0)


def _right_shift(x: Value, y: Value) -> Value:
    return x >> (y & -x.type.bits).equals(0).select(y, x.type.bits - 1)


def _to_integer(x: Value, element: str) -> Value:
    """What is out of range becomes what the processor, and so NumPy, makes of it."""
    b, goal = x.builder, x.type._replace(element=element)
    if b.target.architecture == "aarch64":
        return b.call(goal, f"llvm.fptosi.sat.{goal.suffix}.{x.type.suffix}", x)
    return (abs(x) < 2.0 ** (goal.bits - 1)).select(x.to(element), -math.inf)


def _to_odd(x: Value) -> Value:
    """A float32 whose last bit tells whether any were lost, so that rounding it again is safe."""
    near = x.to("float")
    bits = near.bits_as("i32") - (abs(near).to("double") > abs(x)).to("i32")
    return (bits | near.to("double").differs(x).to("i32")).bits_as("float")


def cast(x: Value, *, dtype: DType) -> Value:
    if x.type.element == "double" and dtype is dtypes.float16:
        return _to_odd(x)
    if x.type.is_float and dtype._kind == "int":
        x = _to_integer(x, "i64" if dtype is dtypes.int64 else "i32")
    x = x.to(COMPUTED[dtype])
    return x & 0xFF if dtype is dtypes.uint8 else x


def _to_levels(x: Value) -> Value:
    inside = x.equals(x).select(x, 0.0).at_least(-HIGHEST).at_most(HIGHEST)
    return (inside + 1.5 * 2**23).bits_as("i32").to("i16")  # The sum ends in the nearest integer.


def _code(supported: Sequence[DType], cost: float, **emitters: Any) -> dict[Any, Any]:
    return {(name, dtype): (emit, cost) for name, emit in emitters.items() for dtype in supported}


_FUNCTIONS = """exp expm1 log log1p sigmoid erf sin cos tan asin acos atan atan2
    sinh cosh tanh asinh acosh atanh"""

# By the primitive's name and the dtype of its last operand: its code, and a rough cost.
BASIC: dict[tuple[str, DType], tuple[Callable[..., Value], float]] = {
    **_code(_ARITHMETIC, 0.1, add=operator.add, multiply=operator.mul, abs=abs),
    **_code(_NUMBERS, 0.1, subtract=operator.sub, negative=operator.neg, sign=_sign),
    **_code(_EVERY, 0.1, maximum=maximum, minimum=minimum),
    **_code(_EVERY, 0.1, less_than=operator.lt, less_equal=operator.le),
    **_code(_EVERY, 0.1, greater_than=operator.gt, greater_equal=operator.ge),
    **_code(_EVERY, 0.1, equal=Value.equals, not_equal=Value.differs, where=Value.select),
    **_code(_EVERY, 0.1, cast=cast, copy=lambda x: x),
    **_code(_BITS, 0.1, bitwise_and=operator.and_, bitwise_or=operator.or_),
    **_code(_BITS, 0.1, bitwise_xor=operator.xor, bitwise_not=operator.invert),
    **_code(_INTEGERS, 0.2, bitwise_left_shift=_left_shift, bitwise_right_shift=_right_shift),
    **_code(_NUMBERS, 6, floor_divide=lambda x, y: _divmod(x, y)[0]),
    **_code(_NUMBERS, 6, remainder=lambda x, y: _divmod(x, y)[1]),
    **_code(_INTEGERS, 6, pow=_integer_power),
    **_code(_FLOATS, 12, pow=vector_math.power),
    **_code(_FLOATS, 1, divide=operator.truediv, sqrt=lambda x: x.intrinsic("sqrt")),
    **_code(_FLOATS, 0.2, saturate=lambda x, low, high: x.at_least(low).at_most(high)),
    **_code(_FLOATS, 0.3, round=nearest, floor=_floor, ceil=lambda x: -_floor(-x), trunc=_trunc),
    **_code(_FLOATS, 3, **{name: getattr(vector_math, name) for name in _FUNCTIONS.split()}),
    **_code([dtypes.float32], 3, erfinv=vector_math.erfinv),
    **_code([dtypes.float32], 0.3, to_levels=_to_levels),
}
