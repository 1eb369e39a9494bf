"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any

from ..._core.dims import larger
from ..._core.dtypes import bool_
from ..._core.errors import DTypeError, ShapeError
from ..._core.tensor import Tensor
from ..._core.views import as_whole
from ..._ops.arguments import tensor_argument
from ..._ops.operators import operator
from ..._primitives.attention import attention, attention_weights
from ..._primitives.elementwise import astype, like, where
from ..._primitives.matmul import matmul
from ..._primitives.movement import broadcast, narrow, reshape, transpose
from ._dropout import dropout

__all__ = ["scaled_dot_product_attention"]


def swap_heads(x: Tensor) -> Tensor:
    """`[batch, length, heads, width]` seen as `[batch, heads, length, width]`, or the reverse."""
    return transpose(x, axes=(0, 2, 1, 3))


@operator("flash_attn")
def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    *,
    scale: float,
    causal: bool = False,
    dropout_p: float = 0.0,
    need_weights: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Attention on `[batch, heads, length, width]`, and its weights if they had to be formed."""
    added = () if mask is None else (astype(mask, query.dtype),)
    settings: dict[str, Any] = {"scale": scale, "causal": causal}
    if not (dropout_p or need_weights):
        return attention(query, key, value, *added, **settings), None
    attention.check([x._spec for x in (query, key, value, *added)], settings)
    weights = attention_weights(query, key, *added, **settings)
    if dropout_p:
        weights = dropout(weights, dropout_p)
    return matmul(weights, value, transpose_x=False, transpose_y=False), weights


def shared_heads(x: Tensor, heads: int) -> Tensor:
    """`x` with each head repeated, to serve a group of consecutive query heads."""
    batch, own, length, width = x._shape
    if not own or own == heads or heads % own:
        return x
    x = reshape(x, shape=(batch, own, 1, length, width))
    x = broadcast(x, shape=(batch, own, heads // own, length, width))
    return reshape(x, shape=(batch, heads, length, width))


def attend_by_position(
    name: str,
    operands: tuple[Tensor, Tensor, Tensor],
    mask: Tensor | None = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    dropout_p: float = 0.0,
    need_weights: bool = False,
    shares_heads: bool = True,
) -> tuple[Tensor, Tensor | None]:
    """`attend` for a user's query, key and value, each `[batch, length, heads, width]`."""
    query, key, value = (tensor_argument(name, x) for x in operands)
    if not query.ndim == key.ndim == value.ndim in (3, 4):
        raise ShapeError(
            f"{name}: query, key and value must be [batch, length, heads, width], or all lack the "
            f"batch, but got {[list(x._shape) for x in operands]}."
        )
    batched = query.ndim == 4
    query, key, value = (
        swap_heads(x if batched else reshape(x, shape=(1, *x._shape))) for x in operands
    )
    if shares_heads:
        key, value = shared_heads(key, query._shape[1]), shared_heads(value, query._shape[1])
    if mask is not None:
        if tensor_argument(name, mask).dtype is bool_:
            mask = where(mask, like(query, 0), like(query, -math.inf))
        elif mask.dtype._kind != "float":
            raise DTypeError(f"{name}: the mask must be bool or float, but got {mask.dtype}.")
    result, weights = attend(
        query,
        key,
        value,
        mask,
        scale=larger(query._shape[3], 1) ** -0.5 if scale is None else float(scale),
        causal=bool(causal),
        dropout_p=dropout_p,
        need_weights=need_weights,
    )
    return as_whole(swap_heads(result) if batched else narrow(swap_heads(result), 0, 0)), weights


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """`softmax(query @ key.T * scale + attn_mask) @ value`, on `[batch, length, heads, width]`.

    The batch axis is optional. The mask broadcasts to `[batch, heads, queries, keys]`; a boolean
    one is true where a query may look. With `is_causal`, query `i` sees no key after key `i`,
    whatever the two lengths. `backend` is a hint that changes nothing.
    """
    return attend_by_position(
        "scaled_dot_product_attention",
        (query, key, value),
        attn_mask,
        scale=scale,
        causal=is_causal,
        dropout_p=dropout_p if training else 0.0,
        shares_heads=enable_gqa,
    )[0]
