"""Special functions, and arithmetic on the bits of floats and the factors of integers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.dtypes import FLOATING, Kind
from .._core.primitive import Primitive, Rule
from .._core.shapes import Spec, broadcast_shapes, common_dtype
from .._core.tensor import Tensor
from .elementwise import equal, exp, like, log, sign, where


def _define(
    name: str,
    reference: Rule,
    *vjp: Rule | None,
    kinds: Sequence[Kind] = FLOATING,
    result: dtypes.DType | None = None,
    **rest: Any,
) -> Primitive:
    def infer(*specs: Spec, **settings: Any) -> Spec:
        dtype = common_dtype(kinds, *specs)
        return Spec(broadcast_shapes(*(spec.shape for spec in specs)), result or dtype)

    return Primitive(name, "x y -> out", infer=infer, reference=reference, vjp=vjp or None, **rest)


def _scipy() -> Any:
    import scipy.special

    return scipy.special


def _polygamma(x: np.ndarray, *, n: int) -> np.ndarray:
    return _scipy().polygamma(n, x) if n else _scipy().digamma(x)


def _bessel(x: np.ndarray, *, order: int, scaled: bool) -> np.ndarray:
    if order < 2:
        return getattr(_scipy(), f"i{order}{'e' * scaled}")(x)
    return (_scipy().ive if scaled else _scipy().iv)(order, x)


def _bessel_vjp(g: Tensor, x: Tensor, out: Tensor, order: int, scaled: bool) -> Tensor:
    slope = bessel_i(x, order=order + 1, scaled=scaled)
    if order:
        slope = (slope + bessel_i(x, order=order - 1, scaled=scaled)) / 2
    return g * (slope - sign(x) * out if scaled else slope)


def _sinc_vjp(g: Tensor, x: Tensor, order: int) -> Tensor:
    """The spherical Bessel functions, of which sinc is the first, have no pole at zero."""
    slope = -(order + 1) * sinc(x, order=order + 1)
    if order:
        slope = slope + order * sinc(x, order=order - 1)
    return g * slope * (math.pi / (2 * order + 1))


def _sinc(x: np.ndarray, *, order: int) -> np.ndarray:
    if not order:
        return np.sinc(x)
    return _scipy().spherical_jn(order, math.pi * np.abs(x)) * np.where(x < 0, (-1) ** order, 1)


lgamma = _define("lgamma", lambda x: _scipy().gammaln(x), lambda g, x: g * polygamma(x, n=0))
polygamma: Primitive = _define("polygamma", _polygamma, lambda g, x, n: g * polygamma(x, n=n + 1))
bessel_i: Primitive = _define("bessel_i", _bessel, _bessel_vjp)
sinc: Primitive = _define("sinc", _sinc, _sinc_vjp)  # Of pi * x.


def _incomplete_gamma(x: np.ndarray, y: np.ndarray, *, upper: bool) -> np.ndarray:
    name = "gammaincc" if upper else "gammainc"
    if (x < 0).any() or (y < 0).any():
        raise ValueError(f"{name}: x and y must not be negative.")
    return getattr(_scipy(), name)(x, y)


def _shape_slope(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The derivative of `gammainc` for `x`. It has no closed form; this is good to ten digits."""
    x, y = x.astype(np.float64), y.astype(np.float64)
    step = 1e-3 * np.minimum(x, np.sqrt(x)) / (1 + np.abs(np.log(np.maximum(y / x, 1e-300))))

    def smaller_tail(at: np.ndarray) -> np.ndarray:
        return np.where(y < x, _scipy().gammainc(at, y), -_scipy().gammaincc(at, y))

    near, far = (smaller_tail(x + k * step) - smaller_tail(x - k * step) for k in (1, 2))
    return (8 * near - far) / (12 * step)


def _gamma_density(x: Tensor, y: Tensor) -> Tensor:
    flat = equal(x, like(x, 1)) & equal(y, like(y, 0))
    return exp((x - 1) * log(where(flat, like(y, 1), y)) - y - lgamma(x))


def _no_second_slope() -> Tensor:
    raise NotImplementedError("gammainc: the second derivative for x is not supported.")


gammainc_slope = _define(
    "gammainc_slope",
    _shape_slope,
    _no_second_slope,
    lambda g, x, y: g * _gamma_density(x, y) * (log(y) - polygamma(x, n=0)),
)
gammainc = _define(
    "gammainc",
    _incomplete_gamma,
    lambda g, x, y, upper: (-g if upper else g) * gammainc_slope(x, y),
    lambda g, x, y, upper: (-g if upper else g) * _gamma_density(x, y),
    fallible=True,
)


signbit = _define("signbit", np.signbit, kinds=("int", "float"), result=dtypes.bool_)
frexp = _define("frexp", lambda x: np.frexp(x)[1])
nextafter = _define("nextafter", np.nextafter, moves_only=True)  # A step in the dtype itself.
gcd = _define("gcd", np.gcd, kinds=("int",))
lcm = _define("lcm", np.lcm, kinds=("int",))
