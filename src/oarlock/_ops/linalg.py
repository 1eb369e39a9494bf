"""Products of vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

from .._core.dtypes import bool_
from .._core.errors import ShapeError
from .._core.shapes import broadcasts_to, describe
from .._core.tensor import Tensor, constant
from .._primitives.elementwise import as_operand, astype, keep
from .._primitives.matmul import matmul as matrix_product
from .._primitives.movement import reshape
from .._primitives.reduction import reduce_sum
from .arguments import aliases, in_place, method, tensor_argument
from .einsum import einsum
from .norms import dist, norm
from .operands import flattened, widen
from .results import deliver, synonym

__all__ = [
    "addmm", "addmm_", "baddbmm", "baddbmm_", "bmm", "dist", "dot", "einsum", "inner", "matmul",
    "mm", "mv", "norm", "outer",
]  # fmt: skip


def _refusal(name: str, expected: str, *operands: Tensor) -> ShapeError:
    found = describe(*(x._spec for x in operands))
    return ShapeError(f"{name}: expected {expected}, but got {found}.")


def _ranks(name: str, x: Any, y: Any) -> tuple[int, int]:
    return tensor_argument(name, x).ndim, tensor_argument(name, y).ndim


def _product(x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False) -> Tensor:
    ranks = _ranks("matmul", x, y)
    if min(ranks) > 1:
        return matrix_product(x, y, transpose_x=bool(transpose_x), transpose_y=bool(transpose_y))
    if 0 in ranks:
        raise _refusal("matmul", "operands with at least one axis", x, y)
    left, transpose_x = (
        (x, transpose_x) if x.ndim > 1 else (reshape(x, shape=(1, *x._shape)), False)
    )
    right, transpose_y = (
        (y, transpose_y) if y.ndim > 1 else (reshape(y, shape=(*y._shape, 1)), False)
    )
    if left._shape[-2 if transpose_x else -1] != right._shape[-1 if transpose_y else -2]:
        raise _refusal("matmul", "equal inner sizes", x, y)
    result = _product(left, right, transpose_x, transpose_y)
    *batch, rows, columns = result._shape
    return reshape(result, shape=(*batch, *[rows] * (x.ndim > 1), *[columns] * (y.ndim > 1)))


@method
@aliases(input="x", other="y")
def matmul(
    x: Tensor,
    y: Tensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The matrix product. Leading axes broadcast, and a vector acts as a row or a column."""
    return deliver(_product(x, y, transpose_x, transpose_y), out)


def _operator(x: Any, y: Any) -> Any:
    x, y = as_operand(x), as_operand(y)
    return _product(x, y) if isinstance(x, Tensor) and isinstance(y, Tensor) else NotImplemented


synonym("__matmul__", _operator)
synonym("__rmatmul__", lambda y, x: _operator(x, y))


@method
def mm(input: Tensor, mat2: Tensor, name: str | None = None) -> Tensor:
    """`input @ mat2`."""
    return _product(input, mat2)


@method
@aliases(input="x", mat2="y")
def bmm(x: Tensor, y: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The products of two equally long stacks of matrices."""
    if _ranks("bmm", x, y) != (3, 3) or x._shape[0] != y._shape[0]:
        raise _refusal("bmm", "the shapes [b, m, k] and [b, k, n]", x, y)
    return deliver(_product(x, y), out)


@method
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    if _ranks("mv", x, vec) != (2, 1):
        raise _refusal("mv", "a matrix and a vector", x, vec)
    return _product(x, vec)


@method
@aliases(input="x", tensor="y")
def dot(x: Tensor, y: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The scalar product of two vectors, or of each pair of rows of two matrices."""
    if _ranks("dot", x, y) not in ((1, 1), (2, 2)) or x._spec != y._spec:
        raise _refusal("dot", "vectors or matrices of one shape and dtype", x, y)
    total = reduce_sum(widen(x) * widen(y), axes=(x.ndim - 1,))
    return deliver(reshape(astype(total, x.dtype), shape=x._shape[:-1]), out)


@method
@aliases(input="x", vec2="y")
def outer(x: Tensor, y: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The matrix of each element of `x` times each element of `y`."""
    column = reshape(tensor_argument("outer", x), shape=(math.prod(x._shape), 1))
    return deliver(column * flattened(tensor_argument("outer", y)), out)


@method
def inner(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The scalar product of each row of `x` with each row of `y`."""
    if 0 in _ranks("inner", x, y):
        return x * y
    if x._shape[-1] != y._shape[-1]:
        raise _refusal("inner", "last axes of one size", x, y)
    rows = reshape(y, shape=(math.prod(y._shape[:-1]), y._shape[-1]))
    return reshape(_product(x, rows, transpose_y=True), shape=x._shape[:-1] + y._shape[:-1])


def _blend(name: str, input: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    shape = tensor_argument(name, input)._shape
    if not broadcasts_to(shape, product._shape):
        raise _refusal(name, f"an input that broadcasts to {list(product._shape)}", input)
    product = product if alpha == 1 else astype(product * alpha, product.dtype)
    if beta == 0:  # Even a NaN in the input has no effect.
        return product + keep(constant(False, bool_), input)
    return product + (input if beta == 1 else astype(input * beta, input.dtype))


@method
def addmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """`beta * input + alpha * (x @ y)`, for matrices `x` and `y`."""
    if _ranks("addmm", x, y) != (2, 2):
        raise _refusal("addmm", "two matrices to multiply", x, y)
    return _blend("addmm", input, _product(x, y), beta, alpha)


@method
def baddbmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """`beta * input + alpha * bmm(x, y)`."""
    return _blend("baddbmm", input, bmm(x, y), beta, alpha)


addmm_ = method(in_place(addmm))
baddbmm_ = method(in_place(baddbmm))
