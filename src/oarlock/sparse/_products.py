"""Products of matrices, or stacks of them, of which at least one is sparse."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import linalg
from .._core.errors import DTypeError, ShapeError
from .._core.tensor import Tensor
from .._ops import public as ops
from .._ops.arguments import named_in_errors, tensor_argument
from .._ops.operators import cast_for
from .._primitives.edges import edge_dots, edge_sum
from .._primitives.indexing import gather
from ..geometric._sampling import runs
from ._elementwise import add, multiply
from ._pattern import index
from ._shaping import transpose
from ._tensor import SparseTensor, coalesced, distinct, sparse_argument

__all__ = ["addmm", "masked_matmul", "matmul", "mv", "pca_lowrank"]


def _product_shape(name: str, x: Tensor, y: Tensor) -> tuple[int, ...]:
    left, right = (list(tensor_argument(name, z).shape) for z in (x, y))
    if len(left) < 2 or left[:-2] + left[-1:] != right[:-1]:
        raise ShapeError(f"{name}: expected [..., m, k] and [..., k, n], but got {left}, {right}.")
    if any(z.is_sparse() and z.dense_dim() for z in (x, y)):
        raise ShapeError(f"{name}: every axis of a sparse matrix must be sparse.")
    return (*left[:-1], right[-1])


def _rows(x: Tensor) -> Tensor:
    return x.flatten(0, -2)


def _operands(name: str, *operands: Tensor) -> Sequence[Tensor]:
    """As `auto_cast` gives them to a dense product."""
    x, y = operands = tuple(cast_for("matmul", *operands))
    if x.dtype is not y.dtype:
        raise DTypeError(f"{name}: expected one dtype, but got {x.dtype._label}, {y.dtype._label}.")
    return operands


def _sparse_product(x: SparseTensor, y: SparseTensor, shape: Sequence[int]) -> Tensor:
    """Each value of `x` meets those in one row of `y`."""
    left, right = x._pattern, y._pattern
    starts, ends = (np.searchsorted(right.rows, left.columns, side) for side in ("left", "right"))
    first, second = np.repeat(np.arange(len(starts)), ends - starts), runs(starts, ends - starts)
    indices = np.vstack([left.indices[:-1, first], right.indices[-1, second]])
    values = gather(x._values, index(first)) * gather(y._values, index(second))
    return coalesced(SparseTensor(replace(left, indices=indices, sizes=tuple(shape)), values))


@named_in_errors
def matmul(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`x @ y` for a sparse `x`. The result is sparse if `y` is."""
    x = sparse_argument("matmul", x)
    shape, pattern = _product_shape("matmul", x, y), x._pattern
    if isinstance(y, SparseTensor):
        return _sparse_product(x, coalesced(y), shape)
    edges = index(pattern.columns), index(pattern.rows)
    operands = _operands("matmul", _rows(y), x._values)
    return edge_sum(*operands, *edges, count=math.prod(shape[:-1])).reshape(shape)


@named_in_errors
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """The product of a sparse matrix and a dense vector."""
    return matmul(x, tensor_argument("mv", vec).unsqueeze(-1)).squeeze(-1)


@named_in_errors
def addmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """`beta * input + alpha * x @ y`, where `input` and `y` are both dense or both sparse."""
    product = matmul(x, y)
    if product.is_sparse():
        return add(multiply(input, beta), multiply(product, alpha))
    return beta * input + alpha * product


@named_in_errors
def masked_matmul(x: Tensor, y: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The product of two dense tensors, computed only at the positions of the sparse `mask`."""
    mask = distinct(sparse_argument("masked_matmul", mask))
    shape, pattern = _product_shape("masked_matmul", x, y), mask._pattern
    if pattern.sizes != shape or mask.dense_dim():
        raise ShapeError(f"masked_matmul: the mask must be {list(shape)}, but is {[*mask.shape]}.")
    operands = _operands("masked_matmul", _rows(x), _rows(y.mT))
    return mask._with(edge_dots(*operands, index(pattern.rows), index(pattern.columns)))


def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """As `paddle.linalg.pca_lowrank`. The centred matrix, which is dense, is never made."""
    x = sparse_argument("pca_lowrank", x)
    flipped = transpose(x, [*range(x.ndim - 2), -1, -2])
    *batch, height, width = x.shape
    q = min(6, height, width) if q is None else q
    if not 0 <= q <= min(height, width) or niter < 0:
        raise ValueError(
            f"pca_lowrank: expected 0 <= q <= {min(height, width)} and niter >= 0, but got {q} and "
            f"{niter}."
        )

    def centred(columns: Tensor) -> Tensor:
        return columns - columns.mean(-2, keepdim=True) if center else columns

    sketch = ops.randn([*batch, width, q], x.dtype, device=x.place)
    for _ in range(niter + 1):
        basis = linalg.qr(centred(matmul(x, sketch)))[0]
        projected = matmul(flipped, centred(basis))
        sketch = linalg.qr(projected)[0]
    u, s, vh = linalg.svd(projected.mT)
    return basis @ u, s, vh.mT


SparseTensor.__matmul__ = matmul  # type: ignore[assignment,method-assign]
