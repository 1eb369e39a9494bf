"""Linear systems, inverses and determinants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core import dtypes
from ..._core.dtypes import INEXACT
from ..._core.primitive import Primitive
from ..._core.shapes import Spec, broadcast_shapes, common_dtype, require
from ..._core.tensor import Tensor
from ..elementwise import astype, imag
from .notation import (
    adjoint,
    as_factor,
    conjugate,
    identity,
    product,
    total,
    transposed,
    tril,
    triu,
)
from .stacks import LARGE, are_few, each_matrix, same_square, sizes


def _infer_system(a: Spec, b: Spec, **settings: Any) -> Spec:
    (batch, order, _), (others, height, width) = sizes(a, square=True), sizes(b)
    require(order == height, "both sides must have the same number of rows")
    return Spec((*broadcast_shapes(batch, others), order, width), common_dtype(INEXACT, a, b))


def _substitute(a: np.ndarray, b: np.ndarray, *, upper: bool, unit: bool) -> np.ndarray:
    batch, order = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-1]
    x = np.empty(batch + b.shape[-2:], b.dtype)
    if are_few(a, b):
        from scipy.linalg import get_blas_funcs

        trsm = get_blas_funcs("trsm", (a, b))
        each_matrix(lambda a, b: [trsm(1, a, b, lower=not upper, diag=unit)], [x], a, b)
        return x
    for i in range(order)[:: -1 if upper else 1]:  # Fewer steps than one for each matrix.
        row, known = slice(i, i + 1), slice(i + 1, None) if upper else slice(i)
        rest = b[..., row, :] - a[..., row, known] @ x[..., known, :]
        x[..., row, :] = rest if unit else rest / a[..., row, row]
    return x


def _substitute_vjp(
    g: Tensor, a: Tensor, x: Tensor, needs: Sequence[bool], upper: bool, unit: bool
) -> list[Tensor | None]:
    for_b = substitute(adjoint(a), g, upper=not upper, unit=unit)
    if not needs[0]:
        return [None, for_b]
    for_a = -product(for_b, adjoint(x))
    return [triu(for_a, int(unit)) if upper else tril(for_a, -int(unit)), for_b]


substitute: Primitive = Primitive(  # Reads one triangle of `a`; with `unit`, not its diagonal.
    "triangular_solve", "a b -> x", infer=_infer_system, reference=_substitute, vjp=_substitute_vjp
)


def substitute_right(b: Tensor, a: Tensor, *, upper: bool) -> Tensor:
    """`b @ inverse(adjoint(a))` for a triangular `a`."""
    return adjoint(substitute(a, adjoint(b), upper=upper, unit=False))


def _solve(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NumPy computes in double precision, which takes twice as long on a large matrix."""
    if a.shape[-1] < LARGE or not are_few(a, b):
        return np.linalg.solve(a, b)
    from scipy.linalg import get_lapack_funcs

    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    x, infos = np.empty(batch + b.shape[-2:], b.dtype), np.zeros(batch, int)
    each_matrix(lambda a, b: get_lapack_funcs("gesv", (a, b))(a, b)[2:], [x, infos], a, b)
    return np.linalg.solve(a, b) if infos.any() else x


def _eliminate(a: np.ndarray, b: np.ndarray, *, caller: str | None) -> np.ndarray:
    b = b[(None,) * (a.ndim - b.ndim)]  # With one axis fewer, NumPy 1 would take it for vectors.
    try:
        return _solve(a, b)
    except np.linalg.LinAlgError:
        if caller is not None:
            raise ValueError(f"{caller}: a matrix is singular, so it has no inverse.") from None
    singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
    regular = np.where(singular, np.eye(a.shape[-1]), a)
    return np.where(singular, np.nan, np.linalg.solve(regular, b))


def _eliminate_vjp(g: Tensor, a: Tensor, x: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    for_b = eliminate(adjoint(a), g, caller=None)
    return [-product(for_b, adjoint(x)) if needs[0] else None, for_b]


eliminate: Primitive = Primitive(  # A singular `a` is the error of `caller`, or else gives NaN.
    "solve",
    "a b -> x",
    infer=_infer_system,
    reference=_eliminate,
    vjp=_eliminate_vjp,
    fallible=True,
)


def inverted(x: Tensor, caller: str | None) -> Tensor:
    return eliminate(x, identity(x), caller=caller)


def _cofactors(x: np.ndarray) -> np.ndarray:
    determinant = np.linalg.det(x)
    inverse = _eliminate(x, np.eye(x.shape[-1]), caller=None)
    result = determinant[..., None, None] * inverse.swapaxes(-1, -2)
    singular = (determinant == 0) & np.isfinite(x).all((-2, -1))
    if singular.any():
        u, s, vh = np.linalg.svd(x[singular])
        others = np.where(np.eye(x.shape[-1], dtype=bool), 1, s[:, None]).prod(-1)
        turn = np.linalg.det(u @ vh)[:, None, None]
        result[singular] = turn * ((u * others[:, None]) @ vh).conj()
    return result


def _cofactors_vjp(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return (total(g * out) * out - product(out, transposed(g), out)) / as_factor(determinant(x))


def _infer_determinant(x: Spec) -> Spec:
    return Spec(sizes(x, square=True)[0], x.dtype)


def _log_determinant_vjp(g: Sequence[Tensor | None], x: Tensor, sign: Tensor) -> list[Any]:
    for_sign, for_size = g
    weights = [] if for_size is None else [astype(for_size, x.dtype)]
    if for_sign is not None and x.dtype._kind == "complex":
        weights.append(imag(for_sign * conjugate(sign)) * 1j)
    if not weights:
        return [None]
    return [as_factor(sum(weights[1:], weights[0])) * adjoint(inverted(x, None))]


cofactors = Primitive(  # Finite, unlike `det(x) * inverse(x).T`, where `x` is singular.
    "cofactors", infer=same_square, reference=_cofactors, vjp=[_cofactors_vjp], holomorphic=True
)
determinant: Primitive = Primitive(
    "det",
    infer=_infer_determinant,
    reference=np.linalg.det,
    vjp=[lambda g, x: as_factor(g) * cofactors(x)],
    holomorphic=True,
)
log_determinant = Primitive(
    "slogdet",
    "x -> sign size",
    infer=lambda x: [_infer_determinant(x), Spec(x.shape[:-2], dtypes.real_part(x.dtype))],
    reference=np.linalg.slogdet,
    vjp=_log_determinant_vjp,
)
