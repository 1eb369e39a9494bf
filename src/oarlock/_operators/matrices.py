"""Linear algebra."""

from __future__ import annotations

from .. import linalg
from .table import define_all, were_named

define_all(
    cholesky=lambda x, *, upper: linalg.cholesky(x, upper),
    cholesky_solve=lambda x, y, *, upper: linalg.cholesky_solve(x, y, upper),
    det=lambda x: linalg.det(x),
    eig=lambda x: linalg.eig(x),
    eigh=lambda x, *, UPLO: linalg.eigh(x, UPLO),
    inverse=lambda x: linalg.inv(x),
    lu=lambda x, *, pivot: linalg.lu(x, pivot, get_infos=True),
    qr=lambda x, *, mode: linalg.qr(x, "reduced" if mode == "r" else mode),
    slogdet=lambda x: linalg.slogdet(x),
    solve=lambda x, y: linalg.solve(x, y),
    svd=lambda x, *, full_matrices: linalg.svd(x, full_matrices),
    svdvals=lambda x: linalg.svdvals(x),
    triangular_solve=lambda x, y, *, upper, transpose, unitriangular: linalg.triangular_solve(
        x, y, upper, transpose, unitriangular
    ),
)
were_named(det="determinant")
