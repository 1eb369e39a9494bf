"""Rules for arithmetic, comparisons and activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .._core.dtypes import bool_, float64, int32
from ._graph import RULES, Graph, Refused, Value, rule

_SAME = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Equal Erf Exp Floor HardSwish Log Relu
    Round Sigmoid Sign Sin Sinh Sqrt Tan Tanh"""
_ARITHMETIC = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "maximum": "Max",
    "minimum": "Min", "greater_than": "Greater", "greater_equal": "GreaterOrEqual",
    "less_than": "Less", "less_equal": "LessOrEqual",
}  # fmt: skip


def _plain(kind: str) -> Callable[..., Value]:
    return lambda g, *operands: g.op(kind, *operands)


def _arithmetic(kind: str) -> Callable[..., Value]:
    """ONNX does not compute with truth values."""
    return lambda g, *operands: g.op(
        kind, *(x.to(int32) if x.dtype is bool_ else x for x in operands)
    )


def _logical(kind: str) -> Callable[..., Value]:
    def write(g: Graph, *operands: Value) -> Value:
        if any(x.dtype is not bool_ for x in operands):
            raise Refused("of numbers")
        return g.op(kind, *operands)

    return write


RULES.update({kind.lower(): _plain(kind) for kind in _SAME.split()})
RULES.update({name: _arithmetic(kind) for name, kind in _ARITHMETIC.items()})
for _kind in ("And", "Not", "Or", "Xor"):
    rule(f"logical_{_kind.lower()}", f"bitwise_{_kind.lower()}")(_logical(_kind))
RULES.update(
    assign=lambda g, x: x,
    cast=lambda g, x: x,  # Every result is cast to the dtype that the program declares.
    clip=lambda g, x, low, high: g.Clip(x, low.reshape([]), high.reshape([])),
    elementwise_pow=_plain("Pow"),
    hardsigmoid=lambda g, x, *, slope, offset: g.HardSigmoid(x, alpha=slope, beta=offset),
    leaky_relu=lambda g, x, *, negative_slope: g.LeakyRelu(x, alpha=float(negative_slope)),
    log10=lambda g, x: g.Log(x) / math.log(10),
    log2=lambda g, x: g.Log(x) / math.log(2),
    log_softmax=lambda g, x, *, axis: g.LogSoftmax(x, axis=axis),
    not_equal=lambda g, x, y: ~g.Equal(x, y),
    reciprocal=lambda g, x: 1 / x,
    relu6=lambda g, x: g.Clip(x, 0, 6),
    rsqrt=lambda g, x: 1 / g.Sqrt(x),
    silu=lambda g, x: x * g.Sigmoid(x),
    softmax=lambda g, x, *, axis: g.Softmax(x, axis=axis),
    trunc=lambda g, x: g.Where(x < 0, g.Ceil(x), g.Floor(x)),
)


@rule("where")
def _where(g: Graph, condition: Value, x: Value, y: Value) -> Value:
    if x.dtype is bool_:
        return (condition & x) | (~condition & y)
    return g.Where(condition, x, y)


@rule("log1p")
def _log1p(g: Graph, x: Value) -> Value:
    """The quotient undoes the rounding of `x + 1`, which would lose a small `x`."""
    stored = (x + 1) - 1
    return g.Where(g.Equal(stored, x), g.Log(x + 1), _unless_zero(g, stored, g.Log(x + 1), x))


def _unless_zero(g: Graph, divisor: Value, dividend: Value, x: Value) -> Value:
    return g.Where(g.Equal(divisor, 0), x, dividend * (x / divisor))


@rule("expm1")
def _expm1(g: Graph, x: Value) -> Value:
    power = g.Exp(x)
    return g.Where(g.Abs(x) < 1, _unless_zero(g, g.Log(power), power - 1, x), power - 1)


@rule("gelu")
def _gelu(g: Graph, x: Value, *, approximate: bool) -> Value:
    if approximate:
        return x * (g.Tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1) * 0.5
    return x * (g.Erf(x / math.sqrt(2)) + 1) * 0.5


@rule("remainder")
def _remainder(g: Graph, x: Value, y: Value) -> Value:
    """It has the sign of `y`, as in Python."""
    if x.dtype._kind == "int":
        return g.Mod(x, y)
    rest = g.Mod(x, y, fmod=1)
    return g.Where(g.Sign(rest) * g.Sign(y) < 0, rest + y, rest)


@rule("floor_divide")
def _floor_divide(g: Graph, x: Value, y: Value) -> Value:
    quotient = (x - _remainder(g, x, y)) / y
    return quotient if x.dtype._kind == "int" else g.Round(quotient)


def _is_negative(g: Graph, x: Value) -> Value:
    return (x < 0) | (1 / x < 0)  # The second is for -0.


@rule("copysign")
def _copysign(g: Graph, x: Value, y: Value) -> Value:
    return g.Abs(x) * (1 - _is_negative(g, y).to(x.dtype) * 2)


@rule("atan2")
def _atan2(g: Graph, y: Value, x: Value) -> Value:
    angle = g.Where(g.Equal(y, 0), 0, g.Atan(g.Abs(y / x)))
    return _copysign(g, g.Where(_is_negative(g, x), math.pi - angle, angle), y)


@rule("uniform")
def _uniform(g: Graph, shape: Value, low: Value, high: Value) -> Value:
    like = g.Expand(g.constant(0, low.dtype), shape)
    return g.RandomUniformLike(like, low=low.numbers[0], high=high.numbers[0])


@rule("gaussian")
def _gaussian(g: Graph, shape: Value, *, mean: float, std: float) -> Value:
    return g.RandomNormalLike(g.Expand(g.constant(0, float64), shape), mean=mean, scale=std)


@rule("assert")
def _assert(g: Graph, *operands: Any) -> tuple[()]:
    """ONNX has no way to raise."""
    return ()
