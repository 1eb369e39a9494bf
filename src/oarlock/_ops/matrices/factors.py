"""The Cholesky, LU and QR factorisations, and what is done with their packed forms."""

from __future__ import annotations

from typing import Any

from ..._core.errors import ShapeError
from ..._core.shapes import describe
from ..._core.tensor import Tensor
from ..._primitives.linalg import factorizations
from ..._primitives.linalg.factorizations import permutation_matrix, unit_lower
from ..._primitives.linalg.notation import (
    adjoint,
    as_row,
    columns,
    conjugate,
    identity,
    product,
    rows,
)
from ..._primitives.linalg.systems import substitute
from ..._primitives.movement import broadcast, copy, filled
from ..arguments import method, named_in_errors, tensor_argument
from ..creation import triu
from ..operands import matrices


@method
def cholesky(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The lower triangle `l` with `l @ l.mT = x`, or its transpose. One triangle of `x` is read."""
    matrices("cholesky", x, square=True)
    return copy(factorizations.cholesky(x.mT).mT) if upper else factorizations.cholesky(x)


def _permutation(packed: Tensor, pivots: Tensor) -> Tensor:
    if tensor_argument("lu", pivots)._shape != (*packed._shape[:-2], min(packed._shape[-2:])):
        found = describe(packed._spec, pivots._spec)
        raise ShapeError(f"lu: expected one pivot for each diagonal element, but got {found}.")
    return permutation_matrix(packed, pivots)


@method
def lu(
    x: Tensor, pivot: bool = True, get_infos: bool = False, name: str | None = None
) -> tuple[Tensor, ...]:
    """Both triangles in one matrix, and the row, counted from 1, that each row was swapped with.

    With `get_infos`, also the position, from 1, of the first zero on the diagonal, or else 0.
    """
    if not pivot:
        raise NotImplementedError("lu: pivot=False is not supported on a CPU.")
    return tuple(factorizations.lu(matrices("lu", x))[: 3 if get_infos else 2])


@method
@named_in_errors
def lu_unpack(
    x: Tensor,
    y: Tensor,
    unpack_ludata: bool = True,
    unpack_pivots: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`p`, `l` and `u` from the results of `lu`. What is not asked for is empty."""
    count = min(matrices("lu_unpack", x)._shape[-2:])
    return (
        _permutation(x, y) if unpack_pivots else filled((0,), 0, x.dtype),
        unit_lower(columns(x, 0, count)) if unpack_ludata else filled((0,), 0, x.dtype),
        triu(rows(x, 0, count)) if unpack_ludata else filled((0,), 0, x.dtype),
    )


@named_in_errors
def lu_solve(
    b: Tensor, lu: Tensor, pivots: Tensor, trans: str = "N", name: str | None = None
) -> Tensor:
    """The solution of `a @ out = b` from `lu(a)`. "T" transposes `a`, and "C" conjugates too."""
    if trans not in ("N", "T", "C"):
        raise ValueError(f"lu_solve: trans must be 'N', 'T' or 'C', but got {trans!r}.")
    b, lu = matrices("lu_solve", b), matrices("lu_solve", lu, square=True)
    permutation = _permutation(lu, pivots)
    if trans == "N":
        halfway = substitute(lu, product(permutation.mT, b), upper=False, unit=True)
        return substitute(lu, halfway, upper=True, unit=False)
    turned = lu.mT if trans == "T" else adjoint(lu)
    halfway = substitute(turned, b, upper=False, unit=False)
    return product(permutation, substitute(turned, halfway, upper=True, unit=True))


@method
def qr(x: Tensor, mode: str = "reduced", name: str | None = None) -> Any:
    """Orthonormal `q` and triangular `r`. "complete" makes `q` square, and "r" leaves it out."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete' or 'r', but got {mode!r}.")
    q, r = factorizations.qr(matrices("qr", x), mode="reduced" if mode == "r" else mode)
    return r if mode == "r" else (q, r)


def _reflected(name: str, x: Tensor, tau: Tensor, y: Tensor, *, inverse: bool) -> Tensor:
    """`q @ y`, or `adjoint(q) @ y`, where `q` is the product of the reflections in `x`."""
    batch, count = x._shape[:-2], tensor_argument(name, tau)._shape[-1:]
    fits = count and tau._shape[:-1] == batch and count[0] <= min(x._shape[-2:])
    if not fits or tau.dtype is not x.dtype or y._shape[-2] != x._shape[-2]:
        raise ShapeError(
            f"{name}: the reflections {describe(x._spec)} and their factors "
            f"{describe(tau._spec)} do not act on {y._shape[-2]} rows."
        )
    vectors, factors = unit_lower(x), as_row(conjugate(tau) if inverse else tau)
    y = copy(broadcast(y, shape=batch + y._shape[-2:]) if y.ndim == 2 else y)
    for i in range(count[0])[:: 1 if inverse else -1]:
        vector = columns(vectors, i, i + 1)
        y = y - vector * columns(factors, i, i + 1) * product(adjoint(vector), y)
    return y


@method
def householder_product(x: Tensor, tau: Tensor, name: str | None = None) -> Tensor:
    """The first columns of the product of the reflections that lie below the diagonal of `x`."""
    if matrices("householder_product", x)._shape[-2] < x._shape[-1]:
        raise ShapeError(f"householder_product: shape {list(x._shape)} has too few rows.")
    return _reflected("householder_product", x, tau, identity(x), inverse=False)


@method
def ormqr(
    x: Tensor,
    tau: Tensor,
    y: Tensor,
    left: bool = True,
    transpose: bool = False,
    name: str | None = None,
) -> Tensor:
    """`q @ y` or `y @ q`, where `q` is the product of the reflections in `x`, or its adjoint."""
    x, y = matrices("ormqr", x), matrices("ormqr", y)
    if left:
        return _reflected("ormqr", x, tau, y, inverse=transpose)
    return copy(adjoint(_reflected("ormqr", x, tau, adjoint(y), inverse=not transpose)))
