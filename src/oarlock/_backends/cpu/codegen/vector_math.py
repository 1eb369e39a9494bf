"""Transcendental functions of float32 and float64 vectors, to a few units in the last place.

LLVM would call the C library once per lane. The polynomials are Taylor's, or for float32 they
interpolate Python's own functions at Chebyshev points. Each has the lowest degree that its
precision cannot tell from a higher one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .ir import Value

_LOG2_HIGH = 355 / 512  # Has so few bits that its multiples are exact.
_LOG2_LOW = -2.1219444005469058e-4
# Pi / 2 as a sum. The first two have 33 bits, so their multiples are exact up to `_MODERATE_ANGLE`.
_RIGHT_ANGLE = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
_MODERATE_ANGLE = 2.0**20


class Format(NamedTuple):
    """Of a float."""

    integer: str  # The type that has as many bits.
    fraction: int
    bias: int

    @property
    def rounder(self) -> float:
        """Adding it leaves the nearest integer in the low bits."""
        return 1.5 * 2.0**self.fraction


def format_of(x: Value) -> Format:
    return Format("i64", 52, 1023) if _is_double(x) else Format("i32", 23, 127)


def _is_double(x: Value) -> bool:
    return x.type.element == "double"


def _signed(size: Value, like: Value) -> Value:
    return size.intrinsic("copysign", like)


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.builder.constant(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        result = result.multiply_add(x, coefficient)
    return result


def _series(x: Value, coefficient: Callable[[int], float], single: int, double: int) -> Value:
    """A power series, with as many terms as float32 or float64 needs."""
    return _horner(x, [*map(coefficient, range(double if _is_double(x) else single))])


def _inverse_factorial(n: int) -> float:
    return 1 / math.factorial(n)


def _approximation(
    function: Callable[[float], float], low: float, high: float, degree: int
) -> Callable[[Value], Value]:
    centre = 0.0 if low <= 0 <= high <= 1 else (low + high) / 2

    @functools.cache
    def coefficients() -> list[float]:
        shifted = np.vectorize(lambda x: function(x + centre))
        fit = np.polynomial.Chebyshev.interpolate(shifted, degree, [low - centre, high - centre])
        return list(map(float, fit.convert(kind=np.polynomial.Polynomial).coef))

    return lambda x: _horner(x - centre if centre else x, coefficients())


def _odd(function: Callable[[float], float]) -> Callable[[float], float]:
    """`f(x) / x` as a function of `x * x`."""
    return lambda square: function(math.sqrt(square)) / math.sqrt(square)


def _erfinv_ratio(w: float) -> float:
    """`erfinv(x) / x`, where `w = -log(1 - x * x)`."""
    from statistics import NormalDist

    x = math.sqrt(-math.expm1(-w))
    return -NormalDist().inv_cdf(math.exp(-w) / (1 + x) / 2) / math.sqrt(2) / x


_short_expm1_ratio = _approximation(lambda x: math.expm1(x) / x, -0.35, 0.35, 5)
_short_atan_ratio = _approximation(_odd(math.atan), 0, 0.42**2, 5)
_tanh_ratio = _approximation(_odd(math.tanh), 0, 0.55**2, 5)
# erf(x) / x as a quotient of polynomials in x * x, fitted for the least relative error.
_ERF_END = 3.92  # From here on, erf rounds to 1.
_ERF_ABOVE = 1.12837914, 0.189719248, 0.0514985977, 0.00358114063, 0.000230381184
_ERF_BELOW = 1, 0.501466734, 0.11279979, 0.0144266412, 1.05381545e-3, 2.31595122e-5, -1.1221006e-7
_erfinv_middle = _approximation(_erfinv_ratio, 0, 5, 9)
_erfinv_tail = _approximation(lambda root: _erfinv_ratio(root * root), math.sqrt(5), 4.1, 9)


def _expm1_ratio(x: Value) -> Value:
    if _is_double(x):
        return _horner(x, [_inverse_factorial(k + 1) for k in range(13)])
    return _short_expm1_ratio(x)


def _reduced_exp(x: Value, bias: int) -> tuple[Value, Value]:
    """`m` and integers whose low bits are `n + bias`, where `exp(x) = m * 2**n`."""
    form = format_of(x)
    shifted = x.multiply_add(1 / math.log(2), form.rounder + bias)
    power = shifted - (form.rounder + bias)
    rest = power.multiply_add(-_LOG2_LOW, power.multiply_add(-_LOG2_HIGH, x))
    return _expm1_ratio(rest).multiply_add(rest, 1.0), shifted.bits_as(form.integer)


def _scaled(x: Value, biased: Value) -> Value:
    """`x` times a power of two."""
    return x * (biased << format_of(x).fraction).bits_as(x.type.element)


def _moderate_exp(x: Value) -> Value:
    """Where the result is a normal number, or NaN."""
    return _scaled(*_reduced_exp(x, format_of(x).bias))


def exp(x: Value) -> Value:
    low, high = (-746.0, 710.0) if _is_double(x) else (-104.0, 89.0)
    vanishes = x < low  # Computing these would pass through denormals, which some CPUs trap.
    inside = vanishes.select(0.0, x).at_most(high)
    mantissa, exponent = _reduced_exp(inside, 2 * format_of(x).bias)
    half = exponent >> 1  # One factor could not reach the ends of the range.
    return vanishes.select(0.0, _scaled(_scaled(mantissa, half), exponent - half))


def share(x: Value) -> Value:
    """`exp` where `x` is at most 0, as in a softmax. What would be denormal is 0."""
    low = -708.0 if _is_double(x) else -87.0
    return (x < low).select(0.0, _moderate_exp(x.at_least(low)))


def expm1(x: Value) -> Value:
    return (abs(x) < 0.35).select(x * _expm1_ratio(x), exp(x) - 1.0)


def _reduced_log(x: Value) -> tuple[Value, Value]:
    """`n` and `m`, between sqrt(1/2) and sqrt(2), where a positive `x` is `m * 2**n`."""
    integer, fraction, bias = format_of(x)
    tiny = x < 2.0 ** (1 - bias)
    bits = tiny.select(x * 2.0**fraction, x).bits_as(integer)
    exponent = (bits - x.builder.constant(math.sqrt(0.5), x.type).bits_as(integer)) >> fraction
    power = tiny.select(exponent - fraction, exponent).to("i32").to(x.type.element)
    return power, (bits - (exponent << fraction)).bits_as(x.type.element)


def _log_near_one(x: Value, terms: int) -> Value:
    ratio = (x - 1.0) / (x + 1.0)
    return ratio * _horner(ratio * ratio, [2 / (2 * k + 1) for k in range(terms)])


def log(x: Value) -> Value:
    power, mantissa = _reduced_log(x)
    series = _log_near_one(mantissa, 11 if _is_double(x) else 5)
    result = power.multiply_add(_LOG2_HIGH, power.multiply_add(_LOG2_LOW, series))
    special = x.equals(0.0).select(-math.inf, (x < 0.0).select(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).select(result, special)


def log1p(x: Value) -> Value:
    whole = x + 1.0
    return (whole.equals(1.0) | x.equals(math.inf)).select(x, log(whole) * (x / (whole - 1.0)))


def nearest(x: Value) -> Value:
    """The nearest whole number, and the even one of two."""
    whole = 2.0 ** format_of(x).fraction  # From here on there are no fractions.
    return (abs(x) < whole).select(_signed(abs(x) + whole - whole, x), x)


def power(x: Value, y: Value) -> Value:
    """The logarithm needs more digits than the result, so float64 is left to the library."""
    if _is_double(x):
        return x.by_library("pow", y)
    size, (twos, mantissa) = abs(x), _reduced_log(abs(x))
    logarithm = twos.to("double").multiply_add(math.log(2), _log_near_one(mantissa.to("double"), 6))
    value = _moderate_exp((logarithm * y.to("double")).at_least(-110.0).at_most(90.0)).to("float")
    is_extreme = size.equals(0.0) | size.equals(math.inf)
    value = is_extreme.select((y < 0.0).select(1.0 / size, size), value)
    is_whole = nearest(y).equals(y)
    is_real = is_whole | (x >= 0.0) | size.equals(math.inf)
    value = (is_whole & nearest(y * 0.5).differs(y * 0.5)).select(_signed(value, x), value)
    value = (is_real & x.equals(x) & y.equals(y)).select(value, math.nan)
    is_one = y.equals(0.0) | x.equals(1.0) | (size.equals(1.0) & abs(y).equals(math.inf))
    return is_one.select(1.0, value)


def _circular(name: str, x: Value, pick: Callable[[Value, Value, Value], Value]) -> Value:
    """`pick(turns, sin(rest), cos(rest))`, where `x` is `turns` right angles and a small rest."""
    rest = x.to("double")
    shifted = rest.multiply_add(2 / math.pi, format_of(rest).rounder)
    turns = shifted - format_of(rest).rounder
    for part in _RIGHT_ANGLE:
        rest = turns.multiply_add(-part, rest)
    rest = rest.to(x.type.element)
    square = -rest * rest
    sine = rest * _series(square, lambda k: _inverse_factorial(2 * k + 1), 5, 9)
    cosine = _series(square, lambda k: _inverse_factorial(2 * k), 6, 9)
    value = pick(shifted.bits_as("i64").to(format_of(x).integer), sine, cosine)
    return (abs(x) > _MODERATE_ANGLE).seldom(lambda: x.by_library(name), value)


def _turned(turns: Value, sine: Value, cosine: Value) -> Value:
    value = (turns & 1).equals(0).select(sine, cosine)
    return (turns & 2).equals(0).select(value, -value)


def sin(x: Value) -> Value:
    return _circular("sin", x, _turned)


def cos(x: Value) -> Value:
    return _circular("cos", x, lambda turns, *both: _turned(turns + 1, *both))


def tan(x: Value) -> Value:
    def quotient(turns: Value, sine: Value, cosine: Value) -> Value:
        is_even = (turns & 1).equals(0)
        return is_even.select(sine, -cosine) / is_even.select(cosine, sine)

    return _circular("tan", x, quotient)


def _atan_ratio(square: Value) -> Value:
    if _is_double(square):
        return _horner(-square, [1 / (2 * k + 1) for k in range(20)])
    return _short_atan_ratio(square)


def atan2(y: Value, x: Value) -> Value:
    y, x = y.builder.unify(y, x)
    is_steep = abs(y) > abs(x)
    low, high = is_steep.select(abs(x), abs(y)), is_steep.select(abs(y), abs(x))
    slope = low.equals(high).select((low > 0.0).select(1.0, low), low / high)
    is_far = slope > math.tan(math.pi / 8)
    slope = is_far.select((slope - 1.0) / (slope + 1.0), slope)
    angle = slope * _atan_ratio(slope * slope)
    angle = is_far.select(angle + math.pi / 4, angle)
    angle = is_steep.select(math.pi / 2 - angle, angle)
    return _signed((x.bits_as(format_of(x).integer) < 0).select(math.pi - angle, angle), y)


def atan(x: Value) -> Value:
    return atan2(x, x.builder.constant(1.0, x.type))


def _other_leg(x: Value) -> Value:
    return ((1.0 - x) * (1.0 + x)).intrinsic("sqrt")


def asin(x: Value) -> Value:
    return atan2(x, _other_leg(x))


def acos(x: Value) -> Value:
    return atan2(_other_leg(x), x)


def _half_exp(x: Value) -> Value:
    """`exp(abs(x)) / 2`, which is finite for a little longer than `exp`."""
    root = _moderate_exp((abs(x) * 0.5).at_most(400.0 if _is_double(x) else 50.0))
    return root * 0.5 * root


def sinh(x: Value) -> Value:
    half = _half_exp(x)
    small = x * _series(x * x, lambda k: _inverse_factorial(2 * k + 1), 6, 9)
    return (abs(x) < 1.0).select(small, _signed(half - 0.25 / half, x))


def cosh(x: Value) -> Value:
    half = _half_exp(x)
    return half + 0.25 / half


def tanh(x: Value) -> Value:
    if _is_double(x):
        grown = expm1(abs(x).at_most(20.0) * 2.0)
        return _signed(grown / (grown + 2.0), x)
    large = _signed(1.0 - 2.0 / (_moderate_exp(abs(x).at_most(10.0) * 2.0) + 1.0), x)
    return (abs(x) < 0.55).select(x * _tanh_ratio(x * x), large)


def _area(size: Value, excess: Value) -> Value:
    """`log1p(excess)`. For a huge `size` that is twice as large, and may have overflowed."""
    is_huge = size > 2.0**28
    value = log1p(is_huge.select(size, excess))
    return is_huge.select(value + (math.log(2) - 1.0 / size), value)


def asinh(x: Value) -> Value:
    return _signed(_area(abs(x), abs(x) + x * x / ((x * x + 1.0).intrinsic("sqrt") + 1.0)), x)


def acosh(x: Value) -> Value:
    excess = (x - 1.0) + ((x - 1.0) * (x + 1.0)).intrinsic("sqrt")
    return (x < 1.0).select(math.nan, _area(x, excess))


def atanh(x: Value) -> Value:
    return _signed(log1p(abs(x) * 2.0 / (1.0 - abs(x))) * 0.5, x)


def sigmoid(x: Value) -> Value:
    small = exp(-abs(x))
    return (x < 0.0).select(small, 1.0) / (small + 1.0)


def erf(x: Value) -> Value:
    if _is_double(x):
        return x.by_library("erf")
    size = abs(x).at_most(_ERF_END)
    square = size * size
    value = size * _horner(square, _ERF_ABOVE) / _horner(square, _ERF_BELOW)
    return _signed((size >= _ERF_END).select(1.0, value.at_most(1.0)), x)


def erfinv(x: Value) -> Value:
    """Of float32 only."""
    w = -log((1.0 - x) * (1.0 + x))
    ratio = (w < 5.0).select(_erfinv_middle(w), _erfinv_tail(w.intrinsic("sqrt")))
    return x * w.equals(math.inf).select(math.inf, ratio)
