"""Rules for attention: cuDNN's fused kernels where they apply, and otherwise plain products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .evaluation import lowers, target, wide
from .linear import product


def _suits_cudnn(query: Any, key: Any, value: Any, mask: Sequence[Any], causal: bool) -> bool:
    """What every cuDNN 9 takes on every GPU since Ampere. It has no answer for a row all masked."""
    (rows, width), columns = query.shape[2:], key.shape[2]
    return (
        target.get().has_cudnn_attention
        and not mask
        and query.dtype.itemsize == 2
        and key.size > 0
        and width == value.shape[3] <= 128
        and width % 8 == rows % 2 == columns % 2 == 0
        and (rows == columns or not causal)
    )


def _by_cudnn(query: Any, key: Any, value: Any, scale: float, causal: bool) -> tuple[Any, Any]:
    """The result and its pullback. Both passes make the same call, so that XLA shares it."""

    def attend(*operands: Any) -> Any:
        query, key, value = (x.swapaxes(1, 2) for x in operands)
        return jax.nn.dot_product_attention(
            query, key, value, scale=scale, is_causal=causal, implementation="cudnn"
        ).swapaxes(1, 2)

    return jax.vjp(attend, query, key, value)


def _attention_weights(
    query: Any, key: Any, mask: Sequence[Any], scale: float, causal: bool
) -> Any:
    scores = sum(map(wide, mask), product(query, key.mT) * scale)
    if causal:
        scores = jnp.where(jnp.tri(query.shape[2], key.shape[2], dtype=bool), scores, -np.inf)
    peak = scores.max(3, keepdims=True, initial=-np.inf)
    powers = jnp.exp(scores - peak)
    weights = powers / powers.sum(3, keepdims=True)
    return jnp.where(peak == -np.inf, 0, weights) if mask else weights


@lowers("attention", narrow=True)
def _attention(query: Any, key: Any, value: Any, *mask: Any, scale: float, causal: bool) -> Any:
    if _suits_cudnn(query, key, value, mask, causal):
        return _by_cudnn(query, key, value, scale, causal)[0]
    return product(_attention_weights(query, key, mask, scale, causal).astype(value.dtype), value)


@lowers("attention_grad", narrow=True)
def _attention_grad(
    g: Any, query: Any, key: Any, value: Any, *mask: Any, scale: float, causal: bool, arity: int
) -> list[Any]:
    if _suits_cudnn(query, key, value, mask, causal):
        return list(_by_cudnn(query, key, value, scale, causal)[1](g))
    weights = _attention_weights(query, key, mask, scale, causal)  # XLA shares the forward's.
    pulled = product(g, value.mT)
    scores = (weights * (pulled - (pulled * weights).sum(3, keepdims=True)) * scale).astype(g.dtype)
    weights = weights.astype(g.dtype)
    return [product(scores, key), product(scores.mT, query), product(weights.mT, g)]
