"""Transcendental functions of float32 vectors, to a few units in the last place.

LLVM would call the C library once per lane. The polynomials interpolate Python's own functions at
Chebyshev points, at the lowest degree that float32 cannot tell from a higher one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from .ir import Value

_LOG2_HIGH = 355 / 512  # Has so few bits that its multiples are exact.
_LOG2_LOW = math.log(2) - _LOG2_HIGH
_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest integer in the low bits.
_BIAS = 127  # Of float32's exponent.


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.builder.constant(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        result = result.multiply_add(x, coefficient)
    return result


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


_expm1_ratio = _approximation(lambda x: math.expm1(x) / x, -0.35, 0.35, 5)
_tanh_ratio = _approximation(_odd(math.tanh), 0, 0.55**2, 5)
# erf(x) / x as a quotient of polynomials in x * x, fitted for the least relative error.
_ERF_END = 3.92  # From here on, erf rounds to 1.
_ERF_ABOVE = 1.12837914, 0.189719248, 0.0514985977, 0.00358114063, 0.000230381184
_ERF_BELOW = 1, 0.501466734, 0.11279979, 0.0144266412, 1.05381545e-3, 2.31595122e-5, -1.1221006e-7
_erfinv_middle = _approximation(_erfinv_ratio, 0, 5, 9)
_erfinv_tail = _approximation(lambda root: _erfinv_ratio(root * root), math.sqrt(5), 4.1, 9)


def _reduced_exp(x: Value, bias: int) -> tuple[Value, Value]:
    """`m` and integers whose low bits are `n + bias`, where `exp(x) = m * 2**n`."""
    shifted = x.multiply_add(1 / math.log(2), _ROUNDER + bias)
    power = shifted - (_ROUNDER + bias)
    rest = power.multiply_add(-_LOG2_LOW, power.multiply_add(-_LOG2_HIGH, x))
    return _expm1_ratio(rest).multiply_add(rest, 1.0), shifted.bits_as("i32")


def _power_of_two(biased: Value) -> Value:
    return (biased << 23).bits_as("float")


def _moderate_exp(x: Value) -> Value:
    """For `abs(x)` up to 87, or NaN."""
    mantissa, exponent = _reduced_exp(x, _BIAS)
    return mantissa * _power_of_two(exponent)


def exp(x: Value) -> Value:
    vanishes = x < -104.0  # Computing these would pass through denormals, which some CPUs trap.
    mantissa, exponent = _reduced_exp(vanishes.select(0.0, x).at_most(89.0), 2 * _BIAS)
    half = exponent >> 1  # One factor could not reach the ends of the range.
    return vanishes.select(0.0, mantissa * _power_of_two(half) * _power_of_two(exponent - half))


def share(x: Value) -> Value:
    """`exp` where `x` is at most 0, as in a softmax. What would be denormal is 0."""
    return (x < -87.0).select(0.0, _moderate_exp(x.at_least(-87.0)))


def expm1(x: Value) -> Value:
    return (abs(x) < 0.35).select(x * _expm1_ratio(x), exp(x) - 1.0)


def log(x: Value) -> Value:
    tiny = x < 2.0**-126
    bits = tiny.select(x * 2.0**24, x).bits_as("i32")
    exponent = (bits - 0x3F3504F3) >> 23  # Puts the mantissa between sqrt(1/2) and sqrt(2).
    mantissa = (bits - (exponent << 23)).bits_as("float")
    power = tiny.select(exponent - 24, exponent).to("float")
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = ratio * _horner(ratio * ratio, [2 / k for k in (1, 3, 5, 7, 9)])
    result = power.multiply_add(_LOG2_HIGH, power.multiply_add(_LOG2_LOW, series))
    special = x.equals(0.0).select(-math.inf, (x < 0.0).select(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).select(result, special)


def log1p(x: Value) -> Value:
    whole = x + 1.0
    return (whole.equals(1.0) | x.equals(math.inf)).select(x, log(whole) * (x / (whole - 1.0)))


def tanh(x: Value) -> Value:
    large = (1.0 - 2.0 / (_moderate_exp(abs(x).at_most(10.0) * 2.0) + 1.0)).intrinsic("copysign", x)
    return (abs(x) < 0.55).select(x * _tanh_ratio(x * x), large)


def sigmoid(x: Value) -> Value:
    small = exp(-abs(x))
    return (x < 0.0).select(small, 1.0) / (small + 1.0)


def erf(x: Value) -> Value:
    size = abs(x).at_most(_ERF_END)
    square = size * size
    value = size * _horner(square, _ERF_ABOVE) / _horner(square, _ERF_BELOW)
    return (size >= _ERF_END).select(1.0, value.at_most(1.0)).intrinsic("copysign", x)


def erfinv(x: Value) -> Value:
    w = -log((1.0 - x) * (1.0 + x))
    ratio = (w < 5.0).select(_erfinv_middle(w), _erfinv_tail(w.intrinsic("sqrt")))
    return x * w.equals(math.inf).select(math.inf, ratio)
