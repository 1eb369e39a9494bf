"""Functions of a matrix: the pseudoinverse and the exponential."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.primitive import Primitive
from ..._core.shapes import Spec
from ..._core.tensor import Tensor
from ..._core.views import detach
from ..composite import zeros_like
from ..elementwise import keep, maximum, minimum
from ..movement import concat
from .notation import (
    adjoint,
    as_column,
    as_row,
    columns,
    mirrored,
    product,
    rows,
)
from .spectral import svd
from .stacks import same_square, sizes


def _infer_pinv(x: Spec, **settings: Any) -> Spec:
    batch, height, width = sizes(x)
    return Spec((*batch, width, height), x.dtype)


def _through_dropped_values(g: Tensor, x: Tensor, rcond: float) -> Tensor:
    """What the gradient gains from singular values that count as zero but are not."""
    u, s, vh = svd(detach(x), full_matrices=False)
    high, low = maximum(as_row(s), as_column(s)), minimum(as_row(s), as_column(s))
    limit = rcond * as_column(columns(s, 0, 1))
    ratio, straddles = low / high, (high > limit) & (low <= limit)
    weighted = product(vh, g, u) * keep(straddles, ratio / (high - low) / (high + low))
    return product(u, weighted + adjoint(weighted) * keep(straddles, ratio), vh)


def _pinv_vjp(g: Tensor, x: Tensor, out: Tensor, rcond: float, hermitian: bool) -> Tensor:
    """Golub and Pereyra's derivative, which holds while the rank stays the same."""
    x = mirrored(x) if hermitian else x
    turned, g_turned = adjoint(out), adjoint(g)
    left, right = product(g_turned, product(out, turned)), product(product(turned, out), g_turned)
    left, right = left - product(x, product(out, left)), right - product(right, out, x)
    result = left + right - product(turned, g, turned) + _through_dropped_values(g, x, rcond)
    return (result + adjoint(result)) / 2 if hermitian else result


pseudoinverse = Primitive(
    "pinv", infer=_infer_pinv, reference=np.linalg.pinv, vjp=[_pinv_vjp], fallible=True
)


def _expm(x: np.ndarray) -> np.ndarray:
    from scipy.linalg import expm

    return expm(x) if x.size else x


def _expm_vjp(g: Tensor, x: Tensor) -> Tensor:
    """The exponential of `[[a, g], [0, a]]` holds, top right, its derivative at `a` along `g`."""
    a, order = adjoint(x), x._shape[-1]
    top, bottom = concat(a, g, axis=a.ndim - 1), concat(zeros_like(a), a, axis=a.ndim - 1)
    whole = exponential(concat(top, bottom, axis=a.ndim - 2))
    return columns(rows(whole, 0, order), order, None)


exponential: Primitive = Primitive(
    "matrix_exp", infer=same_square, reference=_expm, vjp=[_expm_vjp]
)
