"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

from .._core import dtypes
from .._core.dtypes import INEXACT, DTypeLike
from .._core.errors import ShapeError
from .._core.shapes import Shape
from .._core.tensor import Tensor
from .._primitives.composite import Formula
from .._primitives.elementwise import astype, equal, keep, like, not_equal, sign, where
from .._primitives.linalg.systems import inverted
from .._primitives.reduction import reduce_max, reduce_min, reduce_sum
from .arguments import aliases, as_axes, as_axis, as_ints, method, tensor_argument
from .hints import Axes
from .matrices.spectra import svdvals
from .operands import as_number, dtype_or, matrices, require_kind, widen
from .permuting import moveaxis
from .results import deliver, reduced


def _power_from_zero(x: Tensor, *, exponent: float) -> Tensor:
    """`x ** exponent` for a positive exponent, with a slope at 0 of 0, never infinity."""
    is_zero = equal(x, like(x, 0))
    return keep(~is_zero, where(is_zero, like(x, 1), x) ** exponent)


root = Formula("norm_root", lambda x: _power_from_zero(x, exponent=0.5))


def _p_norm(x: Tensor, p: float, axes: Shape) -> Tensor:
    if p == 2 and x.dtype._kind == "float":
        return root(reduce_sum(x * x, axes=axes))
    sizes = abs(x)
    if p == 0:
        # `sign` keeps the count on the tape, with a gradient of zero. A NaN counts.
        ones = where(not_equal(sizes, sizes), like(sizes, 1), sign(sizes))
        return reduce_sum(ones, axes=axes)
    if p == 1 or (p == math.inf and any(x._shape[axis] == 0 for axis in axes)):
        return reduce_sum(sizes, axes=axes)
    if math.isinf(p):
        return (reduce_max if p > 0 else reduce_min)(sizes, axes=axes)
    if p < 0:
        return reduce_sum(sizes**p, axes=axes) ** (1 / p)
    total = reduce_sum(_power_from_zero(sizes, exponent=p), axes=axes)
    return _power_from_zero(total, exponent=1 / p)


def _operand(name: str, x: Tensor, dtype: DTypeLike | None = None) -> Tensor:
    return astype(x, require_kind(name, dtype_or(dtype, tensor_argument(name, x).dtype), INEXACT))


@aliases(ord="p", dim="axis")
def vector_norm(
    x: Tensor,
    p: float = 2.0,
    axis: Any = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`sum(|x| ** p) ** (1 / p)` over `axis`, or over everything. For p = 0 it counts non-zeros."""
    x = _operand("vector_norm", x, dtype)
    axes = as_axes("vector_norm", axis, x.ndim)
    result = _p_norm(widen(x), as_number("vector_norm", p), axes)
    return deliver(reduced(astype(result, dtypes.real_part(x.dtype)), x._shape, axes, keepdim), out)


def matrix_norm(
    x: Tensor,
    p: float | str = "fro",
    axis: Any = (-2, -1),
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The Frobenius norm, or the extreme sum over a column (p = ±1) or a row (p = ±inf).

    For p = ±2 it is an extreme singular value, and for "nuc" the sum of them all.
    """
    x, given = _operand("matrix_norm", x), as_ints("matrix_norm", axis)
    axes = as_axes("matrix_norm", given, x.ndim)
    if len(given) != 2:
        raise ShapeError(f"matrix_norm: expected two axes, but got {list(given)}.")
    if p == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if p in ("nuc", 2, -2):
        values = svdvals(moveaxis(x, given, (-2, -1)))
        order = {"nuc": 1, 2: math.inf, -2: -math.inf}[p]
        return reduced(_p_norm(values, order, (values.ndim - 1,)), x._shape, axes, keepdim)
    if isinstance(p, str) or abs(p) not in (1, math.inf):
        raise ValueError(f"matrix_norm: p must be 'fro', 'nuc', +-1, +-2 or +-inf, but got {p!r}.")
    summed = as_axis("matrix_norm", given[abs(p) != 1], x.ndim)
    result = _p_norm(_p_norm(widen(x), 1, (summed,)), math.copysign(math.inf, p), axes)
    return reduced(astype(result, dtypes.real_part(x.dtype)), x._shape, axes, keepdim)


@method
@aliases(input="x", A="x", ord="p", dim="axis")
def norm(
    x: Tensor,
    p: float | str | None = None,
    axis: Axes | None = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """`matrix_norm` over two axes, and otherwise `vector_norm`. The default is Euclidean."""
    x = _operand("norm", x, dtype)
    if p is None or p == "fro":
        return vector_norm(x, 2, axis, keepdim, out=out)
    if isinstance(p, str) or (axis is not None and len(as_ints("norm", axis)) == 2):
        return deliver(matrix_norm(x, p, (-2, -1) if axis is None else axis, keepdim), out)
    return vector_norm(x, p, axis, keepdim, out=out)


@method
def dist(x: Tensor, y: Tensor, p: float = 2, name: str | None = None) -> Tensor:
    """The `vector_norm` of `x - y`."""
    return vector_norm(tensor_argument("dist", x) - y, p)


@method
def cond(x: Tensor, p: float | str | None = None, name: str | None = None) -> Tensor:
    """The `matrix_norm` of `x` times that of its inverse. The default is p = 2."""
    if p is not None and p not in (2, -2):
        inverse = inverted(matrices("cond", x, square=True), "cond")
        return matrix_norm(x, p) * matrix_norm(inverse, p)
    values = svdvals(matrices("cond", x))
    if not values._shape[-1]:
        raise ShapeError(f"cond: the matrices must not be empty, but got shape {list(x._shape)}.")
    largest, smallest = values[..., 0], values[..., -1]
    return smallest / largest if p == -2 else largest / smallest
