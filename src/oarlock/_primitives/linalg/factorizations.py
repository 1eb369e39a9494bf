"""The Cholesky, LU and QR factorisations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.dims import smaller
from ..._core.dtypes import BY_NUMPY, bool_, int32, int64
from ..._core.primitive import Primitive
from ..._core.shapes import Spec, common_dtype
from ..._core.tensor import Tensor
from ..composite import zeros_like
from ..elementwise import astype, equal, like, where
from ..indexing import check_range
from ..movement import concat, iota
from .notation import (
    adjoint,
    as_column,
    as_row,
    columns,
    identity,
    mirrored,
    product,
    rows,
    thinned,
    tril,
    triu,
)
from .stacks import LARGE, are_few, each_matrix, same_square, sizes
from .systems import substitute, substitute_right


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


cholesky = Primitive(
    "cholesky", infer=same_square, reference=_cholesky, vjp=[_cholesky_vjp], fallible=True
)


def _infer_lu(x: Spec) -> list[Spec]:
    batch, height, width = sizes(x)
    return [x, Spec((*batch, smaller(height, width)), int32), Spec(batch, int32)]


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


lu_order = Primitive("lu_order", infer=_infer_row_order, reference=_row_order, fallible=True)


def permutation_matrix(packed: Tensor, pivots: Tensor) -> Tensor:
    size = packed._shape[-2]
    order = lu_order(pivots, size=size)
    return astype(equal(as_column(iota(size=size)), as_row(order)), packed.dtype)


def unit_lower(packed: Tensor) -> Tensor:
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
    middle = tril(product(adjoint(unit_lower(square)), tril(for_lower, -1)), -1)
    middle = middle + triu(product(triu(for_upper), adjoint(triu(square))))
    first = undo_lower(substitute_right(middle, square, upper=True))
    whole = concat(first, rest, axis=packed.ndim - (1 if width > height else 2))
    return [product(permutation_matrix(packed, pivots), whole)]


lu = Primitive(
    "lu", "x -> packed pivots infos", infer=_infer_lu, reference=_lu, vjp=_lu_vjp, differentiable=1
)


def _infer_qr(x: Spec, *, mode: str) -> list[Spec]:
    batch, height, width = sizes(x)
    inner = height if mode == "complete" else smaller(height, width)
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


qr = Primitive("qr", "x -> q r", infer=_infer_qr, reference=_qr, vjp=_qr_vjp)
