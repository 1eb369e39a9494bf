"""Parameters, noise and arithmetic that the distributions share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core import dtypes
from .._core.dtypes import DType
from .._core.shapes import Shape
from .._core.tensor import Tensor
from .._ops import search
from .._ops.broadcasting import common_shape
from .._ops.conversion import loose_tensor
from .._ops.results import LOOSE
from .._ops.sampling import uniform
from .._primitives.elementwise import like
from .._primitives.random import to_normal


def in_one_precision(name: str, *given: Any) -> list[Tensor]:
    """Floating tensors of one precision.

    Tensors decide the precision. Without any, it is float32 unless all are float64 arrays.
    """
    for value in given:
        if not isinstance(value, (Tensor, int, float, complex, list, tuple, np.ndarray, np.number)):
            raise TypeError(f"{name}: expected numbers or tensors, but got {type(value).__name__}.")
    typed = [dtypes.real_part(x.dtype) for x in given if isinstance(x, Tensor)]
    typed = [dtype for dtype in typed if dtype._kind == "float"]
    is_wide = all(isinstance(x, np.ndarray) and x.dtype in ("f8", "c16") for x in given)
    default = dtypes.float64 if is_wide else dtypes.default_float()
    dtype = functools.reduce(wider, typed) if typed else default

    def converted(value: Any) -> Tensor:
        if not isinstance(value, Tensor):
            return loose_tensor(
                value, wider(dtype, dtypes.complex64) if np.iscomplexobj(value) else dtype
            )
        return value if value.dtype._kind == "complex" else value.astype(dtype)

    return list(map(converted, given))


def parameters(name: str, *given: Any) -> tuple[list[Tensor], Shape]:
    """Floating tensors of one precision, and the shape that they broadcast to."""
    tensors = in_one_precision(name, *given)
    return tensors, common_shape(name, *(x._shape for x in tensors))


def wider(a: DType, b: DType) -> DType:
    return dtypes.promote(a, False, b, False) or a


def expanded(x: Tensor, shape: Shape) -> Tensor:
    return x if x._shape == shape else x.broadcast_to(shape)


def broadcast_parameters(name: str, *given: Any) -> tuple[list[Tensor], Shape]:
    tensors, shape = parameters(name, *given)
    return [expanded(x, shape) for x in tensors], shape


def as_value(value: Any, parameter: Tensor) -> Tensor:
    """A point of a distribution, in the dtype of its `parameter` unless it is float64."""
    is_wide = isinstance(value, Tensor) and value.dtype is dtypes.float64
    return value if is_wide else in_dtype_of(value, parameter)


def in_dtype_of(value: Any, parameter: Tensor) -> Tensor:
    return (
        value.astype(parameter.dtype)
        if isinstance(value, Tensor)
        else loose_tensor(value, parameter.dtype)
    )


def where(condition: Tensor, x: Tensor | float, y: Tensor | float) -> Tensor:
    """`paddle.where`, except that a number takes the dtype of the tensor, even one of 16 bits."""
    if not isinstance(x, Tensor) and isinstance(y, Tensor):
        x = like(y, x)
    elif isinstance(x, Tensor) and not isinstance(y, Tensor):
        y = like(x, y)
    return search.where(condition, x, y)


class Precision(NamedTuple):
    eps: float
    tiny: float


def precision(dtype: DType) -> Precision:
    return Precision(float(dtype._limits.eps), float(dtype._limits.tiny))


def open_uniform(shape: Shape, dtype: DType, seed: int = 0) -> Tensor:
    """Uniform numbers that are neither 0 nor 1, in the precision that `dtype` is computed in."""
    wide = dtypes.widened(dtype)
    return uniform(shape, wide, seed=seed, device=LOOSE).clip(min=precision(wide).eps / 4)


def standard_normal(shape: Shape, dtype: DType, seed: int = 0) -> Tensor:
    return to_normal(uniform(shape, dtypes.widened(dtype), seed=seed, device=LOOSE)).astype(dtype)


def inside(probs: Tensor) -> Tensor:
    """`probs`, kept a rounding error away from 0 and 1. Near 0, 16 bits do as well as 32."""
    return probs.clip(precision(dtypes.widened(probs.dtype)).eps, 1 - precision(probs.dtype).eps)


def on_support(
    log_density: Callable[[Tensor], Tensor], x: Tensor, is_outside: Tensor, spare: float = 0.5
) -> Tensor:
    """`log_density(x)`, or minus infinity with no gradient where `x` cannot occur.

    There `log_density` is given `spare` instead, so that no NaN reaches the gradients.
    """
    return where(is_outside, -math.inf, log_density(where(is_outside, spare, x)))


def times_log(x: Tensor, y: Tensor) -> Tensor:
    """`x * log(y)`, which is 0 where both are."""
    return x * where(x.equal(0) & y.equal(0), 1.0, y).log()


def times_log1p(x: Tensor, y: Tensor) -> Tensor:
    """`x * log(1 + y)`, which is 0 where `x` is 0 and `y` is -1."""
    return x * where(x.equal(0) & y.equal(-1), 0.0, y).log1p()


def log_factorial(x: Tensor) -> Tensor:
    return (x + 1).lgamma()


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


def sum_last(x: Tensor, count: int) -> Tensor:
    """The sum over the last `count` axes, which may be none."""
    return x.sum(list(range(-count, 0))) if count > 0 else x
