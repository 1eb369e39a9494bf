"""Elementwise arithmetic and mathematical functions."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.dtypes import INTEGRAL, REAL, DType
from .._core.errors import ShapeError
from .._core.shapes import describe
from .._core.tensor import Tensor, constant
from .._primitives import activation, elementwise
from .._primitives.composite import Formula
from .._primitives.elementwise import astype, binary, keep, like, promoted, where
from .._primitives.movement import copy, filled, narrow
from .._primitives.strided import parts_of
from .arguments import aliases, as_int, in_place, method, tensor_argument
from .families import Binary, Operation, Unary, binary_function, unary_function, with_in_place
from .hints import RealLike, ScalarLike, TensorLike
from .operands import as_number, as_scalar, inexact, require_kind, widen
from .results import deliver, synonym

__all__ = [
    "abs", "abs_", "acos", "acos_", "acosh", "acosh_", "add", "add_", "add_n", "angle", "asin",
    "asin_", "asinh", "asinh_", "atan", "atan2", "atan_", "atanh", "atanh_", "ceil", "ceil_",
    "clamp", "clamp_", "clip", "clip_", "conj", "copysign", "copysign_", "cos", "cos_", "cosh",
    "cosh_", "deg2rad", "div", "div_", "divide", "divide_", "erf", "erf_", "erfinv", "erfinv_",
    "exp", "exp_", "expm1", "expm1_", "floor", "floor_", "floor_divide", "floor_divide_",
    "floor_mod", "floor_mod_", "fmax", "fmin", "frac", "frac_", "heaviside", "hypot", "hypot_",
    "imag", "increment", "lerp", "lerp_", "log", "log1p", "log1p_", "log2", "log2_", "log10",
    "log10_", "log_", "logaddexp", "logit", "logit_", "maximum", "minimum", "mod", "mod_", "mul",
    "mul_", "multiply", "multiply_", "nan_to_num", "nan_to_num_", "neg", "neg_", "negative",
    "positive", "pow", "pow_", "rad2deg", "real", "reciprocal", "reciprocal_", "remainder",
    "remainder_", "round", "round_", "rsqrt", "rsqrt_", "scale", "scale_", "sgn", "sigmoid",
    "sigmoid_", "sign", "sin", "sin_", "sinh", "sinh_", "sqrt", "sqrt_", "square", "square_",
    "stanh", "sub", "sub_", "subtract", "subtract_", "tan", "tan_", "tanh", "tanh_", "true_divide",
    "trunc", "trunc_",
]  # fmt: skip


def _times(y: Any, alpha: float) -> Any:
    return y if alpha == 1 else y * alpha


@method
@aliases(input="x", other="y")
def add(
    x: TensorLike,
    y: TensorLike,
    name: str | None = None,
    *,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`x + alpha * y`."""
    return deliver(binary(elementwise.add, x, _times(y, alpha)), out)


@method
@aliases(input="x", other="y")
def subtract(
    x: TensorLike,
    y: TensorLike,
    name: str | None = None,
    *,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`x - alpha * y`."""
    return deliver(binary(elementwise.subtract, x, _times(y, alpha)), out)


@method
@aliases(input="x", other="y")
def divide(
    x: TensorLike,
    y: TensorLike,
    name: str | None = None,
    *,
    rounding_mode: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`x / y`, rounded towards zero by "trunc" and downwards by "floor"."""
    if rounding_mode is None:
        return deliver(binary(elementwise.divide, x, y), out)
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"divide: rounding_mode is 'floor' or 'trunc', not {rounding_mode!r}.")
    x, y = promoted("divide", x, y)
    if rounding_mode == "floor":
        return deliver(x // y, out)
    if x.dtype._kind != "int":
        return deliver(elementwise.trunc(x / y), out)
    rounded_down = (x % y != 0) & ((x < 0) ^ (y < 0))
    return deliver(x // y + astype(rounded_down, x.dtype), out)


@method
@aliases(input="x", exponent="y")
def pow(
    x: TensorLike, y: TensorLike, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`x ** y`. Unlike the operator, it keeps integers whole for an exponent such as 2.0."""
    if isinstance(y, float) and y >= 0 and y.is_integer() and isinstance(x, Tensor):
        y = int(y)
    return deliver(activation.raised(x, y), out)


def _is_nan(x: Tensor) -> Tensor:
    return elementwise.not_equal(x, x)


def _copysign(x: Tensor, y: Tensor) -> Tensor:
    def is_negative(z: Tensor) -> Tensor:  # The reciprocal shows the sign of a zero.
        return (z < 0) | (1 / z < 0)

    return where(is_negative(x) ^ is_negative(y), -x, x)


def _logaddexp(x: Tensor, y: Tensor) -> Tensor:
    high, low = where(x > y, x, y), where(x > y, y, x)
    same_infinity = elementwise.equal(x, y) & (builtins.abs(x) >= math.inf)
    return high + elementwise.log1p(elementwise.exp(keep(~same_infinity, low - high)))


def _heaviside(x: Tensor, y: Tensor) -> Tensor:
    # `sign` keeps `x` on the tape, with a gradient of zero.
    return where(elementwise.equal(x, like(x, 0)), y, elementwise.keep(x > 0, elementwise.sign(x)))


def _on_floats(name: str, function: Operation, dtype: DType = dtypes.float32) -> Binary:
    """A binary function that computes in `dtype` when it is given integers."""

    def compute(x: Tensor, y: Tensor) -> Tensor:
        if x.dtype._kind in INTEGRAL:
            x, y = astype(x, dtype), astype(y, dtype)
        return function(x, y)

    return binary_function(name, compute)


add_, subtract_, divide_, pow_ = (method(in_place(f)) for f in (add, subtract, divide, pow))
multiply, multiply_ = with_in_place(binary_function("multiply", elementwise.multiply))
remainder, remainder_ = with_in_place(binary_function("remainder", elementwise.remainder))
floor_divide, floor_divide_ = with_in_place(
    binary_function("floor_divide", elementwise.floor_divide)
)
true_divide = binary_function("true_divide", elementwise.divide)
maximum = binary_function("maximum", elementwise.maximum)
minimum = binary_function("minimum", elementwise.minimum)
fmax = binary_function("fmax", lambda x, y: where((x >= y) | _is_nan(y), x, y))
fmin = binary_function("fmin", lambda x, y: where((x <= y) | _is_nan(y), x, y))
heaviside = binary_function("heaviside", _heaviside)
copysign, copysign_ = with_in_place(binary_function("copysign", _copysign))
atan2 = _on_floats("atan2", elementwise.atan2, dtypes.float64)
logaddexp = _on_floats("logaddexp", Formula("logaddexp", _logaddexp))
hypot, hypot_ = with_in_place(
    _on_floats("hypot", Formula("hypot", lambda x, y: elementwise.sqrt(x * x + y * y)))
)

sub, sub_ = synonym("sub", subtract), synonym("sub_", subtract_)
mul, mul_ = synonym("mul", multiply), synonym("mul_", multiply_)
div, div_ = synonym("div", divide), synonym("div_", divide_)
mod, mod_ = synonym("mod", remainder), synonym("mod_", remainder_)
floor_mod, floor_mod_ = synonym("floor_mod", remainder), synonym("floor_mod_", remainder_)


def _analytic(name: str, compute: Operation) -> tuple[Unary, Unary]:
    """A function that turns integers into float32, and its in-place form."""
    return with_in_place(unary_function(name, compute, inexact))


def _logarithm(name: str, base: int) -> Unary:
    # In float32, dividing by the rounded log of the base would miss its exact powers.
    def compute(x: Tensor) -> Tensor:
        wide = dtypes.complex128 if x.dtype._kind == "complex" else dtypes.float64
        return astype(elementwise.log(astype(x, wide)) / math.log(base), x.dtype)

    return unary_function(name, compute, inexact)


exp, exp_ = _analytic("exp", elementwise.exp)
expm1, expm1_ = _analytic("expm1", elementwise.expm1)
log, log_ = _analytic("log", elementwise.log)
log1p, log1p_ = _analytic("log1p", elementwise.log1p)
log2, log2_ = with_in_place(_logarithm("log2", 2))
log10, log10_ = with_in_place(_logarithm("log10", 10))
sqrt, sqrt_ = _analytic("sqrt", elementwise.sqrt)
rsqrt, rsqrt_ = _analytic("rsqrt", activation.rsqrt)
reciprocal, reciprocal_ = _analytic("reciprocal", lambda x: 1 / x)
sin, sin_ = _analytic("sin", elementwise.sin)
cos, cos_ = _analytic("cos", elementwise.cos)
tan, tan_ = _analytic("tan", elementwise.tan)
asin, asin_ = _analytic("asin", elementwise.asin)
acos, acos_ = _analytic("acos", elementwise.acos)
atan, atan_ = _analytic("atan", elementwise.atan)
sinh, sinh_ = _analytic("sinh", elementwise.sinh)
cosh, cosh_ = _analytic("cosh", elementwise.cosh)
tanh, tanh_ = _analytic("tanh", activation.tanh)
asinh, asinh_ = _analytic("asinh", elementwise.asinh)
acosh, acosh_ = _analytic("acosh", elementwise.acosh)
atanh, atanh_ = _analytic("atanh", elementwise.atanh)
sigmoid, sigmoid_ = _analytic("sigmoid", activation.sigmoid)
erf, erf_ = _analytic("erf", elementwise.erf)
erfinv, erfinv_ = _analytic("erfinv", elementwise.erfinv)
deg2rad = unary_function("deg2rad", lambda x: x * (math.pi / 180), inexact)
rad2deg = unary_function("rad2deg", lambda x: x * (180 / math.pi), inexact)


def _rounding(name: str, compute: Operation) -> tuple[Unary, Unary]:
    """A function that leaves integers as they are, and its in-place form."""
    return with_in_place(
        unary_function(name, lambda x: copy(x) if x.dtype._kind in INTEGRAL else compute(x))
    )


floor, floor_ = _rounding("floor", elementwise.floor)
ceil, ceil_ = _rounding("ceil", elementwise.ceil)
trunc, trunc_ = _rounding("trunc", elementwise.trunc)
frac, frac_ = with_in_place(unary_function("frac", lambda x: x - trunc(x)))
abs, abs_ = with_in_place(unary_function("abs", elementwise.absolute))
neg, neg_ = with_in_place(unary_function("neg", elementwise.negative))
square, square_ = with_in_place(unary_function("square", lambda x: x * x))
negative = synonym("negative", neg)


def positive(x: Tensor, name: str | None = None) -> Tensor:
    """`x` itself."""
    return tensor_argument("positive", x)


synonym("__pos__", positive)


def _by_kind(name: str, if_complex: Operation, if_real: Operation) -> Unary:
    return unary_function(name, lambda x: (if_real if x.dtype._kind in REAL else if_complex)(x))


def _direction(z: Tensor) -> Tensor:
    return z / where(abs(z) > 0, abs(z), constant(1, dtypes.real_part(z.dtype)))


real = _by_kind("real", lambda z: narrow(parts_of(z), z.ndim, 0), copy)
imag = _by_kind(
    "imag", lambda z: narrow(parts_of(z), z.ndim, 1), lambda x: filled(x._shape, 0, x.dtype)
)
conj = _by_kind("conj", elementwise.conj, copy)
sign = _by_kind("sign", _direction, elementwise.sign)
sgn = _by_kind("sgn", _direction, elementwise.sign)
# Adding zero turns -0.0 into 0.0, whose angle is 0.
angle = unary_function("angle", lambda x: elementwise.atan2(imag(x), real(x) + 0), inexact)


def _nearest_multiple(x: Tensor, unit: int) -> Tensor:
    """Integers rounded to an even `unit`. A float64 would lose the last digits of large ones."""
    if unit >= 2**63:
        return x * 0
    wide = astype(x, dtypes.int64)
    count = wide // unit
    rises = wide % unit + count % 2 > unit // 2  # A tie rises from an odd count.
    return astype((count + astype(rises, dtypes.int64)) * unit, x.dtype)


@method
@aliases(input="x")
def round(
    x: Tensor, decimals: int = 0, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`x` rounded to `decimals` places, with halves going to the even neighbour."""
    kind, decimals = tensor_argument("round", x).dtype._kind, as_int("round", decimals)
    if kind == "complex":
        parts = round(real(x), decimals), round(imag(x), decimals)
        return deliver(elementwise.make_complex(*parts), out)
    if kind in INTEGRAL:
        return deliver(copy(x) if decimals >= 0 else _nearest_multiple(x, 10**-decimals), out)
    if not decimals:
        return deliver(elementwise.rint(x), out)
    up, down = 10.0 ** max(decimals, 0), 10.0 ** max(-decimals, 0)  # Both are exact.
    return deliver(astype(elementwise.rint(widen(x) * up / down) * down / up, x.dtype), out)


_logit = Formula("logit", lambda p: elementwise.log(p / (1 - p)))
_stanh = Formula("stanh", lambda x, a, b: b * activation.tanh(a * x))
_add_multiply = Formula("add_multiply", lambda x, scale, shift: (x + shift) * scale)
_lerp = Formula("lerp", lambda x, y, weight: x + weight * (y - x))


def _settings(name: str, x: Tensor, *values: Any) -> list[Tensor]:
    return [as_scalar(name, value, dtypes.widened(x.dtype)) for value in values]


@method
def logit(x: Tensor, eps: float | None = None, name: str | None = None) -> Tensor:
    """The inverse of `sigmoid`, after limiting `x` to [eps, 1 - eps]."""
    x = inexact("logit", x)
    return astype(_logit(clip(widen(x), eps, 1 - eps) if eps else x), x.dtype)


@method
def stanh(
    x: Tensor, scale_a: float = 0.67, scale_b: float = 1.7159, name: str | None = None
) -> Tensor:
    """`scale_b * tanh(scale_a * x)`."""
    x = inexact("stanh", x)
    return _stanh(x, *_settings("stanh", x, scale_a, scale_b))


_ACTIVATIONS: dict[str, Operation] = {"relu": activation.relu, "sigmoid": sigmoid, "tanh": tanh}


@method
def scale(
    x: Tensor,
    scale: ScalarLike = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`x * scale + bias` or `(x + bias) * scale`, with the dtype of `x`, and then `act`."""
    if act is not None and act not in _ACTIVATIONS:
        raise ValueError(f"scale: act must be one of {list(_ACTIVATIONS)}, but got {act!r}.")
    if tensor_argument("scale", x).dtype._kind == "float":
        formula = activation.multiply_add if bias_after_scale else _add_multiply
        result = formula(x, *_settings("scale", x, scale, bias))
    else:
        numbers = [as_number("scale", value) for value in (scale, bias)]
        wide = x
        if x.dtype._kind in INTEGRAL:
            whole = all(float(number).is_integer() for number in numbers)
            wide = astype(x, dtypes.int64 if whole else dtypes.float64)
        factor, shift = _settings("scale", wide, *numbers)
        result = wide * factor + shift if bias_after_scale else (wide + shift) * factor
        result = astype(result, x.dtype)
    return result if act is None else _ACTIVATIONS[act](result)


def _is_fractional(bound: Any) -> bool:
    if isinstance(bound, Tensor):
        return bound.dtype._kind == "float"
    return isinstance(bound, (float, np.floating))


@method
@aliases(input="x")
def clip(
    x: Tensor,
    min: RealLike | None = None,
    max: RealLike | None = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`x` limited to [min, max]. Integers become float32 if a bound is a float."""
    require_kind("clip", tensor_argument("clip", x).dtype, ("int", "float"))
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    if not isinstance(low, Tensor) and not isinstance(high, Tensor) and low > high:
        raise ValueError(f"clip: min ({min}) must not be greater than max ({max}).")
    if x.dtype._kind == "float" or _is_fractional(min) or _is_fractional(max):
        x = inexact("clip", x)
        return deliver(activation.clip(x, *_settings("clip", x, low, high)), out)
    limits = np.iinfo(x.dtype._numpy)
    bounds = (
        b if isinstance(b, Tensor) else sorted([limits.min, b, limits.max])[1] for b in (low, high)
    )
    low, high = _settings("clip", x, *bounds)
    return deliver(elementwise.minimum(elementwise.maximum(x, low), high), out)


@method
def lerp(x: Tensor, y: Tensor, weight: TensorLike, name: str | None = None) -> Tensor:
    """`x + weight * (y - x)`."""
    x, y = (inexact("lerp", each) for each in promoted("lerp", x, y))
    if not isinstance(weight, Tensor):
        weight = as_scalar("lerp", weight, dtypes.widened(x.dtype))
    return _lerp(x, y, astype(weight, dtypes.widened(x.dtype)))


_replace_non_finite = Formula(
    "nan_to_num",
    lambda x, nan, high, low: where(
        _is_nan(x), nan, where(x >= math.inf, high, where(x <= -math.inf, low, x))
    ),
)


@method
def nan_to_num(
    x: Tensor,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    name: str | None = None,
) -> Tensor:
    """`x` with NaN and the infinities replaced, these by default with the extreme finite values."""
    if require_kind("nan_to_num", tensor_argument("nan_to_num", x).dtype, REAL)._kind != "float":
        return copy(x)
    largest = float(x.dtype._limits.max)
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return _replace_non_finite(x, *_settings("nan_to_num", x, nan, high, low))


round_, logit_, scale_ = (method(in_place(f)) for f in (round, logit, scale))
clip_, lerp_, nan_to_num_ = (method(in_place(f)) for f in (clip, lerp, nan_to_num))
clamp, clamp_ = synonym("clamp", clip), synonym("clamp_", clip_)


@method
def add_n(inputs: Tensor | Sequence[Tensor], name: str | None = None) -> Tensor:
    """The sum of tensors that have one shape and dtype."""
    terms = (
        [inputs] if isinstance(inputs, Tensor) else [tensor_argument("add_n", x) for x in inputs]
    )
    if not terms or any(x._shape != terms[0]._shape for x in terms):
        found = describe(*(x._spec for x in terms)) or "none"
        raise ShapeError(f"add_n: expected tensors of one shape, but got {found}.")
    if len(terms) == 1:
        return copy(terms[0])
    return astype(functools.reduce(elementwise.add, map(widen, terms)), terms[0].dtype)


@method
def increment(x: Tensor, value: float = 1.0, name: str | None = None) -> Tensor:
    """Add `value`, in place, to the only element of `x`."""
    if math.prod(tensor_argument("increment", x)._shape) != 1:
        raise ShapeError(f"increment: expected one element, but got shape {list(x._shape)}.")
    return deliver(x + as_scalar("increment", value, x.dtype), x)
