"""Attention for generating text, which adds each token's key and value to a cache in place.

Rotary embeddings and quantising are refused. Their settings, such as `rope_theta`, are then idle.
"""

from __future__ import annotations

import math

from ...._autograd.writes import update
from ...._core.dtypes import int64
from ...._core.errors import DTypeError, ShapeError
from ...._core.shapes import Shape
from ...._core.tensor import Tensor
from ...._core.views import detach
from ...._ops.arguments import as_ints, tensor_argument
from ...._primitives.elementwise import astype, like, where
from ...._primitives.indexing import gather, scatter
from ...._primitives.movement import concat, filled, iota, narrow, reshape
from ....nn.functional._attention import attend, attend_by_position
from ....nn.functional._common import as_column
from ....nn.functional._operands import floating, in_range, refuse
from ....nn.functional.flash_attention import lags
from ._attention import sequence_sizes
from ._blocks import check_compute_dtype, plus

__all__ = ["blha_get_max_len", "block_multihead_attention", "masked_multihead_attention"]


def _cache_for(name: str, x: Tensor, cache: Tensor | None) -> Tensor:
    cache = tensor_argument(name, cache)
    if cache.dtype is not x.dtype:
        raise DTypeError(
            f"{name}: a cache must have the input's dtype, {x.dtype._label}, but it is "
            f"{cache.dtype._label}."
        )
    return cache


def masked_multihead_attention(
    x: Tensor,
    cache_kv: Tensor | None = None,
    bias: Tensor | None = None,
    src_mask: Tensor | None = None,
    cum_offsets: Tensor | None = None,
    sequence_lengths: Tensor | None = None,
    rotary_tensor: Tensor | None = None,
    beam_cache_offset: Tensor | None = None,
    qkv_out_scale: Tensor | None = None,
    out_shift: Tensor | None = None,
    out_smooth: Tensor | None = None,
    seq_len: int = 1,
    rotary_emb_dims: int = 0,
    use_neox_rotary_style: bool = False,
    compute_dtype: str = "default",
    out_scale: float = -1,
    quant_round_type: int = 1,
    quant_max_bound: float = 127.0,
    quant_min_bound: float = -127.0,
) -> tuple[Tensor, Tensor]:
    """One token's attention to `cache_kv`, `[2, batch, heads, capacity, width]`, and that cache.

    `x` is `[batch, 3 * heads * width]`. The token's position is its sequence's length so far, or
    else the last column of `src_mask`, which is added to the scores.
    """
    name = "masked_multihead_attention"
    refuse(name, cum_offsets=cum_offsets, beam_cache_offset=beam_cache_offset, seq_len=seq_len != 1)
    refuse(
        name, rotary_tensor=rotary_tensor, rotary_emb_dims=rotary_emb_dims, out_scale=out_scale > 0
    )
    refuse(name, qkv_out_scale=qkv_out_scale, out_shift=out_shift, out_smooth=out_smooth)
    check_compute_dtype(name, x, compute_dtype)
    cache = _cache_for(name, x, cache_kv)
    if cache.ndim != 5 or x._shape != (cache._shape[1], 3 * cache._shape[2] * cache._shape[4]):
        raise ShapeError(f"{name}: x {list(x._shape)} does not fit the cache {[*cache._shape]}.")
    _, batch, heads, capacity, width = cache._shape
    if sequence_lengths is None:
        if src_mask is None:
            raise ValueError(f"{name}: give sequence_lengths or src_mask, to place the token.")
        sequence_lengths = filled((batch,), src_mask._shape[-1] - 1, int64)
    span = capacity if src_mask is None else min(floating(name, src_mask)._shape[-1], capacity)
    position = sequence_sizes(name, sequence_lengths, batch, span)
    qkv = plus(detach(x), None if bias is None else detach(bias).flatten())
    query, *new = (narrow(reshape(qkv, shape=(batch, 3, heads, width)), 1, i) for i in range(3))
    place = as_column(iota(size=batch)), iota(size=heads), reshape(position, shape=(batch, 1))
    memory = [narrow(detach(cache), 0, part) for part in range(2)]
    for part, rows in zip(memory, new):
        update(scatter, part, rows, *place, add=False)
    added = like(x, 0) if src_mask is None else astype(src_mask[..., :span], x.dtype)
    mask = where(iota(size=span) <= position, added, like(x, -math.inf))
    keys, values = (narrow(part, 2, range(span)) for part in memory)
    query = reshape(query, shape=(batch, heads, 1, width))
    mixed, _ = attend(query, keys, values, mask, scale=width**-0.5)
    return reshape(mixed, shape=(batch, heads * width)), cache


def blha_get_max_len(
    seq_lens_encoder: Tensor, seq_lens_decoder: Tensor, batch_size: Tensor
) -> tuple[Tensor, Tensor]:
    """The longest of each kind, among as many sequences as `batch_size` has rows."""
    count = batch_size._shape[0]
    encoder, decoder = (x[:count].max().reshape([1]) for x in (seq_lens_encoder, seq_lens_decoder))
    return encoder, decoder


def _check_tables(name: str, tables: Tensor, counts: Shape, pasts: Shape, block_size: int) -> None:
    shape = tensor_argument(name, tables)._shape
    if len(pasts) != len(counts) or len(shape) != 2 or shape[0] < len(counts):
        raise ShapeError(
            f"{name}: seq_lens_decoder and block_tables need a row for each of {len(counts)} "
            f"sequences, but got {len(pasts)} lengths and shape {list(shape)}."
        )
    longest = max((past + count for past, count in zip(pasts, counts) if count), default=0)
    if longest > shape[1] * block_size:
        raise ShapeError(
            f"{name}: a sequence has {longest} tokens, but block_tables has room for "
            f"{shape[1] * block_size}."
        )


def block_multihead_attention(
    qkv: Tensor,
    key_cache: Tensor,
    value_cache: Tensor,
    seq_lens_encoder: Tensor,
    seq_lens_decoder: Tensor,
    seq_lens_this_time: Tensor,
    padding_offsets: Tensor,
    cum_offsets: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    block_tables: Tensor,
    pre_key_cache: Tensor | None = None,
    pre_value_cache: Tensor | None = None,
    cache_k_quant_scales: Tensor | None = None,
    cache_v_quant_scales: Tensor | None = None,
    cache_k_dequant_scales: Tensor | None = None,
    cache_v_dequant_scales: Tensor | None = None,
    qkv_out_scale: Tensor | None = None,
    qkv_bias: Tensor | None = None,
    out_shift: Tensor | None = None,
    out_smooth: Tensor | None = None,
    max_enc_len_this_time: Tensor | None = None,
    max_dec_len_this_time: Tensor | None = None,
    rope_emb: Tensor | None = None,
    mask: Tensor | None = None,
    tgt_mask: Tensor | None = None,
    max_seq_len: int = -1,
    block_size: int = 64,
    use_neox_style: bool = False,
    use_dynamic_cachekv_quant: bool = False,
    quant_round_type: int = 1,
    quant_max_bound: float = 127.0,
    quant_min_bound: float = -127.0,
    out_scale: float = -1,
    compute_dtype: str = "default",
    rope_theta: float = 10000.0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Causal attention to caches of `[blocks, key heads, block_size, width]`; then its operands.

    `qkv` has a row for each new token, `seq_lens_this_time` of each sequence, which follow the
    `seq_lens_decoder` that its `block_tables` hold. The other lengths and offsets are redundant.
    """
    name = "block_multihead_attention"
    refuse(name, pre_key_cache=pre_key_cache, pre_value_cache=pre_value_cache, rope_emb=rope_emb)
    refuse(name, cache_k_quant_scales=cache_k_quant_scales, qkv_out_scale=qkv_out_scale, mask=mask)
    refuse(name, cache_v_quant_scales=cache_v_quant_scales, out_shift=out_shift, tgt_mask=tgt_mask)
    refuse(name, cache_k_dequant_scales=cache_k_dequant_scales, out_smooth=out_smooth)
    refuse(name, cache_v_dequant_scales=cache_v_dequant_scales, out_scale=out_scale > 0)
    refuse(name, use_dynamic_cachekv_quant=use_dynamic_cachekv_quant)
    check_compute_dtype(name, qkv, compute_dtype)
    counts, pasts = as_ints(name, seq_lens_this_time), as_ints(name, seq_lens_decoder)
    shape, other = (_cache_for(name, qkv, cache)._shape for cache in (key_cache, value_cache))
    if len(shape) != 4 or shape[2] != block_size or other != shape:
        raise ShapeError(
            f"{name}: both caches must be [blocks, key heads, {block_size}, width], but got "
            f"{list(shape)} and {list(other)}."
        )
    (blocks, own, _, width), tokens = shape, sum(counts)
    heads = qkv._shape[-1] // width - 2 * own
    if qkv._shape != (tokens, (heads + 2 * own) * width) or heads < own or heads % own:
        raise ShapeError(
            f"{name}: qkv {list(qkv._shape)} does not fit {tokens} tokens and caches of "
            f"{list(shape)}."
        )
    _check_tables(name, block_tables, counts, pasts, block_size)
    qkv = plus(qkv, qkv_bias)
    rest, results = reshape(detach(qkv), shape=(tokens, heads + 2 * own, width)), []
    for sequence, (count, past) in enumerate(zip(counts, pasts, strict=True)):
        new, rest = rest[:count], rest[count:]
        position = as_column(iota(size=past + count if count else 0))
        block = in_range(
            name, "block", gather(block_tables[sequence], position // block_size), blocks
        )
        memory = []
        for cache, first in ((detach(key_cache), heads), (detach(value_cache), heads + own)):
            place = block[past:], iota(size=own), position[past:] % block_size
            update(scatter, cache, new[:, first : first + own], *place, add=False)
            memory.append(gather(cache, block, iota(size=own), position % block_size))
        visible = lags(count, len(position)) >= 0
        results.append(attend_by_position(name, (new[:, :heads], memory[0], memory[1]), visible)[0])
    return (
        reshape(concat(*results, axis=0), shape=(tokens, heads * width)),
        qkv,
        key_cache,
        value_cache,
    )
