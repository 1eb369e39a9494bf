"""Activations and other short formulas. Each runs as one loop, and so does each derivative."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.dtypes import INEXACT
from .._core.primitive import Rule
from .._core.shapes import Spec, common_dtype
from .._core.tensor import Tensor
from .composite import Formula
from .elementwise import Elementwise, binary, erf, exp, expm1, keep, like, log1p, power, sqrt, where


def _sigmoid(x: np.ndarray) -> np.ndarray:
    small = np.exp(np.where(x.real < 0, x, -x))
    return np.where(x.real < 0, small, 1) / (1 + small)


def _saturating(name: str, reference: Rule, slope: Rule) -> Elementwise:
    """An activation whose slope follows from its output, so that the input can be freed."""
    gradient = Formula(f"{name}_grad", lambda g, out: g * slope(out))

    def vjp(g: Tensor, out: Tensor) -> Tensor:
        return g * slope(out) if g.dtype._kind == "complex" else gradient(g, out)

    return Elementwise(
        name,
        infer=lambda x: Spec(x.shape, common_dtype(INEXACT, x)),
        reference=reference,
        vjp=[vjp],
        holomorphic=True,
    )


def _gelu(x: Tensor, *, approximate: bool) -> Tensor:
    if approximate:
        return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


def log1p_exp(x: Tensor) -> Tensor:
    """`log(1 + exp(x))`, without overflow."""
    negative = x < 0
    return where(negative, like(x, 0), x) + log1p(exp(where(negative, x, -x)))


def _softplus(x: Tensor, beta: Tensor, threshold: Tensor) -> Tensor:
    z = x * beta
    return where(z > threshold, x, log1p_exp(z) / beta)


def _saturate(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    raised = where(x <= low, low, x)
    return where(raised >= high, high, raised)


tanh = _saturating("tanh", np.tanh, lambda out: 1 - out * out)
sigmoid = _saturating("sigmoid", _sigmoid, lambda out: out * (1 - out))

_relu_grad = Formula("relu_grad", lambda g, out: keep(out > 0, g))
relu = Formula(
    "relu",
    lambda x: where(x <= 0, like(x, 0), x),
    "x -> out",
    vjp=[lambda g, out: _relu_grad(g, out)],
)
leaky_relu = Formula("leaky_relu", lambda x, slope: where(x < 0, x * slope, x))
gelu = Formula("gelu", _gelu)
silu = Formula("silu", lambda x: x * sigmoid(x))
elu = Formula("elu", lambda x, alpha: where(x > 0, x, alpha * expm1(keep(~(x > 0), x))))
softplus = Formula("softplus", _softplus)
# The two differ in the gradient at a bound: `clip` passes it on, and `saturate` does not.
clip = Formula("clip", lambda x, low, high: where(x < low, low, where(x > high, high, x)))
saturate = Formula("saturate", _saturate)
hardswish = Formula("hardswish", lambda x: x * saturate(x * (1 / 6) + 0.5, like(x, 0), like(x, 1)))
rsqrt = Formula("rsqrt", lambda x: 1 / sqrt(x))
multiply_add = Formula("multiply_add", lambda x, scale, shift: x * scale + shift)
masked_scale: Formula = Formula(
    "masked_scale",
    lambda x, mask, scale: keep(mask, x * scale),
    "x mask scale -> out",
    vjp=[
        lambda g, mask, scale: masked_scale(g, mask, scale),
        None,
        lambda g, x, mask: masked_scale(g, mask, x),
    ],
)
whole_power = Formula(
    "whole_power", lambda x, *, exponent: math.prod([x] * (exponent - 1), start=x)
)


def raised(x: Any, y: Any) -> Tensor:
    """`x ** y`, without a general power for the exponents that models mostly use."""
    if isinstance(x, Tensor) and x.dtype._kind == "float" and type(y) in (int, float):
        if y in (2, 3, 4):
            return whole_power(x, exponent=int(y))
        if y == 0.5:
            return sqrt(x)
    return binary(power, x, y)


Tensor.__pow__ = raised  # type: ignore[method-assign]
