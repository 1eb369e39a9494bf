"""Special functions, and arithmetic on the bits of floats and the factors of integers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.dtypes import FLOATING, Kind
from .._core.primitive import Primitive, Rule
from .._core.primitives import elementwise
from .._core.primitives.elementwise import astype, equal, exp, keep, like, log, sign, where
from .._core.primitives.movement import filled
from .._core.shapes import Spec, broadcast_shapes, common_dtype
from .._core.tensor import Tensor
from .._core.views import detach
from .arguments import as_int, in_place, method, named_in_errors, tensor_argument
from .families import Binary, Unary, binary_function, unary_function, with_in_place
from .operands import inexact, ordered, widen

__all__ = [
    "digamma", "digamma_", "frexp", "gammainc", "gammainc_", "gammaincc", "gammaincc_", "gammaln",
    "gammaln_", "gcd", "gcd_", "i0", "i0_", "i0e", "i1", "i1e", "isreal", "lcm", "lcm_", "ldexp",
    "ldexp_", "lgamma", "lgamma_", "multigammaln", "multigammaln_", "nextafter", "polygamma",
    "polygamma_", "signbit", "sinc", "sinc_",
]  # fmt: skip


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
    slope = _modified_bessel(x, order=order + 1, scaled=scaled)
    if order:
        slope = (slope + _modified_bessel(x, order=order - 1, scaled=scaled)) / 2
    return g * (slope - sign(x) * out if scaled else slope)


def _sinc_vjp(g: Tensor, x: Tensor, order: int) -> Tensor:
    """The spherical Bessel functions, of which sinc is the first, have no pole at zero."""
    slope = -(order + 1) * _spherical_bessel(x, order=order + 1)
    if order:
        slope = slope + order * _spherical_bessel(x, order=order - 1)
    return g * slope * (math.pi / (2 * order + 1))


def _sinc(x: np.ndarray, *, order: int) -> np.ndarray:
    if not order:
        return np.sinc(x)
    return _scipy().spherical_jn(order, math.pi * np.abs(x)) * np.where(x < 0, (-1) ** order, 1)


_log_gamma = _define("lgamma", lambda x: _scipy().gammaln(x), lambda g, x: g * _psi(x, n=0))
_psi: Primitive = _define("polygamma", _polygamma, lambda g, x, n: g * _psi(x, n=n + 1))
_modified_bessel: Primitive = _define("bessel_i", _bessel, _bessel_vjp)
_spherical_bessel: Primitive = _define("sinc", _sinc, _sinc_vjp)  # Of pi * x.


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
    return exp((x - 1) * log(where(flat, like(y, 1), y)) - y - _log_gamma(x))


def _no_second_slope() -> Tensor:
    raise NotImplementedError("gammainc: the second derivative for x is not supported.")


_gammainc_slope = _define(
    "gammainc_slope",
    _shape_slope,
    _no_second_slope,
    lambda g, x, y: g * _gamma_density(x, y) * (log(y) - _psi(x, n=0)),
)
_gammainc = _define(
    "gammainc",
    _incomplete_gamma,
    lambda g, x, y, upper: (-g if upper else g) * _gammainc_slope(x, y),
    lambda g, x, y, upper: (-g if upper else g) * _gamma_density(x, y),
    fallible=True,
)


def _of_reals(name: str, primitive: Primitive, **settings: Any) -> Unary:
    return unary_function(name, lambda x: primitive(inexact(name, x), **settings), ordered)


def _regularised(name: str, upper: bool) -> tuple[Binary, Binary]:
    def compute(x: Tensor, y: Tensor) -> Tensor:
        return _gammainc(inexact(name, x), inexact(name, y), upper=upper)

    return with_in_place(binary_function(name, compute))


lgamma, lgamma_ = with_in_place(_of_reals("lgamma", _log_gamma))
gammaln, gammaln_ = with_in_place(_of_reals("gammaln", _log_gamma))
digamma, digamma_ = with_in_place(_of_reals("digamma", _psi, n=0))
sinc, sinc_ = with_in_place(_of_reals("sinc", _spherical_bessel, order=0))
i0, i0_ = with_in_place(_of_reals("i0", _modified_bessel, order=0, scaled=False))
i0e = _of_reals("i0e", _modified_bessel, order=0, scaled=True)
i1 = _of_reals("i1", _modified_bessel, order=1, scaled=False)
i1e = _of_reals("i1e", _modified_bessel, order=1, scaled=True)
gammainc, gammainc_ = _regularised("gammainc", upper=False)
gammaincc, gammaincc_ = _regularised("gammaincc", upper=True)


@method
def polygamma(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """The `n`th derivative of `digamma`."""
    if as_int("polygamma", n) < 0:
        raise ValueError(f"polygamma: n must not be negative, but got {n}.")
    return _psi(inexact("polygamma", x), n=as_int("polygamma", n))


@method
@named_in_errors
def multigammaln(x: Tensor, p: int, name: str | None = None) -> Tensor:
    """The logarithm of the gamma function in `p` dimensions."""
    x, p = inexact("multigammaln", x), as_int("multigammaln", p)
    if p < 1:
        raise ValueError(f"multigammaln: p must be at least 1, but got {p}.")
    wide = widen(x)
    total = sum((_log_gamma(wide - i / 2) for i in range(1, p)), _log_gamma(wide))
    return astype(total + p * (p - 1) / 4 * math.log(math.pi), x.dtype)


_sign_bit = _define("signbit", np.signbit, kinds=("int", "float"), result=dtypes.bool_)
_exponent = _define("frexp", lambda x: np.frexp(x)[1])
_next_float = _define("nextafter", np.nextafter, moves_only=True)  # A step in the dtype itself.

signbit = unary_function("signbit", _sign_bit)
nextafter = binary_function("nextafter", _next_float)
gcd, gcd_ = with_in_place(binary_function("gcd", _define("gcd", np.gcd, kinds=("int",))))
lcm, lcm_ = with_in_place(binary_function("lcm", _define("lcm", np.lcm, kinds=("int",))))


def _is_real(x: Tensor) -> Tensor:
    if x.dtype._kind != "complex":
        return filled(x._shape, True, dtypes.bool_)
    return ~astype(elementwise.imag(x), dtypes.bool_)


isreal = unary_function("isreal", _is_real)


def _doubled(x: Tensor, times: Tensor) -> Tensor:
    """`x * 2 ** times` in two steps, as the power alone can overflow where the result does not."""
    half = keep(abs(times) < math.inf, elementwise.floor(detach(times) / 2))
    return x * 2**half * 2 ** (times - half)


@method
def frexp(x: Tensor, name: str | None = None) -> tuple[Tensor, Tensor]:
    """`m` and `e` with `x = m * 2 ** e` and `0.5 <= |m| < 1`, both in the dtype of `x`."""
    exponent = _exponent(tensor_argument("frexp", x))
    return astype(_doubled(widen(x), -widen(exponent)), x.dtype), exponent


@method
def ldexp(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`x * 2 ** y`, in float64 if either is, and otherwise in float32."""
    given = tensor_argument("ldexp", x).dtype, tensor_argument("ldexp", y).dtype
    dtype = dtypes.float64 if dtypes.float64 in given else dtypes.float32
    return _doubled(x if x.dtype._kind == "complex" else astype(x, dtype), astype(y, dtype))


polygamma_, multigammaln_, ldexp_ = (method(in_place(f)) for f in (polygamma, multigammaln, ldexp))
