"""Linear algebra on stacks of matrices."""

from ._ops import operators as _operators
from ._ops.linalg import matmul
from ._ops.matrices.factors import cholesky, householder_product, lu, lu_solve, lu_unpack, ormqr, qr
from ._ops.matrices.powers import matrix_exp, matrix_power, multi_dot
from ._ops.matrices.ranks import lstsq, matrix_rank, pca_lowrank, pinv, svd_lowrank
from ._ops.matrices.solving import (
    cholesky_inverse,
    cholesky_solve,
    det,
    slogdet,
    solve,
    triangular_solve,
)
from ._ops.matrices.solving import inverse as inv
from ._ops.matrices.spectra import eig, eigh, eigvals, eigvalsh, svd, svdvals
from ._ops.norms import cond, matrix_norm, norm, vector_norm
from ._ops.permuting import diagonal, matrix_transpose
from ._ops.products import cross, vecdot
from ._ops.statistics import corrcoef, cov

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "cond", "corrcoef", "cov", "cross", "det",
    "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "householder_product", "inv", "lstsq", "lu",
    "lu_solve", "lu_unpack", "matmul", "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "multi_dot", "norm", "ormqr", "pca_lowrank", "pinv", "qr", "slogdet",
    "solve", "svd", "svd_lowrank", "svdvals", "triangular_solve", "vecdot", "vector_norm",
]  # fmt: skip

_operators.make_operators(__name__)
