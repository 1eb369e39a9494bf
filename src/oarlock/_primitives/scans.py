"""The positions of running extremes, and running sums of exponentials."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.dtypes import FLOATING, REAL, int64
from .._core.primitive import Primitive
from .._core.shapes import Spec, common_dtype
from .._core.tensor import Tensor
from .elementwise import equal, exp, keep
from .movement import between, concat


def _record_positions(x: np.ndarray, *, axis: int, largest: bool) -> np.ndarray:
    best = (np.maximum if largest else np.minimum).accumulate(x, axis)
    positions = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return np.maximum.accumulate(((x == best) | (x != x)) * positions, axis)


def _infer_records(x: Spec, **settings: Any) -> Spec:
    common_dtype(REAL, x)
    return Spec(x.shape, int64)


running_extreme = Primitive("running_extreme", infer=_infer_records, reference=_record_positions)


def _log_scan_vjp(g: Tensor, x: Tensor, out: Tensor, axis: int) -> Tensor:
    """The sum over `j >= i` of `g[j] * exp(x[i] - out[j])`, in which no exponent is positive."""

    def ratio(a: Tensor, b: Tensor) -> Tensor:
        return exp(keep(~(equal(a, b) & (abs(a) >= math.inf)), a - b))

    for doubling in range(max(x._shape[axis] - 1, 0).bit_length()):
        reach = 1 << doubling
        factor = ratio(between(out, axis, None, -reach), between(out, axis, reach, None))
        early = between(g, axis, None, -reach) + factor * between(g, axis, reach, None)
        g = concat(early, between(g, axis, -reach, None), axis=axis)
    return g * ratio(x, out)


logcumsumexp = Primitive(
    "logcumsumexp",
    infer=lambda x, *, axis: Spec(x.shape, common_dtype(FLOATING, x)),
    reference=lambda x, *, axis: np.logaddexp.accumulate(x, axis, np.float64),
    vjp=[_log_scan_vjp],
)
