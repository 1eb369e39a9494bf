"""The matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._core.dtypes import ANY
from .._core.primitive import Primitive
from .._core.shapes import Shape, Spec, broadcast_shapes, common_dtype, require
from .._core.tensor import Tensor
from .movement import reshape


def _infer(x: Spec, y: Spec, *bias: Spec, transpose_x: bool, transpose_y: bool) -> Spec:
    require(len(x.shape) >= 2 and len(y.shape) >= 2, "both operands must be matrices")
    rows, inner = x.shape[-2:][:: -1 if transpose_x else 1]
    other, columns = y.shape[-2:][:: -1 if transpose_y else 1]
    require(inner == other, f"the inner sizes ({inner} and {other}) must be equal")
    require(all(b.shape == (columns,) for b in bias), f"the bias must have shape [{columns}]")
    batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
    return Spec((*batch, rows, columns), common_dtype(ANY, x, y, *bias))


def _reference(
    x: np.ndarray, y: np.ndarray, *bias: np.ndarray, transpose_x: bool, transpose_y: bool
) -> np.ndarray:
    x, y = (a.swapaxes(-1, -2) if turn else a for a, turn in ((x, transpose_x), (y, transpose_y)))
    return sum(bias, x @ y)


def _x_vjp(g: Tensor, y: Tensor, transpose_x: bool, transpose_y: bool) -> Tensor:
    if transpose_x:
        return matmul(y, g, transpose_x=transpose_y, transpose_y=True)
    return matmul(g, y, transpose_x=False, transpose_y=not transpose_y)


def _y_vjp(
    g: Tensor, x: Tensor, shapes: Sequence[Shape], transpose_x: bool, transpose_y: bool
) -> Tensor:
    if (
        len(shapes[1]) == 2 < len(shapes[0]) and not transpose_x
    ):  # One product sums over the batch too.
        rows = math.prod(x._shape[:-1])
        x, g = reshape(x, shape=(rows, x._shape[-1])), reshape(g, shape=(rows, g._shape[-1]))
    if transpose_y:
        return matmul(g, x, transpose_x=True, transpose_y=transpose_x)
    return matmul(x, g, transpose_x=not transpose_x, transpose_y=False)


matmul: Primitive = Primitive(  # The bias is optional.
    "matmul",
    "x y bias -> out",
    infer=_infer,
    reference=_reference,
    vjp=[_x_vjp, _y_vjp, lambda g: g],
    holomorphic=True,
)
