"""How often values occur."""

from __future__ import annotations

import numpy as np

from .._core.dtypes import REAL, int64
from .._core.primitive import Primitive
from .._core.shapes import Spec, common_dtype, require
from .elementwise import astype
from .indexing import gather


def _infer_bincount(x: Spec, *weights: Spec, minlength: int) -> Spec:
    common_dtype(("int",), x)
    require(len(x.shape) == 1, "x must be a vector")
    require(all(each.shape == x.shape for each in weights), "each element needs one weight")
    return Spec((-1,), weights[0].dtype if weights else int64)


def _bincount(x: np.ndarray, *weights: np.ndarray, minlength: int) -> np.ndarray:
    if minlength < 0 or x.min(initial=0) < 0:
        raise ValueError("bincount: neither x nor minlength may be negative.")
    return np.bincount(x, weights[0] if weights else None, minlength)


bincount = Primitive(
    "bincount",
    "x weights -> out",
    infer=_infer_bincount,
    reference=_bincount,
    vjp=[None, lambda g, x: gather(g, astype(x, int64))],
    fallible=True,
)


def _commonest(x: np.ndarray) -> np.ndarray:
    order, ranks = np.argsort(x, 1, "stable"), np.arange(x.shape[1])
    ranked, starts = np.take_along_axis(x, order, 1), np.zeros(x.shape, np.int64)
    starts[:, 1:] = np.where(ranked[:, 1:] != ranked[:, :-1], ranks[1:], 0)
    run_lengths = ranks - np.maximum.accumulate(starts, 1)
    return np.take_along_axis(order, run_lengths.argmax(1, keepdims=True), 1)


def _infer_commonest(x: Spec) -> Spec:
    common_dtype(REAL, x)
    return Spec((x.shape[0], 1), int64)


position_of_mode = Primitive("mode", infer=_infer_commonest, reference=_commonest)
