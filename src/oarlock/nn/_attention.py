"""Multi-head attention."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._core.dtypes import INTEGRAL, DTypeLike, as_dtype, bool_
from .._core.errors import ShapeError
from .._core.tensor import Tensor, constant
from .._core.views import as_whole
from .._ops.arguments import tensor_argument
from .._primitives.elementwise import astype, where
from .._primitives.movement import concat, filled, reshape
from ._common import Linear
from ._layer import Layer
from ._parameter import AttrLike
from .functional._attention import attend, swap_heads

__all__ = ["MultiHeadAttention"]

# Finite, so that a query that may look nowhere looks everywhere alike, as it does in Paddle.
_MASKED = -1e9


def additive_mask(attn_mask: Tensor | None, dtype: DTypeLike) -> Tensor | None:
    """The mask as numbers to add to the scores. A boolean or integer one is zero where it hides."""
    if attn_mask is None:
        return None
    dtype = as_dtype(dtype)
    if attn_mask.dtype._kind not in INTEGRAL:
        return astype(attn_mask, dtype)
    return where(astype(attn_mask, bool_), constant(0, dtype), constant(_MASKED, dtype))


class MultiHeadAttention(Layer):
    """Attention between projections of `[batch, length, features]`, in `num_heads` parts.

    The mask broadcasts to `[batch, heads, queries, keys]`. A floating one is added to the scores;
    a boolean or integer one is zero where a query may not look.
    """

    class Cache(NamedTuple):
        """The keys and values so far, `[batch, heads, length, width]`. Each call extends them."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """Keys and values that are projected once, and used in place of each call's own."""

        k: Tensor
        v: Tensor

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(
                f"MultiHeadAttention: embed_dim ({embed_dim}) must be a positive multiple of "
                f"num_heads ({num_heads})."
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(features, embed_dim, weight_attr=weight_attr, bias_attr=bias_attr)
            for features in (embed_dim, self.kdim, self.vdim, embed_dim)
        )

    def _heads(self, projection: Layer, x: Tensor) -> Tensor:
        if tensor_argument("MultiHeadAttention", x).ndim != 3:
            raise ShapeError(
                "MultiHeadAttention: query, key and value must be [batch, length, features], but "
                f"got {list(x._shape)}."
            )
        shape = (*x._shape[:2], self.num_heads, self.head_dim)
        return swap_heads(reshape(projection(x), shape=shape))

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projected keys and values, `[batch, heads, length, width]`."""
        return self._heads(self.k_proj, key), self._heads(self.v_proj, value)

    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: Any = Cache) -> Any:
        """A `StaticCache` of the projections, or a `Cache`, which is empty without `value`."""
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if value is not None:
            return self.Cache(key, value)
        shape = (key._shape[0], self.num_heads, 0, self.head_dim)
        return self.Cache(filled(shape, 0, key.dtype), filled(shape, 0, key.dtype))

    def _prepare_qkv(
        self, query: Tensor, key: Tensor, value: Tensor, cache: Cache | StaticCache | None = None
    ) -> tuple[Any, ...]:
        """The three projections in heads, then the cache if one is given. Libraries replace it."""
        q = self._heads(self.q_proj, query)
        if isinstance(cache, self.StaticCache):
            return q, *cache, cache
        k, v = self.compute_kv(key, value)
        if cache is None:
            return q, k, v
        cache = self.Cache(concat(cache.k, k, axis=2), concat(cache.v, v, axis=2))
        return q, *cache, cache

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Cache | StaticCache | None = None,
    ) -> Any:
        """The result, then the weights if `need_weights`, then the cache if one is given."""
        key, value = (query if x is None else x for x in (key, value))
        q, k, v, *caches = self._prepare_qkv(query, key, value, cache)
        mixed, weights = attend(
            q,
            k,
            v,
            additive_mask(attn_mask, q.dtype),
            scale=self.head_dim**-0.5,
            dropout_p=self.dropout if self.training else 0.0,
            need_weights=self.need_weights,
        )
        result = self.out_proj(
            reshape(as_whole(swap_heads(mixed)), shape=(*query._shape[:2], self.embed_dim))
        )
        extras = [weights] * bool(self.need_weights) + caches
        return (result, *extras) if extras else result
