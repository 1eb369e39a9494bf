"""The Cholesky, LU and QR factorisations, and what is done with their packed forms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.composite import zeros_like
from ..._core.dtypes import BY_NUMPY, bool_, int32, int64
from ..._core.errors import ShapeError
from ..._core.primitive import Primitive
from ..._core.primitives.elementwise import astype, equal, like, where
from ..._core.primitives.indexing import check_range
from ..._core.primitives.movement import broadcast, concat, copy, filled, iota
from ..._core.shapes import Spec, common_dtype, describe
from ..._core.tensor import Tensor
from ..arguments import method, named_in_errors, tensor_argument
from ..creation import tril, triu
from .algebra import (
    LARGE,
    adjoint,
    are_few,
    as_column,
    as_row,
    columns,
    conjugate,
    each_matrix,
    identity,
    matrices,
    mirrored,
    product,
    rows,
    same_square,
    sizes,
    thinned,
)
from .solving import substitute, substitute_right


def _cholesky(x: np.ndarray) -> np.ndarray:
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        raise ValueError("cholesky: a matrix is not positive definite.") from None


def _cholesky_vjp(g: Tensor, out: Tensor) -> Tensor:
    middle = mirrored(product(adjoint(out), g)) / 2
    return substitute(
        adjoint(out), substitute_right(middle, adjoint(out), upper=True), upper=True, unit=False
    )


_lower_root = Primitive(
    "cholesky", infer=same_square, reference=_cholesky, vjp=[_cholesky_vjp], fallible=True
)


@method
def cholesky(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The lower triangle `l` with `l @ l.mT = x`, or its transpose. One triangle of `x` is read."""
    matrices("cholesky", x, square=True)
    return copy(_lower_root(x.mT).mT) if upper else _lower_root(x)


def _infer_lu(x: Spec) -> list[Spec]:
    batch, height, width = sizes(x)
    return [x, Spec((*batch, min(height, width)), int32), Spec(batch, int32)]


def _lu(x: np.ndarray) -> list[np.ndarray]:
    from scipy.linalg import get_lapack_funcs

    packed, swaps = np.empty(x.shape, x.dtype), np.empty((*x.shape[:-2], min(x.shape[-2:])), int)
    infos = np.zeros(x.shape[:-2], int)
    each_matrix(get_lapack_funcs("getrf", (x,)), [packed, swaps, infos], x)
    return [packed, swaps + 1, infos]


def _row_order(pivots: np.ndarray, *, size: int) -> np.ndarray:
    check_range("lu", pivots, 1, size + 1, "pivot")
    order = np.tile(np.arange(size), (*pivots.shape[:-1], 1))
    for row in range(pivots.shape[-1]):
        other, displaced = pivots[..., row, None] - 1, order[..., row, None].copy()
        order[..., row, None] = np.take_along_axis(order, other, -1)
        np.put_along_axis(order, other, displaced, -1)
    return order


def _infer_row_order(pivots: Spec, *, size: int) -> Spec:
    common_dtype(("int",), pivots)
    return Spec((*pivots.shape[:-1], size), int64)


_order_of_rows = Primitive("lu_order", infer=_infer_row_order, reference=_row_order, fallible=True)


def _permutation(packed: Tensor, pivots: Tensor) -> Tensor:
    if tensor_argument("lu", pivots)._shape != (*packed._shape[:-2], min(packed._shape[-2:])):
        found = describe(packed._spec, pivots._spec)
        raise ShapeError(f"lu: expected one pivot for each diagonal element, but got {found}.")
    size = packed._shape[-2]
    order = _order_of_rows(pivots, size=size)
    return astype(equal(as_column(iota(size=size)), as_row(order)), packed.dtype)


def _unit_lower(packed: Tensor) -> Tensor:
    return where(identity(packed, bool_), like(packed, 1), tril(packed))


def _lu_vjp(g: Sequence[Any], packed: Tensor, pivots: Tensor) -> list[Tensor]:
    (height, width), count = packed._shape[-2:], min(packed._shape[-2:])
    square = rows(columns(packed, 0, count), 0, count)
    for_lower = for_upper = rows(columns(g[0], 0, count), 0, count)

    def undo_lower(b: Tensor) -> Tensor:
        return substitute(adjoint(square), b, upper=True, unit=True)

    if width > count:
        rest = undo_lower(columns(g[0], count, None))
        for_lower = for_lower - product(rest, adjoint(columns(packed, count, None)))
    else:
        rest = substitute_right(rows(g[0], count, None), square, upper=True)
        for_upper = for_upper - product(adjoint(rows(packed, count, None)), rest)
    middle = tril(product(adjoint(_unit_lower(square)), tril(for_lower, -1)), -1)
    middle = middle + triu(product(triu(for_upper), adjoint(triu(square))))
    first = undo_lower(substitute_right(middle, square, upper=True))
    whole = concat(first, rest, axis=packed.ndim - (1 if width > height else 2))
    return [product(_permutation(packed, pivots), whole)]


_packed_lu = Primitive(
    "lu", "x -> packed pivots infos", infer=_infer_lu, reference=_lu, vjp=_lu_vjp, differentiable=1
)


@method
def lu(
    x: Tensor, pivot: bool = True, get_infos: bool = False, name: str | None = None
) -> tuple[Tensor, ...]:
    """Both triangles in one matrix, and the row, counted from 1, that each row was swapped with.

    With `get_infos`, also the position, from 1, of the first zero on the diagonal, or else 0.
    """
    if not pivot:
        raise NotImplementedError("lu: pivot=False is not supported on a CPU.")
    return tuple(_packed_lu(matrices("lu", x))[: 3 if get_infos else 2])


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
        _unit_lower(columns(x, 0, count)) if unpack_ludata else filled((0,), 0, x.dtype),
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


def _infer_qr(x: Spec, *, mode: str) -> list[Spec]:
    batch, height, width = sizes(x)
    inner = height if mode == "complete" else min(height, width)
    return [Spec((*batch, height, inner), x.dtype), Spec((*batch, inner, width), x.dtype)]


def _qr(x: np.ndarray, *, mode: Any) -> Sequence[np.ndarray]:
    if min(x.shape[-2:]) < LARGE or not are_few(x):
        return np.linalg.qr(x, mode)
    import scipy.linalg

    results = [
        np.empty(s.shape, x.dtype) for s in _infer_qr(Spec(x.shape, BY_NUMPY[x.dtype]), mode=mode)
    ]
    options = {"mode": "full" if mode == "complete" else "economic", "check_finite": False}
    each_matrix(lambda a: scipy.linalg.qr(a, **options), results, x)
    return results


def _qr_vjp(g: Sequence[Tensor | None], q: Tensor, r: Tensor) -> list[Tensor]:
    count = min(r._shape[-2:])
    for_q, for_r = (zeros_like(x) if each is None else each for each, x in zip(g, (q, r)))
    (q, for_q), r, for_r = thinned(q, for_q, count), rows(r, 0, count), triu(rows(for_r, 0, count))
    square, for_rest = columns(r, 0, count), columns(for_r, count, None)
    if for_rest._shape[-1]:  # The other columns of `r` are `adjoint(q)` times those of `x`.
        for_q = for_q + product(q, product(columns(r, count, None), adjoint(for_rest)))
    middle = product(square, adjoint(columns(for_r, 0, count))) - product(adjoint(for_q), q)
    first = substitute_right(for_q + product(q, mirrored(middle)), square, upper=True)
    return [concat(first, product(q, for_rest), axis=q.ndim - 1)]


_orthogonalise = Primitive("qr", "x -> q r", infer=_infer_qr, reference=_qr, vjp=_qr_vjp)


@method
def qr(x: Tensor, mode: str = "reduced", name: str | None = None) -> Any:
    """Orthonormal `q` and triangular `r`. "complete" makes `q` square, and "r" leaves it out."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete' or 'r', but got {mode!r}.")
    q, r = _orthogonalise(matrices("qr", x), mode="reduced" if mode == "r" else mode)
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
    vectors, factors = _unit_lower(x), as_row(conjugate(tau) if inverse else tau)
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
