"""Comparisons, logical and bitwise operations, and tests on values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from .._core import dtypes
from .._core.dtypes import INTEGRAL, bool_
from .._core.primitive import Primitive
from .._core.tensor import Tensor, constant
from .._core.views import detach
from .._primitives import elementwise
from .._primitives.elementwise import astype, binary, keep, like, promoted
from .._primitives.movement import filled
from .arguments import aliases, in_place, method, tensor_argument
from .families import (
    Binary,
    Operation,
    Unary,
    binary_function,
    published,
    unary_function,
    with_in_place,
)
from .hints import TensorLike
from .operands import as_number, widen
from .reductions import all as all_of
from .results import deliver, synonym

__all__ = [
    "allclose", "bitwise_and", "bitwise_and_", "bitwise_invert", "bitwise_invert_",
    "bitwise_left_shift", "bitwise_left_shift_", "bitwise_not", "bitwise_not_", "bitwise_or",
    "bitwise_or_", "bitwise_right_shift", "bitwise_right_shift_", "bitwise_xor", "bitwise_xor_",
    "eq", "equal", "equal_", "equal_all", "ge", "greater", "greater_equal", "greater_equal_",
    "greater_than", "greater_than_", "gt", "isclose", "isfinite", "isinf", "isnan", "isneginf",
    "isposinf", "le", "less", "less_", "less_equal", "less_equal_", "less_than", "less_than_",
    "logical_and", "logical_and_", "logical_not", "logical_not_", "logical_or", "logical_or_",
    "logical_xor", "logical_xor_", "lt", "ne", "not_equal", "not_equal_",
]  # fmt: skip
__uncast__ = __all__


def _comparison(primitive: Primitive) -> tuple[Binary, Binary]:
    return with_in_place(binary_function(primitive.name, primitive))


equal, equal_ = _comparison(elementwise.equal)
not_equal, not_equal_ = _comparison(elementwise.not_equal)
less_than, less_than_ = _comparison(elementwise.less_than)
less_equal, less_equal_ = _comparison(elementwise.less_equal)
greater_than, greater_than_ = _comparison(elementwise.greater_than)
greater_equal, greater_equal_ = _comparison(elementwise.greater_equal)

eq, ne = synonym("eq", equal), synonym("ne", not_equal)
lt, le = synonym("lt", less_than), synonym("le", less_equal)
gt, ge = synonym("gt", greater_than), synonym("ge", greater_equal)
less, less_ = synonym("less", less_than), synonym("less_", less_than_)
greater = synonym("greater", greater_than)


def _truth(name: str, x: Any) -> Tensor:
    return astype(tensor_argument(name, x), bool_)


def _logical(label: str, primitive: Primitive) -> tuple[Operation, Operation]:
    def function(
        x: Tensor, y: Tensor, name: str | None = None, *, out: Tensor | None = None
    ) -> Tensor:
        return deliver(primitive(_truth(label, x), _truth(label, y)), out)

    doc = f"Apply `{label}` to each pair of elements. Everything but zero counts as true."
    return with_in_place(published(function, label, doc, input="x", other="y"))


logical_and, logical_and_ = _logical("logical_and", elementwise.bitwise_and)
logical_or, logical_or_ = _logical("logical_or", elementwise.bitwise_or)
logical_xor, logical_xor_ = _logical("logical_xor", elementwise.bitwise_xor)
logical_not, logical_not_ = with_in_place(
    unary_function("logical_not", elementwise.bitwise_not, _truth)
)


def _bitwise(primitive: Primitive) -> tuple[Operation, Operation]:
    def function(x: Any, y: Any, out: Tensor | None = None, name: str | None = None) -> Tensor:
        return deliver(binary(primitive, x, y), out)

    doc = f"Apply `{primitive.name}` to each pair of integers or booleans."
    return with_in_place(published(function, primitive.name, doc, input="x", other="y"))


bitwise_and, bitwise_and_ = _bitwise(elementwise.bitwise_and)
bitwise_or, bitwise_or_ = _bitwise(elementwise.bitwise_or)
bitwise_xor, bitwise_xor_ = _bitwise(elementwise.bitwise_xor)


@method
def bitwise_not(x: Tensor, out: Tensor | None = None, name: str | None = None) -> Tensor:
    """`x` with every bit flipped."""
    return deliver(elementwise.bitwise_not(tensor_argument("bitwise_not", x)), out)


@method
def bitwise_left_shift(
    x: TensorLike,
    y: TensorLike,
    is_arithmetic: bool = True,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`x << y`. To the left, arithmetic and logical shifts are the same."""
    return deliver(binary(elementwise.left_shift, x, y), out)


@method
def bitwise_right_shift(
    x: TensorLike,
    y: TensorLike,
    is_arithmetic: bool = True,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """`x >> y`, which shifts in the sign if `is_arithmetic`, and zeros otherwise."""
    x, y = promoted("bitwise_right_shift", x, y)
    result = x >> y
    if not is_arithmetic:
        bits = 8 * x.dtype.itemsize
        sign_copies = (keep(x < 0, like(x, -(1 << bits - 1))) >> y) << 1
        result = keep((y >= 0) & (y < bits), result ^ sign_copies)
    return deliver(result, out)


bitwise_not_ = method(in_place(bitwise_not))
bitwise_left_shift_ = method(in_place(bitwise_left_shift))
bitwise_right_shift_ = method(in_place(bitwise_right_shift))
bitwise_invert = synonym("bitwise_invert", bitwise_not)
bitwise_invert_ = synonym("bitwise_invert_", bitwise_not_)


def _float_test(name: str, test: Callable[[Tensor], Tensor], usually: bool = False) -> Unary:
    """A test whose answer is `usually`, unless a float or a part of a complex number is special."""

    def compute(x: Tensor) -> Tensor:
        if x.dtype._kind in INTEGRAL:
            return filled(x._shape, usually, bool_)
        if x.dtype._kind == "float":
            return test(detach(x))
        first, second = compute(elementwise.real(x)), compute(elementwise.imag(x))
        return first & second if usually else first | second

    return unary_function(name, compute)


isnan = _float_test("isnan", lambda x: elementwise.not_equal(x, x))
isinf = _float_test("isinf", lambda x: abs(x) >= math.inf)
isposinf = _float_test("isposinf", lambda x: x >= math.inf)
isneginf = _float_test("isneginf", lambda x: x <= -math.inf)
isfinite = _float_test("isfinite", lambda x: abs(x) < math.inf, usually=True)


@method
@aliases(input="x", other="y")
def isclose(
    x: Tensor,
    y: Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """Where `|x - y| <= atol + rtol * |y|`. An infinity is close only to itself."""
    x, y = (
        astype(each, dtypes.float64) if each.dtype._kind in INTEGRAL else widen(detach(each))
        for each in promoted("isclose", x, y)
    )
    gap, tolerance = abs(x - y), as_number("isclose", atol) + as_number("isclose", rtol) * abs(y)
    close = (gap <= tolerance) & (gap < math.inf) | elementwise.equal(x, y)
    return close | isnan(x) & isnan(y) if equal_nan else close


@method
@aliases(input="x", other="y")
def allclose(
    x: Tensor,
    y: Tensor,
    rtol: float = 1e-05,
    atol: float = 1e-08,
    equal_nan: bool = False,
    name: str | None = None,
) -> Tensor:
    """Whether `isclose` holds everywhere, as a 0-d tensor."""
    return all_of(isclose(x, y, rtol, atol, equal_nan))


@method
def equal_all(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Whether `x` and `y` have the same shape and values, as a 0-d tensor."""
    if tensor_argument("equal_all", x)._shape != tensor_argument("equal_all", y)._shape:
        return constant(False, bool_)
    return all_of(equal(x, y))
