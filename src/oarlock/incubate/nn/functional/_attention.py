"""Attention on padded sequences, and with its projections."""

from __future__ import annotations

import math
from typing import Any

from ...._core.errors import ShapeError
from ...._core.tensor import Tensor
from ...._core.views import as_whole
from ...._ops.arguments import tensor_argument
from ...._primitives.elementwise import astype, like, where
from ...._primitives.movement import concat, iota, narrow, reshape, transpose
from ....nn import functional as F
from ....nn._attention import additive_mask
from ....nn.functional._attention import attend, attend_by_position, swap_heads
from ....nn.functional._common import as_column
from ....nn.functional._operands import floating, in_range, integers, refuse
from ._blocks import fused_linear, normalized, plus

__all__ = [
    "fused_dot_product_attention",
    "fused_multi_head_attention",
    "variable_length_memory_efficient_attention",
]


def sequence_sizes(name: str, lengths: Tensor, batch: int, limit: int) -> Tensor:
    """A length below `limit` for each sequence, shaped to broadcast against scores."""
    if math.prod(integers(name, "length", lengths)._shape) != batch:
        raise ShapeError(
            f"{name}: expected a length for each of {batch} sequences, but got shape "
            f"{list(lengths._shape)}."
        )
    return reshape(in_range(name, "length", lengths, limit), shape=(batch, 1, 1, 1))


def fused_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scaling_factor: float | None = None,
    training: bool = True,
    name: str | None = None,
) -> Tensor:
    """`scaled_dot_product_attention`."""
    settings = (attn_mask, dropout_p, is_causal, training)
    return F.scaled_dot_product_attention(query, key, value, *settings, scale=scaling_factor)


def variable_length_memory_efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seq_lens: Tensor,
    kv_seq_lens: Tensor,
    mask: Tensor | None = None,
    scale: float | None = None,
    causal: bool = False,
    pre_cache_length: int = 0,
) -> Tensor:
    """Attention on padded `[batch, heads, length, width]`, with zeros beyond `seq_lens`."""
    name = "variable_length_memory_efficient_attention"
    refuse(name, pre_cache_length=pre_cache_length)
    if any(tensor_argument(name, x).ndim != 4 for x in (query, key, value)):
        raise ShapeError(f"{name}: query, key and value must be [batch, heads, length, width].")
    batch, _, queries, _ = query._shape
    rows, columns = as_column(iota(size=queries)), iota(size=key._shape[2])
    asking = sequence_sizes(name, seq_lens, batch, queries + 1)
    asked = sequence_sizes(name, kv_seq_lens, batch, key._shape[2] + 1)
    added = like(query, 0)
    if mask is not None:  # It may be laid out for longer sequences.
        added = astype(floating(name, mask)[..., :queries, : key._shape[2]], query.dtype)
    mask = where((rows < asking) & (columns < asked), added, like(query, -math.inf))
    operands = swap_heads(query), swap_heads(key), swap_heads(value)
    return as_whole(
        swap_heads(attend_by_position(name, operands, mask, scale=scale, causal=causal)[0])
    )


def fused_multi_head_attention(
    x: Tensor,
    qkv_weight: Tensor,
    linear_weight: Tensor,
    pre_layer_norm: bool = False,
    pre_ln_scale: Tensor | None = None,
    pre_ln_bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    pre_ln_epsilon: float = 1e-05,
    qkv_bias: Tensor | None = None,
    linear_bias: Tensor | None = None,
    cache_kv: Tensor | None = None,
    attn_mask: Tensor | None = None,
    dropout_rate: float = 0.5,
    attn_dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-05,
    training: bool = True,
    mode: str = "upscale_in_train",
    ring_id: int = -1,
    add_residual: bool = True,
    num_heads: int = -1,
    transpose_qkv_wb: bool = False,
    name: str | None = None,
) -> Any:
    """A transformer's self-attention part, with its residual and its normalisation.

    `qkv_weight` is `[3, heads, width, features]`, or with `transpose_qkv_wb` `[features, 3 *
    features]`. A `cache_kv` of `[2, batch, heads, length, width]` is returned too, extended.
    """
    name, shape = "fused_multi_head_attention", qkv_weight._shape
    refuse(name, ring_id=ring_id >= 0)
    if transpose_qkv_wb:
        fits = len(shape) == 2 and num_heads > 0 and shape[1] % (3 * num_heads) == 0
    else:
        fits = len(shape) == 4 and shape[0] == 3
    if not fits or tensor_argument(name, x).ndim != 3:
        raise ShapeError(
            f"{name}: x must be [batch, length, features], and qkv_weight hold three parts for "
            f"each head, but got {list(x._shape)} and {list(shape)}."
        )
    heads, width = (num_heads, shape[1] // (3 * num_heads)) if transpose_qkv_wb else shape[1:3]
    if num_heads > 0 and num_heads != heads:
        raise ShapeError(f"{name}: num_heads is {num_heads}, but qkv_weight has {heads} heads.")
    if not transpose_qkv_wb:
        qkv_weight = reshape(qkv_weight, shape=(3 * heads * width, shape[3]))
    hidden = normalized(x, pre_ln_scale, pre_ln_bias, pre_ln_epsilon) if pre_layer_norm else x
    bias = None if qkv_bias is None else qkv_bias.flatten()
    hidden = fused_linear(hidden, qkv_weight, bias, not transpose_qkv_wb)
    qkv = transpose(reshape(hidden, shape=(*x._shape[:2], 3, heads, width)), axes=(2, 0, 3, 1, 4))
    memory = narrow(qkv, 0, range(1, 3))
    if cache_kv is not None:
        memory = concat(cache_kv, memory, axis=3)
    mixed, _ = attend(
        narrow(qkv, 0, 0),
        narrow(memory, 0, 0),
        narrow(memory, 0, 1),
        additive_mask(attn_mask, x.dtype),
        scale=width**-0.5,
        dropout_p=attn_dropout_rate if training else 0.0,
    )
    if mode == "downscale_in_infer":  # In training too, where it undoes `attend`'s scaling.
        mixed = mixed * (1 - attn_dropout_rate)
    hidden = reshape(as_whole(swap_heads(mixed)), shape=(*x._shape[:2], heads * width))
    hidden = F.linear(hidden, linear_weight, linear_bias)
    hidden = plus(
        F.dropout(hidden, dropout_rate, training=training, mode=mode), x if add_residual else None
    )
    hidden = hidden if pre_layer_norm else normalized(hidden, ln_scale, ln_bias, ln_epsilon)
    return hidden if cache_kv is None else (hidden, memory)
