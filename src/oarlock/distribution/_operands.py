"""Parameters, noise and arithmetic that the distributions share."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from .._core import dtypes
from .._core.dtypes import DType
from .._core.shapes import Shape
from .._core.tensor import Tensor
from .._ops.broadcasting import common_shape
from .._ops.conversion import loose_tensor
from .._ops.results import LOOSE
from .._ops.sampling import uniform
from .._ops.search import where
from .._primitives.random import to_normal


def parameters(name: str, *given: Any) -> tuple[list[Tensor], Shape]:
    """Floating tensors of one precision, and the shape that they broadcast to.

    Tensors decide the precision. Without any, it is float32 unless all are float64 arrays.
    """
    for value in given:
        if not isinstance(value, (Tensor, int, float, complex, list, tuple, np.ndarray, np.number)):
            raise TypeError(f"{name}: expected numbers or tensors, but got {type(value).__name__}.")
    typed = [dtypes.real_part(x.dtype) for x in given if isinstance(x, Tensor)]
    typed = [dtype for dtype in typed if dtype._kind == "float"]
    is_wide = all(isinstance(x, np.ndarray) and x.dtype in ("f8", "c16") for x in given)
    default = dtypes.float64 if is_wide else dtypes.default_float()
    dtype = functools.reduce(_wider, typed) if typed else default

    def converted(value: Any) -> Tensor:
        if not isinstance(value, Tensor):
            return loose_tensor(
                value, _wider(dtype, dtypes.complex64) if np.iscomplexobj(value) else dtype
            )
        return value if value.dtype._kind == "complex" else value.astype(dtype)

    tensors = list(map(converted, given))
    return tensors, common_shape(name, *(x._shape for x in tensors))


def _wider(a: DType, b: DType) -> DType:
    return dtypes.promote(a, False, b, False) or a


def expanded(x: Tensor, shape: Shape) -> Tensor:
    return x if x._shape == shape else x.broadcast_to(shape)


def broadcast_parameters(name: str, *given: Any) -> tuple[list[Tensor], Shape]:
    tensors, shape = parameters(name, *given)
    return [expanded(x, shape) for x in tensors], shape


def as_value(value: Any, like: Tensor) -> Tensor:
    """A point of a distribution, in the dtype of its parameter `like` unless it is float64."""
    is_wide = isinstance(value, Tensor) and value.dtype is dtypes.float64
    return value if is_wide else in_dtype_of(value, like)


def in_dtype_of(value: Any, like: Tensor) -> Tensor:
    return (
        value.astype(like.dtype) if isinstance(value, Tensor) else loose_tensor(value, like.dtype)
    )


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
    """`probs`, kept one rounding error away from 0 and 1."""
    eps = precision(probs.dtype).eps
    return probs.clip(eps, 1 - eps)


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
