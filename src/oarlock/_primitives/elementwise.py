"""Elementwise primitives, which broadcast but never promote, and the operators, which promote."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.dims import is_open
from .._core.dtypes import ANY, BY_NUMPY, FLOATING, INEXACT, INTEGRAL, REAL, DType, Kind
from .._core.errors import DTypeError
from .._core.primitive import Primitive, Rule
from .._core.shapes import Spec, broadcast_shapes, common_dtype, describe
from .._core.tensor import Tensor, constant, literal

NUMERIC: tuple[Kind, ...] = ("int", "float", "complex")


class Elementwise(Primitive):
    """Each element of a result depends on the operands' elements at that position alone."""


def _define(
    name: str,
    reference: Rule,
    kinds: Sequence[Kind],
    *vjp: Rule | None,
    result: Callable[[DType], DType] = lambda dtype: dtype,
    holomorphic: bool = True,
    screen: Rule | None = None,
) -> Elementwise:
    def infer(*specs: Spec) -> Spec:
        shape = broadcast_shapes(*(spec.shape for spec in specs))
        return Spec(shape, result(common_dtype(kinds, *specs)))

    return Elementwise(
        name,
        "x y -> out",
        infer=infer,
        reference=reference,
        vjp=vjp or None,
        holomorphic=holomorphic,
        screen=screen,
    )


def _predicate(name: str, reference: Rule, kinds: Sequence[Kind]) -> Elementwise:
    return _define(name, reference, kinds, result=lambda _: dtypes.bool_)


def _special(name: str) -> Rule:
    def reference(x: np.ndarray) -> np.ndarray:
        import scipy.special  # Slow to import, and float32 kernels do without it.

        return getattr(scipy.special, name)(x)

    return reference


def _division(ufunc: np.ufunc, *vjp: Rule) -> Elementwise:
    def screen(x: np.ndarray, y: np.ndarray) -> None:
        if y.dtype.kind in "iu" and x.size and not np.asarray(y).all():
            raise ValueError(f"{ufunc.__name__}: integer division by zero.")

    def reference(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        screen(x, y)
        return ufunc(x, y)

    return _define(ufunc.__name__, reference, ("int", "float"), *vjp, screen=screen)


def _power(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.dtype.kind != "i":
        return np.power(x, y)
    return np.where((y < 0) & (np.abs(x) != 1), 0, np.power(x, np.abs(y)))


def _cast(x: np.ndarray, *, dtype: DType) -> np.ndarray:
    drops_imaginary = x.dtype.kind == "c" and dtype._kind in ("int", "float")
    return (x.real if drops_imaginary else x).astype(dtype._numpy)


def _complex(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    result = np.empty(np.broadcast_shapes(x.shape, y.shape), np.result_type(x.dtype, np.complex64))
    result.real, result.imag = x, y
    return result


def _infer_where(condition: Spec, x: Spec, y: Spec) -> Spec:
    if condition.dtype is not dtypes.bool_:
        raise DTypeError("the condition must be bool")
    return Spec(broadcast_shapes(condition.shape, x.shape, y.shape), common_dtype(ANY, x, y))


def like(x: Tensor, value: complex) -> Tensor:
    """A 0-d constant with the dtype of `x`."""
    return constant(value, x.dtype)


def keep(condition: Tensor, x: Tensor) -> Tensor:
    """`x` where `condition` holds, and zero elsewhere, even where `x` is not finite."""
    return where(condition, x, like(x, 0))


def astype(x: Tensor, dtype: DType) -> Tensor:
    """`x` itself if it has `dtype`. No gradient flows from floats to integers."""
    if BY_NUMPY[x._data.dtype] is dtype:
        return x
    result = cast(x, dtype=dtype)
    if dtype._kind in INTEGRAL:
        result._edge = None
    return result


def _flat(g: Tensor) -> Tensor:
    return keep(constant(False, dtypes.bool_), g)


def _share(g: Tensor, wins: Tensor, ties: Tensor) -> Tensor:
    return where(ties, astype(g * 0.5, g.dtype), keep(wins, g))


def _abs_vjp(g: Tensor, x: Tensor) -> Tensor:
    if x.dtype._kind != "complex":
        return g * sign(x)
    return g * x / where(equal(x, like(x, 0)), like(g, 1), abs(x))


def _pow_base_vjp(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    vanishes = equal(y, like(y, 0))  # Then `x ** -1` could turn the zero into NaN,
    if not y.stop_gradient:  # but it is this gradient's own derivative for `y`.
        vanishes = vanishes & ~(abs(1 / x) < math.inf)
    return g * y * x ** where(vanishes, like(y, 1), y - 1)


def _pow_exponent_vjp(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return g * out * log(where(equal(x, like(x, 0)), like(x, 1), x))


_ROOT_PI = math.sqrt(math.pi)

add = _define("add", np.add, ANY, lambda g: g, lambda g: g)
subtract = _define("subtract", np.subtract, NUMERIC, lambda g: g, lambda g: negative(g))
multiply: Elementwise = _define(
    "multiply", np.multiply, ANY, lambda g, y: multiply(g, y), lambda g, x: multiply(g, x)
)
divide = _define("divide", np.divide, INEXACT, lambda g, y: g / y, lambda g, y, out: -g * out / y)
floor_divide = _division(np.floor_divide)
remainder = _division(np.remainder, lambda g: g, lambda g, x, y: -g * floor_divide(x, y))
power = _define("pow", _power, NUMERIC, _pow_base_vjp, _pow_exponent_vjp)
maximum = _define(
    "maximum",
    np.maximum,
    REAL,
    lambda g, x, y: _share(g, x > y, equal(x, y)),
    lambda g, x, y: _share(g, x < y, equal(x, y)),
)
minimum = _define(
    "minimum",
    np.minimum,
    REAL,
    lambda g, x, y: _share(g, x < y, equal(x, y)),
    lambda g, x, y: _share(g, x > y, equal(x, y)),
)
atan2 = _define(
    "atan2",
    np.arctan2,
    FLOATING,
    lambda g, x, y: g * y / (x * x + y * y),
    lambda g, x, y: -g * x / (x * x + y * y),
)

negative: Elementwise = _define("negative", np.negative, NUMERIC, lambda g: negative(g))
absolute = _define("abs", np.abs, ANY, _abs_vjp, result=dtypes.real_part)
sign = _define("sign", np.sign, ("int", "float"), _flat)
floor = _define("floor", np.floor, FLOATING, _flat)
ceil = _define("ceil", np.ceil, FLOATING, _flat)
rint = _define("round", np.rint, FLOATING, _flat)
trunc = _define("trunc", np.trunc, FLOATING, _flat)
sqrt = _define("sqrt", np.sqrt, INEXACT, lambda g, out: g / (out + out))
exp = _define("exp", np.exp, INEXACT, lambda g, out: g * out)
expm1 = _define("expm1", np.expm1, INEXACT, lambda g, x: g * exp(x))
log = _define("log", np.log, INEXACT, lambda g, x: g / x)
log1p = _define("log1p", np.log1p, INEXACT, lambda g, x: g / (x + 1))
sin: Elementwise = _define("sin", np.sin, INEXACT, lambda g, x: g * cos(x))
cos: Elementwise = _define("cos", np.cos, INEXACT, lambda g, x: -g * sin(x))
tan = _define("tan", np.tan, INEXACT, lambda g, out: g * (1 + out * out))
asin = _define("asin", np.arcsin, INEXACT, lambda g, x: g / sqrt(1 - x * x))
acos = _define("acos", np.arccos, INEXACT, lambda g, x: -g / sqrt(1 - x * x))
atan = _define("atan", np.arctan, INEXACT, lambda g, x: g / (1 + x * x))
sinh: Elementwise = _define("sinh", np.sinh, INEXACT, lambda g, x: g * cosh(x))
cosh: Elementwise = _define("cosh", np.cosh, INEXACT, lambda g, x: g * sinh(x))
asinh = _define("asinh", np.arcsinh, INEXACT, lambda g, out: g / cosh(out))
acosh = _define("acosh", np.arccosh, INEXACT, lambda g, out: g / sinh(out))
atanh = _define("atanh", np.arctanh, INEXACT, lambda g, x: g / (1 - x * x))
erf = _define("erf", _special("erf"), FLOATING, lambda g, x: g * (2 / _ROOT_PI) * exp(-x * x))
erfinv = _define(
    "erfinv", _special("erfinv"), FLOATING, lambda g, out: g * (_ROOT_PI / 2) * exp(out * out)
)

equal: Elementwise = _predicate("equal", np.equal, ANY)
not_equal = _predicate("not_equal", np.not_equal, ANY)
less_than = _predicate("less_than", np.less, REAL)
less_equal = _predicate("less_equal", np.less_equal, REAL)
greater_than = _predicate("greater_than", np.greater, REAL)
greater_equal = _predicate("greater_equal", np.greater_equal, REAL)

bitwise_and = _define("bitwise_and", np.bitwise_and, INTEGRAL)
bitwise_or = _define("bitwise_or", np.bitwise_or, INTEGRAL)
bitwise_xor = _define("bitwise_xor", np.bitwise_xor, INTEGRAL)
bitwise_not = _define("bitwise_not", np.invert, INTEGRAL)
left_shift = _define("bitwise_left_shift", np.left_shift, ("int",))
right_shift = _define("bitwise_right_shift", np.right_shift, ("int",))

conj: Elementwise = _define("conj", np.conj, NUMERIC, lambda g: conj(g), holomorphic=False)
real = _define(
    "real", np.real, ("complex",), lambda g: make_complex(g, like(g, 0)), result=dtypes.real_part
)
imag = _define(
    "imag", np.imag, ("complex",), lambda g: make_complex(like(g, 0), g), result=dtypes.real_part
)
make_complex: Elementwise = _define(
    "complex",
    _complex,
    FLOATING,
    lambda g, dtypes: astype(real(g), dtypes[0]),
    lambda g, dtypes: astype(imag(g), dtypes[0]),
    result=lambda dtype: dtypes.complex128 if dtype is dtypes.float64 else dtypes.complex64,
    holomorphic=False,
)

cast: Elementwise = Elementwise(
    "cast",
    infer=lambda x, *, dtype: Spec(x.shape, dtype),
    reference=_cast,
    vjp=[lambda g, dtypes: astype(g, dtypes[0])],
)
where: Elementwise = Elementwise(
    "where",
    "condition x y -> out",
    infer=_infer_where,
    reference=np.where,
    vjp=[
        None,
        lambda g, condition: keep(condition, g),
        lambda g, condition: where(condition, like(g, 0), g),
    ],
    moves_only=True,
)


def as_operand(value: Any) -> Tensor | complex | None:
    """A tensor or a Python number for `value`, or None if arithmetic cannot use it."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, (Tensor, int, float, complex)):
        return value
    if not isinstance(value, (np.ndarray, list, tuple)):
        return None
    array = np.array(value)
    dtype = dtypes.BY_NUMPY[array.dtype]
    if array.dtype == np.uint16:
        return literal(array.view(dtype._numpy))
    if dtype is dtypes.float64 and not isinstance(value, np.ndarray):
        dtype = dtypes.default_float()
    return literal(array.astype(dtype._numpy, copy=False))


def promoted(name: str, x: Any, y: Any) -> tuple[Tensor, Tensor]:
    """Two tensors of one dtype, by Paddle's rules, from tensors, arrays or one Python number."""
    if isinstance(x, Tensor) and isinstance(y, Tensor) and x._data.dtype is y._data.dtype:
        return x, y
    a, b = as_operand(x), as_operand(y)
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        dtype = dtypes.promote(a.dtype, not a.ndim, b.dtype, not b.ndim)
        if dtype is None and not (a is x and b is y):  # An array or a list follows the tensor.
            dtype = dtypes.promote(a.dtype, a is not x, b.dtype, b is not y)
        if dtype is None:
            raise DTypeError(
                f"{name}: only floating and complex tensors are promoted, but got "
                f"{describe(a._spec, b._spec)}. Cast one of them."
            )
        return astype(a, dtype), astype(b, dtype)
    if isinstance(a, Tensor) and isinstance(b, (int, float, complex)):
        dtype = dtypes.promote_scalar(a.dtype, b)
        return astype(a, dtype), constant(b, dtype)
    if isinstance(b, Tensor) and a is not None:
        second, first = promoted(name, b, a)
        return first, second
    raise TypeError(f"{name}: expected tensors, but got {type(x).__name__} and {type(y).__name__}.")


def binary(primitive: Primitive, x: Any, y: Any) -> Tensor:
    """`primitive` with Paddle's promotion."""
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        if x._data.dtype is y._data.dtype and (
            primitive is not divide or x._data.dtype.kind == "f"
        ):
            return primitive(x, y)
    else:
        tensor, other = (x, y) if isinstance(x, Tensor) else (y, x)
        if isinstance(tensor, Tensor) and isinstance(other, (int, float)):
            dtype = tensor.dtype
            if dtype._narrow and primitive.vjp:  # The number keeps float32's range and precision.
                wide = astype(tensor, dtypes.float32)
                return astype(binary(primitive, *((wide, y) if tensor is x else (x, wide))), dtype)
            if dtype._kind == "float":
                number = constant(other, dtype)
                return primitive(x, number) if tensor is x else primitive(number, y)
            if dtype._kind == "int" and _exceeds(other, dtype) and primitive in _WIDE_SCALAR:
                wide = astype(tensor, dtypes.int64)
                return binary(primitive, *((wide, y) if tensor is x else (x, wide)))
    x, y = promoted(primitive.name, x, y)
    if primitive is divide and x.dtype._kind in INTEGRAL:
        x, y = astype(x, dtypes.float32), astype(y, dtypes.float32)
    return primitive(x, y)


# Their results do not have the operands' dtype, so a number beyond its range need not wrap.
_WIDE_SCALAR = {divide, equal, not_equal, less_than, less_equal, greater_than, greater_equal}


def _exceeds(number: float, dtype: DType) -> bool:
    limits = np.iinfo(dtype._numpy)
    return dtype.itemsize < 8 and not is_open(number) and not limits.min <= number <= limits.max


def _install_operators() -> None:
    def operator(primitive: Primitive, reflected: bool) -> Callable[[Tensor, Any], Any]:
        def method(self: Tensor, other: Any) -> Any:
            if not isinstance(other, (Tensor, int, float)) and as_operand(other) is None:
                return NotImplemented
            return binary(primitive, other, self) if reflected else binary(primitive, self, other)

        return method

    arithmetic = {"add": add, "sub": subtract, "mul": multiply, "truediv": divide, "pow": power}
    arithmetic |= {"floordiv": floor_divide, "mod": remainder, "xor": bitwise_xor}
    arithmetic |= {
        "and": bitwise_and,
        "or": bitwise_or,
        "lshift": left_shift,
        "rshift": right_shift,
    }
    comparisons = {"eq": equal, "ne": not_equal, "lt": less_than, "le": less_equal}
    comparisons |= {"gt": greater_than, "ge": greater_equal}
    methods: dict[str, Any] = {
        **{name: operator(each, False) for name, each in (arithmetic | comparisons).items()},
        **{f"r{name}": operator(each, True) for name, each in arithmetic.items()},
        "neg": lambda self: negative(self),
        "abs": lambda self: absolute(self),
        "invert": lambda self: bitwise_not(self),
        "array_priority": 100,  # `ndarray + tensor` is ours to answer.
    }
    for name, method in methods.items():
        setattr(Tensor, f"__{name}__", method)


_install_operators()
