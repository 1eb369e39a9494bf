"""The FlashAttention interface. On a CPU it is `scaled_dot_product_attention` in other words."""

from __future__ import annotations

import contextlib
import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any

from ..._core.dtypes import int64
from ..._core.errors import ShapeError
from ..._core.tensor import Tensor
from ..._ops.arguments import as_ints, tensor_argument
from ..._primitives.elementwise import astype
from ..._primitives.movement import concat, embed, iota, narrow, reshape, transpose
from ._attention import attend_by_position, scaled_dot_product_attention, shared_heads
from ._common import as_column
from ._operands import integers, refuse

__all__ = [
    "flash_attention",
    "flash_attn_qkvpacked",
    "flash_attn_unpadded",
    "flash_attn_varlen_qkvpacked",
    "flashmask_attention",
    "scaled_dot_product_attention",
    "sdp_kernel",
]


@contextlib.contextmanager
def sdp_kernel(
    enable_math: bool = False, enable_flash: bool = True, enable_mem_efficient: bool = True
) -> Iterator[None]:
    """A hint of which GPU kernels attention may use."""
    yield


def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    *,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
) -> tuple[Tensor, Tensor | None]:
    """Attention on `[batch, length, heads, width]`, and its weights if `return_softmax`.

    With `causal`, query `i` sees no key after key `i`, as in Paddle on a CPU.
    """
    refuse("flash_attention", fixed_seed_offset=fixed_seed_offset, rng_name=rng_name)
    result, weights = attend_by_position(
        "flash_attention",
        (query, key, value),
        scale=softmax_scale,
        causal=causal,
        dropout_p=dropout if training else 0.0,
        need_weights=return_softmax,
    )
    return result, weights if return_softmax else None


def _unpacked(name: str, qkv: Tensor, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    """From `[..., groups + 2, key heads, width]`. Query head `i` reads key head `i // groups`."""
    if tensor_argument(name, qkv).ndim != rank or qkv._shape[-3] < 3:
        raise ShapeError(
            f"{name}: qkv needs {rank} axes that end in [groups + 2, key heads, width], but got "
            f"{list(qkv._shape)}."
        )
    (*front, parts, heads, width), axis = qkv._shape, rank - 3
    query = reshape(narrow(qkv, axis, range(parts - 2)), shape=(*front, (parts - 2) * heads, width))
    return query, narrow(qkv, axis, parts - 2), narrow(qkv, axis, parts - 1)


def flash_attn_qkvpacked(
    qkv: Tensor,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    **options: Any,
) -> tuple[Tensor, Tensor | None]:
    """`flash_attention` of `[batch, length, groups + 2, key heads, width]`, with its options."""
    operands = _unpacked("flash_attn_qkvpacked", qkv, 5)
    return flash_attention(*operands, dropout, causal, return_softmax, **options)


def _runs(name: str, bounds: Tensor, x: Tensor) -> list[range]:
    ends = as_ints(name, bounds)
    fits = tensor_argument(name, x).ndim == 3 and len(ends) > 1 and list(ends) == sorted(ends)
    if not fits or (ends[0], ends[-1]) != (0, x._shape[0]):
        raise ShapeError(
            f"{name}: cumulative lengths must rise from 0 to the number of tokens in "
            f"[tokens, heads, width], but got {list(ends)} for {list(x._shape)}."
        )
    return list(itertools.starmap(range, itertools.pairwise(ends)))


def lags(queries: int, keys: int) -> Tensor:
    """How far each key lies before each query, when the last of each coincide."""
    return as_column(iota(size=queries)) + (keys - queries) - iota(size=keys)


def flash_attn_unpadded(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, None]:
    """Attention within each of the sequences that lie end to end in `[tokens, heads, width]`.

    With `causal`, the last query of a sequence sees all its keys. The maximum lengths are hints.
    """
    name = "flash_attn_unpadded"
    refuse(
        name, return_softmax=return_softmax, fixed_seed_offset=fixed_seed_offset, rng_name=rng_name
    )
    asking, asked = _runs(name, cu_seqlens_q, query), _runs(name, cu_seqlens_k, key)
    if len(asking) != len(asked):
        raise ShapeError(f"{name}: got {len(asking)} runs of queries, but {len(asked)} of keys.")
    results = [
        attend_by_position(
            name,
            (narrow(query, 0, rows), narrow(key, 0, columns), narrow(value, 0, columns)),
            lags(len(rows), len(columns)) >= 0 if causal else None,
            scale=scale,
            dropout_p=dropout if training else 0.0,
        )[0]
        for rows, columns in zip(asking, asked)
    ]
    return concat(*results, axis=0), None


def flash_attn_varlen_qkvpacked(
    qkv: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    scale: float,
    dropout: float = 0.0,
    causal: bool = False,
    return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    varlen_padded: bool = True,
    training: bool = True,
    name: str | None = None,
) -> tuple[Tensor, None]:
    """`flash_attn_unpadded` of `[tokens, groups + 2, key heads, width]`.

    With `varlen_padded`, each sequence is padded to the maximum length, and its result with zeros.
    """
    name = "flash_attn_varlen_qkvpacked"
    query, key, value = _unpacked(name, qkv, 4)
    sizes = (cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k)
    settings = (scale, dropout, causal, return_softmax, fixed_seed_offset, rng_name, training)
    rest = (*sizes, *settings)
    if not varlen_padded:
        return flash_attn_unpadded(query, key, value, *rest)
    asking = _padded_runs(name, cu_seqlens_q, max_seqlen_q, query)
    asked = _padded_runs(name, cu_seqlens_k, max_seqlen_k, key)
    key, value = _joined(key, asked), _joined(value, asked)
    result, _ = flash_attn_unpadded(_joined(query, asking), key, value, *rest)
    parts = [narrow(result, 0, rows) for rows in _runs(name, cu_seqlens_q, result)]
    regions = tuple((rows, *map(range, result._shape[1:])) for rows in asking)
    return embed(*parts, shape=query._shape, regions=regions), None


def _padded_runs(name: str, bounds: Tensor, longest: int, x: Tensor) -> list[range]:
    lengths = [stop - start for start, stop in itertools.pairwise(as_ints(name, bounds))]
    if len(lengths) * longest != x._shape[0] or not all(0 <= n <= longest for n in lengths):
        raise ShapeError(
            f"{name}: sequences of lengths {lengths} do not fill {x._shape[0]} tokens when each "
            f"is padded to {longest}. If they are not padded, give varlen_padded=False."
        )
    return [range(i * longest, i * longest + n) for i, n in enumerate(lengths)]


def _joined(x: Tensor, runs: list[range]) -> Tensor:
    return concat(*(narrow(x, 0, rows) for rows in runs), axis=0)


def _outside_ranges(name: str, bounds: Tensor, queries: int, keys: int, causal: bool) -> Tensor:
    """Where a query may look, given the ranges of queries from which each key is hidden."""
    shape = integers(name, "row index", bounds)._shape
    if len(shape) != 4 or shape[2] != keys or shape[3] not in ((1, 2) if causal else (2, 4)):
        raise ShapeError(
            f"{name}: startend_row_indices must be [batch, heads, {keys}, n], with an n of 1 or 2 "
            f"if causal and else of 2 or 4, but got {list(shape)}."
        )
    by_column = transpose(astype(bounds, int64), axes=(0, 1, 3, 2))
    ends: list[Any] = [narrow(by_column, 2, range(i, i + 1)) for i in range(shape[3])]
    if shape[3] == (1 if causal else 2):  # Then the ranges reach the edges.
        ends[1:1] = [queries] if causal else [queries, 0]
    row = as_column(iota(size=queries))
    visible = [(row < start) | (row >= stop) for start, stop in zip(ends[::2], ends[1::2])]
    return visible[0] if causal else visible[0] & visible[1]


def flashmask_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    startend_row_indices: Tensor | None = None,
    *,
    dropout: float = 0.0,
    causal: bool = False,
    window_size: int | tuple[int, int] | None = None,
    return_softmax_lse: bool = False,
    return_seed_offset: bool = False,
    fixed_seed_offset: Tensor | None = None,
    rng_name: str = "",
    training: bool = True,
    name: str | None = None,
    softmax_scale: float | None = None,
    block_mask: Tensor | None = None,
) -> Tensor:
    """Attention in which each key is hidden from ranges of queries, or from those out of a window.

    A key's indices are the start and end of a range below the diagonal and, unless `causal`, of
    one above it. With half as many, they are the start of the first and the end of the second.
    `causal` and `window_size` place the last query at the last key.
    """
    name = "flashmask_attention"
    refuse(name, return_softmax_lse=return_softmax_lse, return_seed_offset=return_seed_offset)
    refuse(name, fixed_seed_offset=fixed_seed_offset, rng_name=rng_name, block_mask=block_mask)
    if any(tensor_argument(name, x).ndim != 4 for x in (query, key)):
        raise ShapeError(f"{name}: query and key must be [batch, length, heads, width].")
    queries, keys = query._shape[1], key._shape[1]
    masks = [lags(queries, keys) >= 0] if causal else []
    if window_size is not None:
        if startend_row_indices is not None:
            raise ValueError(f"{name}: give startend_row_indices or window_size, not both.")
        reach, lag = as_ints(name, window_size), lags(queries, keys)
        masks.append((lag <= reach[0]) & (lag >= -reach[-1]))
    elif startend_row_indices is not None:
        masks.append(_outside_ranges(name, startend_row_indices, queries, keys, causal))
    mask = functools.reduce(operator.and_, masks) if masks else None
    if mask is not None and mask.ndim == 4 and mask._shape[1] > 1:
        mask = shared_heads(mask, query._shape[2])
    dropout = dropout if training else 0.0
    return attend_by_position(
        name, (query, key, value), mask, scale=softmax_scale, dropout_p=dropout
    )[0]
