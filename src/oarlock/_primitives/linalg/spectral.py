"""Singular values and eigenvalues, with their vectors.

The gradients hold for functions that do not depend on the sign or phase of a vector.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core import dtypes
from ..._core.dims import smaller
from ..._core.primitive import Primitive, Rule
from ..._core.shapes import Spec
from ..._core.tensor import Tensor
from ..composite import zeros_like
from ..elementwise import astype, equal, keep, like, where
from ..movement import diagonal
from .notation import (
    adjoint,
    as_column,
    as_row,
    columns,
    complex_dtype,
    conjugate,
    identity,
    on_diagonal,
    product,
    real_diagonal,
    rows,
    thinned,
)
from .stacks import each_matrix, sizes
from .systems import eliminate

_Grads = Sequence["Tensor | None"]


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])` off the diagonal. Equal values are harmless if unused."""
    gaps = as_row(values) - as_column(values)
    unused = identity(x, dtypes.bool_) | equal(gaps, like(gaps, 0)) & equal(x, like(x, 0))
    return keep(~unused, x / where(unused, like(gaps, 1), gaps))


def _over_values(x: Tensor, values: Tensor) -> Tensor:
    """`x / values`, where a value of zero is harmless if unused."""
    return x / where(equal(values, like(values, 0)) & equal(x, like(x, 0)), like(x, 1), values)


def _skew(x: Tensor) -> Tensor:
    return x - adjoint(x)


def _infer_svd(x: Spec, *, full_matrices: bool) -> list[Spec]:
    batch, height, width = sizes(x)
    count = smaller(height, width)
    return [
        Spec((*batch, height, height if full_matrices else count), x.dtype),
        Spec((*batch, count), dtypes.real_part(x.dtype)),
        Spec((*batch, width if full_matrices else count, width), x.dtype),
    ]


def _svd_vjp(g: _Grads, u: Tensor, s: Tensor, vh: Tensor) -> list[Tensor]:
    count = s._shape[-1]
    for_u, for_s, for_vh = (zeros_like(x) if d is None else d for d, x in zip(g, (u, s, vh)))
    s, for_s = astype(s, u.dtype), astype(for_s, u.dtype)
    if g[0] is None and g[2] is None:
        return [product(columns(u, 0, count) * as_row(for_s), rows(vh, 0, count))]
    (u, for_u), (v, for_v) = thinned(u, for_u, count), thinned(adjoint(vh), adjoint(for_vh), count)
    left, right = product(adjoint(u), for_u), product(adjoint(v), for_v)
    turns = _skew(left) * as_row(s) + as_column(s) * _skew(right)
    if u.dtype._kind == "complex":
        for_s = for_s + _over_values(diagonal(_skew(left)), 2 * s)
    result = product(u, _over_gaps(turns, s * s) + on_diagonal(for_s))
    if u._shape[-2] > count:
        result = result + _over_values(for_u - product(u, left), as_row(s))
    result = product(result, adjoint(v))
    if v._shape[-2] > count:
        result = result + product(u, adjoint(_over_values(for_v - product(v, right), as_row(s))))
    return [result]


def _infer_eigh(x: Spec, *, UPLO: str) -> list[Spec]:
    sizes(x, square=True)
    return [Spec(x.shape[:-1], dtypes.real_part(x.dtype)), x]


def _eigh_vjp(g: _Grads, w: Tensor, v: Tensor) -> list[Tensor]:
    middle = on_diagonal(astype(zeros_like(w) if g[0] is None else g[0], v.dtype))
    if g[1] is not None:
        middle = middle + _over_gaps(_skew(product(adjoint(v), g[1])) / 2, astype(w, v.dtype))
    return [product(v, middle, adjoint(v))]


def _infer_eig(x: Spec) -> list[Spec]:
    sizes(x, square=True)
    return [Spec(shape, complex_dtype(x.dtype)) for shape in (x.shape[:-1], x.shape)]


def _eig_vjp(g: _Grads, w: Tensor, v: Tensor, dtypes: Sequence[dtypes.DType]) -> list[Tensor]:
    middle = on_diagonal(zeros_like(w) if g[0] is None else g[0])
    if g[1] is not None:
        turns = product(adjoint(v), g[1])
        stretches = product(adjoint(v), v) * as_row(real_diagonal(turns))  # Each keeps length 1.
        middle = middle + _over_gaps(turns - stretches, conjugate(w))
    return [astype(eliminate(adjoint(v), product(middle, adjoint(v)), caller=None), dtypes[0])]


# LAPACK runs in the operand's own precision. NumPy would widen it, and so choose other signs.
def _lapack(name: str, x: np.ndarray, **options: Any) -> Sequence[np.ndarray]:
    from scipy.linalg import get_lapack_funcs

    *results, info = get_lapack_funcs(name, dtype=x.dtype)(x, **options)
    if info:
        raise ValueError(f"LAPACK's {name} did not converge on a matrix.")
    return results


def _one_svd(x: np.ndarray, *, full_matrices: bool) -> Sequence[np.ndarray]:
    return _lapack("gesdd", x, full_matrices=full_matrices)


def _one_eigh(x: np.ndarray, *, UPLO: str) -> Sequence[np.ndarray]:
    return _lapack("heevd" if x.dtype.kind == "c" else "syevd", x, lower=UPLO == "L")


def _one_eig(x: np.ndarray) -> Sequence[np.ndarray]:
    import scipy.linalg

    return scipy.linalg.eig(x, check_finite=False)


def _decomposition(name: str, results: str, infer: Rule, one: Rule, vjp: Rule) -> Primitive:
    def reference(x: np.ndarray, **settings: Any) -> Sequence[np.ndarray]:
        if not x.size:
            return getattr(np.linalg, name)(x, **settings)
        if name != "eigh" and not np.isfinite(x).all():  # The routine might never return.
            raise ValueError(f"{name}: a matrix holds NaN or infinity.")
        specs = infer(Spec(x.shape, dtypes.BY_NUMPY[x.dtype]), **settings)
        arrays = [np.empty(spec.shape, spec.dtype._numpy) for spec in specs]
        each_matrix(functools.partial(one, **settings), arrays, x)
        return arrays

    return Primitive(
        name, f"x -> {results}", infer=infer, reference=reference, vjp=vjp, fallible=True
    )


svd = _decomposition("svd", "u s vh", _infer_svd, _one_svd, _svd_vjp)
eigh = _decomposition("eigh", "w v", _infer_eigh, _one_eigh, _eigh_vjp)
eig = _decomposition("eig", "w v", _infer_eig, _one_eig, _eig_vjp)

# Without their vectors the values cost a fraction, so only a backward pass computes those.
svdvals = Primitive(
    "svdvals",
    infer=lambda x: _infer_svd(x, full_matrices=False)[1],
    reference=lambda x: np.linalg.svd(x, compute_uv=False),
    vjp=lambda g, x: _svd_vjp([None, g, None], *svd(x, full_matrices=False)),
    fallible=True,
)
eigvalsh = Primitive(
    "eigvalsh",
    infer=lambda x, UPLO: _infer_eigh(x, UPLO=UPLO)[0],
    reference=np.linalg.eigvalsh,
    vjp=lambda g, x, UPLO: _eigh_vjp([g, None], *eigh(x, UPLO=UPLO)),
    fallible=True,
)
