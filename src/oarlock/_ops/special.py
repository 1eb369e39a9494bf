"""Special functions, and arithmetic on the bits of floats and the factors of integers."""

from __future__ import annotations

import math
from typing import Any

from .._core import dtypes
from .._core.primitive import Primitive
from .._core.tensor import Tensor
from .._core.views import detach
from .._primitives import elementwise, special
from .._primitives.elementwise import astype, keep
from .._primitives.movement import filled
from .arguments import as_int, in_place, method, named_in_errors, tensor_argument
from .families import Binary, Unary, binary_function, unary_function, with_in_place
from .operands import inexact, ordered, widen

__all__ = [
    "digamma", "digamma_", "frexp", "gammainc", "gammainc_", "gammaincc", "gammaincc_", "gammaln",
    "gammaln_", "gcd", "gcd_", "i0", "i0_", "i0e", "i1", "i1e", "isreal", "lcm", "lcm_", "ldexp",
    "ldexp_", "lgamma", "lgamma_", "multigammaln", "multigammaln_", "nextafter", "polygamma",
    "polygamma_", "signbit", "sinc", "sinc_",
]  # fmt: skip


def _of_reals(name: str, primitive: Primitive, **settings: Any) -> Unary:
    return unary_function(name, lambda x: primitive(inexact(name, x), **settings), ordered)


def _regularised(name: str, upper: bool) -> tuple[Binary, Binary]:
    def compute(x: Tensor, y: Tensor) -> Tensor:
        return special.gammainc(inexact(name, x), inexact(name, y), upper=upper)

    return with_in_place(binary_function(name, compute))


lgamma, lgamma_ = with_in_place(_of_reals("lgamma", special.lgamma))
gammaln, gammaln_ = with_in_place(_of_reals("gammaln", special.lgamma))
digamma, digamma_ = with_in_place(_of_reals("digamma", special.polygamma, n=0))
sinc, sinc_ = with_in_place(_of_reals("sinc", special.sinc, order=0))
i0, i0_ = with_in_place(_of_reals("i0", special.bessel_i, order=0, scaled=False))
i0e = _of_reals("i0e", special.bessel_i, order=0, scaled=True)
i1 = _of_reals("i1", special.bessel_i, order=1, scaled=False)
i1e = _of_reals("i1e", special.bessel_i, order=1, scaled=True)
gammainc, gammainc_ = _regularised("gammainc", upper=False)
gammaincc, gammaincc_ = _regularised("gammaincc", upper=True)


@method
def polygamma(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """The `n`th derivative of `digamma`."""
    if as_int("polygamma", n) < 0:
        raise ValueError(f"polygamma: n must not be negative, but got {n}.")
    return special.polygamma(inexact("polygamma", x), n=as_int("polygamma", n))


@method
@named_in_errors
def multigammaln(x: Tensor, p: int, name: str | None = None) -> Tensor:
    """The logarithm of the gamma function in `p` dimensions."""
    x, p = inexact("multigammaln", x), as_int("multigammaln", p)
    if p < 1:
        raise ValueError(f"multigammaln: p must be at least 1, but got {p}.")
    wide = widen(x)
    total = sum((special.lgamma(wide - i / 2) for i in range(1, p)), special.lgamma(wide))
    return astype(total + p * (p - 1) / 4 * math.log(math.pi), x.dtype)


signbit = unary_function("signbit", special.signbit)
nextafter = binary_function("nextafter", special.nextafter)
gcd, gcd_ = with_in_place(binary_function("gcd", special.gcd))
lcm, lcm_ = with_in_place(binary_function("lcm", special.lcm))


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
    exponent = special.frexp(tensor_argument("frexp", x))
    return astype(_doubled(widen(x), -widen(exponent)), x.dtype), exponent


@method
def ldexp(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`x * 2 ** y`, in float64 if either is, and otherwise in float32."""
    given = tensor_argument("ldexp", x).dtype, tensor_argument("ldexp", y).dtype
    dtype = dtypes.float64 if dtypes.float64 in given else dtypes.float32
    return _doubled(x if x.dtype._kind == "complex" else astype(x, dtype), astype(y, dtype))


polygamma_, multigammaln_, ldexp_ = (method(in_place(f)) for f in (polygamma, multigammaln, ldexp))
