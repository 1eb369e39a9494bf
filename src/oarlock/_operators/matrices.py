"""Linear algebra."""

from __future__ import annotations

from .. import linalg
from .._core.tensor import Tensor
from .._ops import public as ops
from ..nn import functional as F
from .table import define_all, give, implements, number, were_named

define_all(
    addmm=lambda z, x, y, *, beta, alpha: ops.addmm(z, x, y, beta, alpha),
    baddbmm=lambda z, x, y, *, beta, alpha: ops.baddbmm(z, x, y, beta, alpha),
    bilinear=lambda x, y, weight, bias: F.bilinear(x, y, weight, bias),
    cholesky=lambda x, *, upper: linalg.cholesky(x, upper),
    cholesky_solve=lambda x, y, *, upper: linalg.cholesky_solve(x, y, upper),
    cross=lambda x, y, *, axis: ops.cross(x, y, axis),
    det=lambda x: linalg.det(x),
    dist=lambda x, y, *, p: ops.dist(x, y, p),
    eig=lambda x: linalg.eig(x),
    eigh=lambda x, *, UPLO: linalg.eigh(x, UPLO),
    eigvals=lambda x: linalg.eigvals(x),
    eigvalsh=lambda x, *, uplo, is_test: linalg.eigvalsh(x, uplo),
    inverse=lambda x: linalg.inv(x),
    lstsq=lambda x, y, rcond, *, driver: tuple(linalg.lstsq(x, y, number(rcond), driver)),
    lu=lambda x, *, pivot: linalg.lu(x, pivot, get_infos=True),
    lu_solve=lambda b, lu, pivots, *, trans: linalg.lu_solve(b, lu, pivots, trans),
    lu_unpack=lambda x, y, *, unpack_ludata, unpack_pivots: tuple(linalg.lu_unpack(x, y)),
    matrix_power=lambda x, *, n: linalg.matrix_power(x, n),
    matrix_rank=lambda x, *, tol, use_default_tol, hermitian: linalg.matrix_rank(
        x, None if use_default_tol else tol, hermitian
    ),
    matrix_rank_atol_rtol=lambda x, atol, rtol, *, hermitian: linalg.matrix_rank(
        x, None, hermitian, atol, rtol
    ),
    matrix_rank_tol=lambda x, tol, *, use_default_tol, hermitian: linalg.matrix_rank(
        x, None if use_default_tol else tol, hermitian
    ),
    multi_dot=lambda parts: linalg.multi_dot(parts),
    qr=lambda x, *, mode: linalg.qr(x, "reduced" if mode == "r" else mode),
    renorm=lambda x, *, p, axis, max_norm: ops.renorm(x, p, axis, max_norm),
    slogdet=lambda x: linalg.slogdet(x),
    slogdet_v2=lambda x: tuple(linalg.slogdet(x).unbind()),
    solve=lambda x, y: linalg.solve(x, y),
    svd=lambda x, *, full_matrices: linalg.svd(x, full_matrices),
    svdvals=lambda x: linalg.svdvals(x),
    trace=lambda x, *, offset, axis1, axis2: ops.trace(x, offset, axis1, axis2),
    triangular_solve=lambda x, y, *, upper, transpose, unitriangular: linalg.triangular_solve(
        x, y, upper, transpose, unitriangular
    ),
)
were_named(det="determinant", slogdet="slogdeterminant")


@implements("spectral_norm")
def _spectral_norm(
    weight: Tensor, u: Tensor, v: Tensor, *, dim: int, power_iters: int, eps: float
) -> Tensor:
    """`weight` over its largest singular value, whose vectors `u` and `v` approximate."""
    matrix = weight.moveaxis(dim, 0).flatten(1)
    for _ in range(power_iters):
        v = u @ matrix.detach()
        v = v / (linalg.vector_norm(v) + eps)
        u = matrix.detach() @ v
        u = u / (linalg.vector_norm(u) + eps)
    return weight / (u @ matrix @ v)


@implements("norm")
def _normalized(x: Tensor, *, axis: int, epsilon: float, is_test: bool) -> tuple[Tensor, Tensor]:
    length = (x.square().sum(axis, keepdim=True) + epsilon).sqrt()
    return x / length, length


@implements("clip_by_norm")
def _clip_by_norm(x: Tensor, *, max_norm: float) -> Tensor:
    return x * (max_norm / linalg.vector_norm(x).clip(max_norm))


give(eigvalsh=2)
