"""Element types, and Paddle's rules for mixing them."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from .errors import DTypeError
from .state import state

Kind: TypeAlias = Literal["bool", "int", "float", "complex"]
DTypeLike: TypeAlias = "DType | str | np.dtype | type"

_BY_NAME: dict[str, DType] = {}


class DType:
    """An element type. There is one object per type, so `is` compares them."""

    def __init__(self, label: str, kind: Kind, itemsize: int) -> None:
        self._label = label
        self._kind = kind
        self._narrow = kind == "float" and itemsize < 4  # Stored as it is, computed in float32.
        self.name = label.upper()
        self.itemsize = itemsize
        _BY_NAME[label] = self

    @cached_property
    def _numpy(self) -> np.dtype:
        if self._label.startswith(("bfloat", "float8")):
            import ml_dtypes  # Takes several times as long to import as all the rest.

            return np.dtype(getattr(ml_dtypes, self._label))
        return np.dtype(self._label)

    @cached_property
    def _limits(self) -> Any:
        """The `finfo` of a floating type."""
        if self._numpy.type.__module__ == "numpy":
            return np.finfo(self._numpy)
        import ml_dtypes

        return ml_dtypes.finfo(self._numpy)  # type: ignore[no-untyped-call]

    def __repr__(self) -> str:
        return f"paddle.{self._label}"

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self._label,)


bool_ = DType("bool", "bool", 1)
int8 = DType("int8", "int", 1)
int16 = DType("int16", "int", 2)
int32 = DType("int32", "int", 4)
int64 = DType("int64", "int", 8)
uint8 = DType("uint8", "int", 1)
uint32 = DType("uint32", "int", 4)
uint64 = DType("uint64", "int", 8)
float8_e4m3fn = DType("float8_e4m3fn", "float", 1)
float8_e5m2 = DType("float8_e5m2", "float", 1)
float16 = DType("float16", "float", 2)
bfloat16 = DType("bfloat16", "float", 2)
float32 = DType("float32", "float", 4)
float64 = DType("float64", "float", 8)
complex64 = DType("complex64", "complex", 8)
complex128 = DType("complex128", "complex", 16)
_BY_NAME["uint16"] = bfloat16  # Paddle's spelling of it, from before NumPy had the type.

FLOATING: tuple[Kind, ...] = ("float",)
INEXACT: tuple[Kind, ...] = ("float", "complex")
INTEGRAL: tuple[Kind, ...] = ("bool", "int")
REAL: tuple[Kind, ...] = ("bool", "int", "float")
ANY: tuple[Kind, ...] = ("bool", "int", "float", "complex")


class _ByNumpy(dict[np.dtype, DType]):
    def __missing__(self, key: np.dtype) -> DType:
        if key.name not in _BY_NAME:
            raise DTypeError(f"A tensor cannot hold elements of type {key}.")
        self[key] = _BY_NAME[key.name]
        return self[key]


BY_NUMPY = _ByNumpy()


def as_dtype(value: DTypeLike) -> DType:
    """The element type that a user means by `value`."""
    if isinstance(value, DType):
        return value
    if isinstance(value, str) and value in _BY_NAME:
        return _BY_NAME[value]
    if isinstance(value, (str, np.dtype, type)):
        try:
            return BY_NUMPY[np.dtype(value)]
        except (TypeError, ValueError):
            pass
    raise DTypeError(f"{value!r} is not a dtype. Use one of: {', '.join(_BY_NAME)}.")


def default_float() -> DType:
    return state.default_float


def set_default_float(dtype: DType) -> None:
    type(state).default_float = dtype


set_default_float(float32)


def widened(dtype: DType) -> DType:
    """The type in which arithmetic on `dtype` is carried out."""
    return float32 if dtype._narrow else dtype


MOST_PLAIN_TERMS = 256  # That are added up in float32 one after another.


def accumulator(dtype: np.dtype) -> np.dtype:
    """The type in which NumPy is to add up many values of `dtype`, one after another."""
    return np.dtype(
        {"float": np.float64, "complex": np.complex128}.get(BY_NUMPY[dtype]._kind, dtype)
    )


def array_of(data: Any) -> np.ndarray:
    """`np.array`, but Python's integers have 64 bits even under NumPy 1 on Windows."""
    array, first = np.array(data, order="C"), data
    while isinstance(first, (list, tuple)) and first:
        first = first[0]
    return array.astype(np.int64) if array.dtype == np.int32 and type(first) is int else array


def real_part(dtype: DType) -> DType:
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def _common(a: DType, b: DType) -> DType:
    """The type that holds both, where a higher kind always wins."""
    low, high = sorted((a, b), key=lambda dtype: (ANY.index(dtype._kind), dtype.itemsize))
    if low is float64 and high is complex64:
        return complex128
    if low._kind != high._kind:
        return high
    if low._kind == "int":
        mixed = BY_NUMPY[np.promote_types(a._numpy, b._numpy)]
        return mixed if mixed._kind == "int" else int64
    return float32 if low.itemsize == high.itemsize else high


def promote(a: DType, a_is_0d: bool, b: DType, b_is_0d: bool) -> DType | None:
    """The result type for two tensors, or None where Paddle refuses the mix."""
    if a is b:
        return a
    if a_is_0d != b_is_0d and a._kind == b._kind:
        return b if a_is_0d else a
    if a_is_0d or b_is_0d or "complex" in (a._kind, b._kind) or a._kind == b._kind == "float":
        return _common(a, b)
    return None


def promote_scalar(dtype: DType, scalar: complex) -> DType:
    """The result type for a tensor and a Python number."""
    if isinstance(scalar, complex):
        return _common(dtype, complex64) if dtype._kind != "complex" else dtype
    if dtype._kind in INEXACT or isinstance(scalar, bool):
        return dtype
    if isinstance(scalar, float):
        return float32
    return int64 if dtype is bool_ else dtype
