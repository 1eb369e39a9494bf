"""Rules for arithmetic, special functions and random numbers."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from ...._core.dtypes import DType, float32
from ...._core.shapes import Shape
from ...._primitives.random import threefry
from .checks import Checks
from .evaluation import Function, lowers

_SAME_NAME = """abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_left_shift
    bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil conj cos cosh divide equal exp expm1
    floor gcd greater_equal imag lcm less_equal log log1p maximum minimum multiply negative
    nextafter not_equal real sign sin sinh sqrt subtract tan tanh trunc where"""
_OTHERS: dict[str, Function] = {
    "less_than": jnp.less,
    "greater_than": jnp.greater,
    "round": jnp.rint,
    "sigmoid": lax.logistic,
    "erf": lax.erf,
    "erfinv": lax.erf_inv,
    "lgamma": lax.lgamma,
    "signbit": jnp.signbit,
    "frexp": lambda x: jnp.frexp(x)[1],
    "complex": lambda x, y: lax.complex(*jnp.broadcast_arrays(x, y)),
    "gamma_following": lambda shape, x: x,
}
for _name, _function in (
    {name: getattr(jnp, name) for name in _SAME_NAME.split()} | _OTHERS
).items():
    lowers(_name)(_function)


def _division(function: Function) -> None:
    @lowers(function.__name__, checks=True)
    def divide(checks: Checks, x: Any, y: Any) -> Any:
        if y.dtype.kind in "iu":
            message = f"{function.__name__}: integer division by zero."
            checks.forbid(y == 0, lambda _: ValueError(message))
            return function(x, y)
        if function is jnp.floor_divide:
            return jnp.where(y == 0, x / y, function(x, y))
        return function(x, y)


_division(jnp.floor_divide)
_division(jnp.remainder)


@lowers("pow")
def _power(x: Any, y: Any) -> Any:
    if x.dtype.kind not in "iu":
        return jnp.power(x, y)
    base, exponent = jnp.broadcast_arrays(x, abs(y))
    result = jnp.ones_like(base)
    for bit in range(8 * x.dtype.itemsize):  # jax's own power reads only six bits of the exponent.
        result, base = jnp.where((exponent >> bit) & 1, result * base, result), base * base
    return jnp.where((y < 0) & (abs(x) != 1), 0, result)


@lowers("cast")
def _cast(x: Any, *, dtype: DType) -> Any:
    if dtype._kind == "bool":
        return x != 0
    return x.real if x.dtype.kind == "c" and dtype._kind != "complex" else x


@lowers("polygamma", when=lambda n: n == 0)
def _digamma(x: Any, *, n: int) -> Any:
    return jnp.where(x == 0, -1 / x, lax.digamma(x))


@lowers("bessel_i", when=lambda order, scaled: order < 2)
def _bessel(x: Any, *, order: int, scaled: bool) -> Any:
    return getattr(special, f"i{order}{'e' * scaled}")(x)


@lowers("sinc", when=lambda order: order == 0)
def _sinc(x: Any, *, order: int) -> Any:
    return jnp.sinc(x)


@lowers("uniform")
def _uniform(draw: Any, *, shape: Shape, dtype: DType) -> Any:
    def words(x: Any) -> tuple[Any, Any]:
        return x.astype(np.uint32), (x >> 32).astype(np.uint32)

    key = threefry(words(draw[0]), words(draw[1]))
    high, low = threefry(key, words(jnp.arange(math.prod(shape), dtype=np.int64)))
    if dtype is float32:
        return ((high >> 8).astype(np.float32) * 2.0**-24).reshape(shape)
    high, low = high.astype(np.float64), (low >> 11).astype(np.float64)
    return (high * 2.0**-32 + low * 2.0**-53).reshape(shape)
