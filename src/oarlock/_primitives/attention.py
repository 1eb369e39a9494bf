"""Scaled dot-product attention on `[batch, heads, length, width]`, with an optional added mask."""

from __future__ import annotations

import math

from .._core.dims import surely
from .._core.dtypes import FLOATING
from .._core.shapes import Spec, broadcasts_to, common_dtype, require
from .._core.tensor import Tensor
from .._core.views import detach
from .composite import fused
from .elementwise import equal, keep, like, where
from .matmul import matmul
from .movement import iota, reshape
from .normalization import softmax
from .reduction import reduce_max, reduce_sum


def _infer(query: Spec, key: Spec, value: Spec, *mask: Spec, scale: float, causal: bool) -> Spec:
    q, k, v = query.shape, key.shape, value.shape
    fits = len(q) == len(k) == len(v) == 4 and q[:2] == k[:2] and k[:3] == v[:3] and q[3] == k[3]
    require(fits, "query, key and value must agree in batch, heads, key length and width")
    scores = (*q[:3], k[2])
    fits = len(mask) < 2 and all(broadcasts_to(m.shape, scores) for m in mask)
    require(fits, f"the mask must broadcast to {list(scores)}")
    return Spec((*q[:3], v[3]), common_dtype(FLOATING, query, key, value, *mask))


def attention_weights(
    query: Tensor, key: Tensor, *mask: Tensor, scale: float, causal: bool
) -> Tensor:
    """How much each query takes from each key. A query with every key masked takes nothing."""
    scores = sum(mask, matmul(query, key, transpose_x=False, transpose_y=True) * scale)
    rows, columns = scores._shape[2:]
    if causal:
        visible = iota(size=columns) <= reshape(iota(size=rows), shape=(rows, 1))
        scores = where(visible, scores, like(scores, -math.inf))
    if not mask:
        return softmax(scores, axis=3, logarithm=False)
    if surely(columns > 0):
        sees = ~equal(reduce_max(detach(scores), axes=(3,)), like(scores, -math.inf))
    else:
        sees = reduce_sum(~equal(scores, like(scores, -math.inf)), axes=(3,))
    return keep(sees, softmax(keep(sees, scores), axis=3, logarithm=False))


def _attention(
    query: Tensor, key: Tensor, value: Tensor, *mask: Tensor, scale: float, causal: bool
) -> Tensor:
    weights = attention_weights(query, key, *mask, scale=scale, causal=causal)
    return matmul(weights, value, transpose_x=False, transpose_y=False)


attention, attention_grad = fused(
    "attention",
    infer=_infer,
    function=_attention,
    differentiable=1,
    keeps="none",
    trainable=lambda _: [0, 1, 2],
)
