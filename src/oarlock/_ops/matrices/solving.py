"""Linear systems, inverses and determinants."""

from __future__ import annotations

from ..._core.tensor import Tensor
from ..._primitives.elementwise import astype
from ..._primitives.linalg.notation import (
    adjoint,
    as_column,
    product,
)
from ..._primitives.linalg.systems import (
    determinant,
    eliminate,
    inverted,
    log_determinant,
    substitute,
)
from ..._primitives.movement import narrow
from ..arguments import aliases, method, named_in_errors, tensor_argument
from ..joining import stack
from ..operands import matrices
from ..results import deliver


@method
@aliases(input="x", A="x")
def inverse(x: Tensor, name: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of each matrix. A singular one is an error."""
    return deliver(inverted(matrices("inverse", x, square=True), "inverse"), out)


@method
@aliases(A="x", B="y")
def solve(
    x: Tensor, y: Tensor, left: bool = True, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The solution of `x @ out = y`, or of `out @ x = y`. `y` may be a vector for each matrix."""
    matrices("solve", x, square=True)
    if tensor_argument("solve", y).ndim == 1 or (
        y.ndim == x.ndim - 1 and y._shape == x._shape[:-1]
    ):
        column = eliminate(x if left else x.mT, as_column(y), caller="solve")
        return deliver(narrow(column, column.ndim - 1, 0).clone(), out)
    if left:
        return deliver(eliminate(x, y, caller="solve"), out)
    return deliver(eliminate(x.mT, matrices("solve", y).mT, caller="solve").mT.clone(), out)


def triangular_solve(
    x: Tensor,
    y: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    name: str | None = None,
) -> Tensor:
    """The solution of `x @ out = y`, or of `x.mT @ out = y`, reading one triangle of `x`."""
    x, y = matrices("triangular_solve", x, square=True), matrices("triangular_solve", y)
    upper = bool(upper) != bool(transpose)
    return substitute(x.mT if transpose else x, y, upper=upper, unit=bool(unitriangular))


@method
@named_in_errors
def cholesky_solve(x: Tensor, y: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The solution of `a @ out = x`, where `y` is the Cholesky factor of `a`."""
    x, y = matrices("cholesky_solve", x), matrices("cholesky_solve", y, square=True)
    lower = adjoint(y) if upper else y
    halfway = substitute(lower, x, upper=False, unit=False)
    return substitute(adjoint(lower), halfway, upper=True, unit=False)


@method
def cholesky_inverse(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The inverse of the matrix of which `x` is the Cholesky factor."""
    matrices("cholesky_inverse", x, square=True)
    return inverted(product(adjoint(x), x) if upper else product(x, adjoint(x)), "cholesky_inverse")


@aliases(input="x", A="x")
def det(x: Tensor, name: str | None = None) -> Tensor:
    """The determinant of each matrix."""
    return determinant(matrices("det", x, square=True))


@method
def slogdet(x: Tensor, name: str | None = None) -> Tensor:
    """The signs of the determinants, stacked on the logarithms of their magnitudes."""
    sign, size = log_determinant(matrices("slogdet", x, square=True))
    return stack([sign, astype(size, x.dtype)])
