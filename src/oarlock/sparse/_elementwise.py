"""Functions of the elements that are stored. The others stay zero, whatever the function."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._core.dtypes import DTypeLike, as_dtype
from .._core.errors import DTypeError, ShapeError
from .._core.tensor import Tensor
from .._ops import public as ops
from .._ops.arguments import tensor_argument
from ._tensor import SparseTensor, coalesce, distinct, require_alike, sampled, sparse_argument

__all__ = [
    "abs", "add", "asin", "asinh", "atan", "atanh", "cast", "coalesce", "deg2rad", "divide",
    "expm1", "is_same_shape", "isnan", "log1p", "mask_as", "multiply", "neg", "pow", "rad2deg",
    "sin", "sinh", "sqrt", "square", "subtract", "tan", "tanh",
]  # fmt: skip


def unary(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    label = function.__name__

    def apply(x: Tensor, name: str | None = None) -> Tensor:
        return sparse_argument(label, x)._map(function)

    apply.__name__ = apply.__qualname__ = label
    apply.__doc__ = f"`{label}` of each element that the sparse tensor `x` stores."
    return apply


sin, tan, asin, atan = map(unary, [ops.sin, ops.tan, ops.asin, ops.atan])
sinh, tanh, asinh, atanh = map(unary, [ops.sinh, ops.tanh, ops.asinh, ops.atanh])
sqrt, square, log1p, expm1 = map(unary, [ops.sqrt, ops.square, ops.log1p, ops.expm1])
abs, neg, isnan = map(unary, [ops.abs, ops.neg, ops.isnan])
deg2rad, rad2deg = map(unary, [ops.deg2rad, ops.rad2deg])


def pow(x: Tensor, factor: float, name: str | None = None) -> Tensor:
    """Each stored element to the power `factor`."""
    return sparse_argument("pow", x)._map(lambda values: values**factor)


def cast(
    x: Tensor,
    index_dtype: DTypeLike | None = None,
    value_dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`x` with other dtypes for its indices and its values."""
    x = sparse_argument("cast", x).astype(value_dtype or x.dtype)
    if index_dtype is None:
        return x
    kind, largest = as_dtype(index_dtype), max(*x._pattern.sizes, x.nnz() * x.is_sparse_csr())
    if kind._kind != "int" or np.iinfo(kind._numpy).max < largest:
        raise DTypeError(f"cast: {kind._label} cannot hold indices up to {largest}.")
    return SparseTensor(replace(x._pattern, dtype=kind), x._values)


def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors, dense or sparse, have one shape."""
    return tensor_argument("is_same_shape", x).shape == tensor_argument("is_same_shape", y).shape


def mask_as(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The elements of `x` at the positions of the sparse tensor `mask`."""
    mask = distinct(sparse_argument("mask_as", mask))
    return mask._with(sampled("mask_as", x, mask))


def _joined(
    name: str, function: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor
) -> Tensor:
    """`function` wherever either has a value."""
    x, y = distinct(sparse_argument(name, x)), distinct(sparse_argument(name, y))
    require_alike(name, x, y)
    if x._pattern is y._pattern:
        return x._with(function(x._values, y._values))
    both = x._pattern.at(np.union1d(x._pattern.keys, y._pattern.keys), x._pattern.sizes)
    mask = SparseTensor(both, x._values)
    return mask._with(function(sampled(name, x, mask), sampled(name, y, mask)))


def add(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The sum of two sparse tensors. A dense `y` is a bias, which is added to each value."""
    x = sparse_argument("add", x)
    if tensor_argument("add", y).is_sparse():
        return _joined("add", operator.add, x, y)
    if y.ndim != 1 or y.shape != x._values.shape[1:][-1:]:
        raise ShapeError(
            f"add: a dense y must be a bias for the last dense axis of x, but the values of x have "
            f"shape {[*x._values.shape]}, and y has {[*y.shape]}. Use x.to_dense() + y."
        )
    return x._map(lambda values: values + y)


def subtract(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The difference of two sparse tensors."""
    return _joined("subtract", operator.sub, x, y)


def multiply(x: Tensor, y: Any, name: str | None = None) -> Tensor:
    """`x` times a sparse tensor or a number."""
    if isinstance(y, Tensor):
        return _joined("multiply", operator.mul, x, y)
    return sparse_argument("multiply", x)._map(lambda values: values * y)


def divide(x: Tensor, y: Any, name: str | None = None) -> Tensor:
    """`x` over a number, or over a sparse tensor. Then every position has a value: 0 / 0 is NaN."""
    x = sparse_argument("divide", x)
    if not isinstance(y, Tensor):
        return x._map(lambda values: values / y)
    require_alike("divide", x, sparse_argument("divide", y))
    count, sizes = math.prod(x._pattern.sizes), x._pattern.sizes
    values = (x.to_dense() / y.to_dense()).reshape([count, *x._values.shape[1:]])
    return SparseTensor(x._pattern.at(np.arange(count), sizes), values)


for _symbol, _function in {
    "add": add, "sub": subtract, "mul": multiply, "rmul": multiply, "truediv": divide, "neg": neg,
}.items():  # fmt: skip
    setattr(SparseTensor, f"__{_symbol}__", _function)
