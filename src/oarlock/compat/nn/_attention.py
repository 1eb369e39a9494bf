"""Multi-head attention with PyTorch's arguments, masks and weights."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from ... import nn
from ..._core.dtypes import DTypeLike, bool_
from ..._core.tensor import Tensor
from ..._primitives.elementwise import astype, like, where
from ..._primitives.movement import broadcast, concat
from ...nn.functional._attention import attend, swap_heads
from . import functional
from ._layers import Linear

__all__ = ["MultiheadAttention"]


class MultiheadAttention(nn.Layer):
    """Attention on `[length, batch, width]`, or with `batch_first`, or with no batch axis."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(
                f"MultiheadAttention: {embed_dim} does not divide by {num_heads} heads."
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        create = functools.partial(self.create_parameter, dtype=dtype, device=device)
        shapes = {
            "q": (embed_dim, embed_dim),
            "k": (embed_dim, self.kdim),
            "v": (embed_dim, self.vdim),
        }
        if self.kdim == self.vdim == embed_dim:
            shapes = {"in": (3 * embed_dim, embed_dim)}
        for part in ("in", *"qkv"):
            setattr(self, f"{part}_proj_weight", create(shapes[part]) if part in shapes else None)
        for part in ("in", *"qkv"):
            wanted = bias and part in shapes
            setattr(
                self,
                f"{part}_proj_bias",
                create(shapes[part][:1], is_bias=True) if wanted else None,
            )
        self.bias_k, self.bias_v = (
            create([1, 1, embed_dim]) if add_bias_kv else None for _ in "kv"
        )
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if self.out_proj.bias is not None:
            nn.initializer.Constant(0)(self.out_proj.bias)

    def _projections(self, kind: str) -> list[Any]:
        packed = getattr(self, f"in_proj_{kind}")
        if packed is None:
            return [getattr(self, f"{part}_proj_{kind}") for part in "qkv"]
        return packed.tensor_split(3)

    def _heads(self, x: Tensor, weight: Tensor, bias: Tensor | None, *extras: Tensor) -> Tensor:
        """The projection of `[batch, length, width]`, with `extras` as further positions."""
        x = functional.linear(x, weight, bias)
        if extras:
            x = concat(
                x, *(broadcast(e, shape=(len(x), 1, self.embed_dim)) for e in extras), axis=1
            )
        return swap_heads(x.unflatten(2, [self.num_heads, self.head_dim]))

    def _mask(
        self, query: Tensor, added: int, padding: Tensor | None, *pairs: Tensor | None
    ) -> Any:
        """What is added to the scores. The last `added` keys are open to all."""
        masks = [] if padding is None else [padding.reshape([len(query), 1, 1, -1])]
        for mask in pairs:
            if mask is not None:
                masks.append(mask.unflatten(0, [-1, self.num_heads]) if mask.ndim == 3 else mask)
        if not masks:
            return None
        closed, opened = like(query, -math.inf), like(query, 0)
        masks = [
            where(m, closed, opened) if m.dtype is bool_ else astype(m, query.dtype) for m in masks
        ]
        mask = functools.reduce(operator.add, masks)
        return functional.pad(mask, [0, added]) if added else mask

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, and the weights or None. A boolean mask is true where not to look.

        With `is_causal`, query `i` sees no key after key `i`, whatever else the masks hide.
        """
        batched = query.ndim == 3
        turned = batched and not self.batch_first
        inputs = [
            x.swapaxes(0, 1) if turned else x if batched else x[None] for x in (query, key, value)
        ]
        zero = [like(query, 0)] if self.add_zero_attn else []
        extras = [[], *(zero if e is None else [e, *zero] for e in (self.bias_k, self.bias_v))]
        parts = zip(inputs, self._projections("weight"), self._projections("bias"), extras)
        q, k, v = (self._heads(x, weight, bias, *more) for x, weight, bias, more in parts)
        lengths = [x._shape[1] for x in inputs[:2]]
        later = q.new_ones(lengths, dtype=bool_).triu(1) if is_causal else None
        result, weights = attend(
            q,
            k,
            v,
            self._mask(q, len(extras[1]), key_padding_mask, attn_mask, later),
            scale=self.head_dim**-0.5,
            dropout_p=self.dropout if self.training else 0.0,
            need_weights=need_weights,
        )
        result = self.out_proj(swap_heads(result).flatten(2))
        result = result.swapaxes(0, 1) if turned else result if batched else result[0]
        if weights is None or not need_weights:
            return result, None
        weights = weights.mean(1) if average_attn_weights else weights
        return result, weights if batched else weights[0]
