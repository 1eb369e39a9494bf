"""Ranks, least squares and approximations of low rank."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core import dtypes
from ..._core.dims import larger
from ..._core.dtypes import float64, int32, int64
from ..._core.errors import ShapeError
from ..._core.shapes import describe
from ..._core.tensor import Tensor
from ..._core.views import detach
from ..._primitives.elementwise import astype, like, maximum
from ..._primitives.linalg.functions import pseudoinverse
from ..._primitives.linalg.notation import adjoint, as_column, conjugate, product, real_part
from ..._primitives.movement import copy, filled
from ..arguments import as_int, method
from ..operands import as_number, matrices
from ..reductions import amax, mean, sum
from ..results import LOOSE
from ..sampling import randn
from .factors import qr
from .spectra import eigvalsh, svd, svdvals


@method
def pinv(
    x: Tensor, rcond: float = 1e-15, hermitian: bool = False, name: str | None = None
) -> Tensor:
    """The pseudoinverse, in which singular values up to `rcond` times the largest count as zero."""
    matrices("pinv", x, square=hermitian)
    return pseudoinverse(x, rcond=as_number("pinv", rcond), hermitian=bool(hermitian))


def _count_above(values: Tensor, absolute: Any, relative: Any) -> Tensor:
    """How many of each row's values exceed both tolerances."""
    if not values._shape[-1]:
        return filled(values._shape[:-1], 0, int64)
    absolute, relative = (
        astype(each, values.dtype) if isinstance(each, Tensor) else like(values, each)
        for each in (absolute, relative)
    )
    return sum(values > as_column(maximum(absolute, relative * amax(values, -1))), -1)


def matrix_rank(
    x: Tensor,
    tol: Any = None,
    hermitian: bool = False,
    atol: Any = None,
    rtol: Any = None,
    name: str | None = None,
) -> Tensor:
    """How many singular values exceed `atol` (or `tol`), and `rtol` times the largest.

    With no tolerance, `rtol` is the dtype's precision times the larger size.
    """
    if tol is not None and (atol is not None or rtol is not None):
        raise ValueError("matrix_rank: give tol, or atol and rtol, not both.")
    x = detach(matrices("matrix_rank", x, square=hermitian))
    values = abs(eigvalsh(x)) if hermitian else svdvals(x)
    atol = atol if tol is None else tol
    if rtol is None:
        rtol = float(np.finfo(dtypes.widened(values.dtype)._numpy).eps) * larger(*x._shape[-2:])
        if tol is not None:
            rtol = 0
        elif atol is not None:
            rtol = (astype(atol <= 0, float64) if isinstance(atol, Tensor) else atol <= 0) * rtol
    return _count_above(values, 0 if atol is None else atol, rtol)


@method
def lstsq(
    x: Tensor,
    y: Tensor,
    rcond: float | None = None,
    driver: str | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest `out` that minimises `|x @ out - y|`, its residuals, a rank and singular values.

    The last three are empty where the LAPACK routine `driver` would not compute them.
    """
    driver = driver or "gelsy"
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise ValueError(f"lstsq: driver must be gels, gelsy, gelsd or gelss, but got {driver!r}.")
    height, width = matrices("lstsq", x)._shape[-2:]
    if matrices("lstsq", y)._shape[-2] != height or y.dtype is not x.dtype:
        found = describe(x._spec, y._spec)
        raise ShapeError(f"lstsq: expected one dtype and equally many rows, but got {found}.")
    real = dtypes.real_part(x.dtype)
    if rcond is None:
        rcond = (1e-15 if real is float64 else 1e-7) * max(height, width)
    solution = product(pinv(x, 0 if driver == "gels" else rcond), y)
    residuals, rank, values = filled((0,), 0, real), filled((0,), 0, int64), svdvals(x)
    if height > width and driver != "gelsy":
        errors = product(x, solution) - y
        residuals = sum(real_part(errors * conjugate(errors)), -2)
    if driver != "gels":
        rank = astype(_count_above(detach(values), 0, rcond), int32)
    if driver in ("gels", "gelsy"):
        values = filled((0,), 0, real)
    return solution, residuals, rank, values


def _sketched(name: str, x: Tensor, q: int | None, niter: int) -> tuple[Tensor, Tensor, Tensor]:
    """Subspace iteration (Halko, Martinsson and Tropp, "Finding structure with randomness")."""
    limit = min(x._shape[-2:])
    count, niter = min(6, limit) if q is None else as_int(name, q), as_int(name, niter)
    if not 0 <= count <= limit or niter < 0:
        raise ValueError(
            f"{name}: expected 0 <= q <= {limit} and niter >= 0, but got {count} and {niter}."
        )
    basis = qr(product(x, randn((x._shape[-1], count), x.dtype, device=LOOSE)))[0]
    for _ in range(niter):
        basis = qr(product(x, qr(product(adjoint(x), basis))[0]))[0]
    u, s, vh = svd(product(adjoint(basis), x))
    return product(basis, u), s, copy(adjoint(vh))


@method
def svd_lowrank(
    x: Tensor,
    q: int | None = None,
    niter: int = 2,
    M: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`u`, `s` and `v` for about the `q` largest singular values of `x - M`, by a random sketch."""
    matrices("svd_lowrank", x)
    return _sketched("svd_lowrank", x if M is None else x - M, q, niter)


@method
def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank`, after subtracting the mean of each column if `center`."""
    matrices("pca_lowrank", x)
    return _sketched("pca_lowrank", x - mean(x, -2, True) if center else x, q, niter)
