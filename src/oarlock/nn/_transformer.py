"""The Transformer, and the encoder and decoder that it is made of."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

from .._core.tensor import Tensor
from .._ops.arguments import as_int
from .._ops.public import full, triu
from . import functional
from ._attention import MultiHeadAttention
from ._common import Dropout, Linear
from ._containers import LayerList
from ._layer import Layer
from ._norm import LayerNorm
from ._parameter import AttrLike, ParamAttr

__all__ = [
    "MultiHeadAttention",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]


def per_part(name: str, attr: Any, parts: int) -> list[Any]:
    """One parameter attribute for each attention and one for the feed-forward part."""
    if isinstance(attr, (list, tuple)):
        if len(attr) != parts:
            raise ValueError(f"{name}: expected {parts} parameter attributes, but got {len(attr)}.")
        return list(attr)
    attrs = [copy.copy(attr) for _ in range(parts)]
    if isinstance(attr, ParamAttr) and attr.name:
        for index, each in enumerate(attrs):
            each.name = f"{attr.name}_{index}"
    return attrs


class _Block(Layer):
    """Attentions and then a feed-forward part, each with dropout, a residual and a norm."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: AttrLike | Sequence[AttrLike] = None,
        bias_attr: AttrLike | Sequence[AttrLike] = None,
        layer_norm_eps: float = 1e-05,
    ) -> None:
        config = {key: value for key, value in locals().items() if key not in ("self", "__class__")}
        super().__init__()
        self._config = config  # From which a stack makes more layers like this one.
        name, parts = type(self).__name__, len(self._attentions) + 1
        if not hasattr(functional, activation):
            raise ValueError(f"{name}: there is no activation called {activation!r}.")
        self.activation = getattr(functional, activation)
        self.normalize_before = normalize_before
        *attention_attrs, dense_attrs = (
            {"weight_attr": weight, "bias_attr": bias}
            for weight, bias in zip(*(per_part(name, a, parts) for a in (weight_attr, bias_attr)))
        )
        rate = dropout if attn_dropout is None else attn_dropout
        for key, attrs in zip(self._attentions, attention_attrs):
            setattr(self, key, MultiHeadAttention(d_model, nhead, rate, **attrs))
        self.linear1 = Linear(d_model, dim_feedforward, **dense_attrs)
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **dense_attrs)
        for part in range(1, parts + 1):
            setattr(self, f"norm{part}", LayerNorm(d_model, layer_norm_eps))
        for part in range(1, parts + 1):
            setattr(self, f"dropout{part}", Dropout(dropout))

    def _attend(
        self,
        attention: Layer,
        norm: Layer,
        dropout: Layer,
        x: Tensor,
        memory: Tensor | None,
        mask: Tensor | None,
        cache: Any,
    ) -> tuple[Tensor, Any]:
        query = norm(x) if self.normalize_before else x
        source = query if memory is None else memory
        change = attention(query, source, source, mask, cache)
        if cache is not None:
            change, cache = change
        x = x + dropout(change)
        return x if self.normalize_before else norm(x), cache

    def _feed_forward(self, norm: Layer, dropout: Layer, x: Tensor) -> Tensor:
        hidden = self.activation(self.linear1(norm(x) if self.normalize_before else x))
        x = x + dropout(self.linear2(self.dropout(hidden)))
        return x if self.normalize_before else norm(x)


class TransformerEncoderLayer(_Block):
    """Self-attention, then a feed-forward part. Given a cache, it also returns the new one."""

    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        x, cache = self._attend(
            self.self_attn, self.norm1, self.dropout1, src, None, src_mask, cache
        )
        x = self._feed_forward(self.norm2, self.dropout2, x)
        return x if cache is None else (x, cache)

    def gen_cache(self, src: Tensor) -> MultiHeadAttention.Cache:
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_Block):
    """Self-attention, attention to `memory`, then a feed-forward part. Its cache is a pair."""

    _attentions = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        past, fixed = cache or (None, None)
        x, past = self._attend(self.self_attn, self.norm1, self.dropout1, tgt, None, tgt_mask, past)
        x, fixed = self._attend(
            self.cross_attn, self.norm2, self.dropout2, x, memory, memory_mask, fixed
        )
        x = self._feed_forward(self.norm3, self.dropout3, x)
        return x if cache is None else (x, (past, fixed))

    def gen_cache(self, memory: Tensor) -> tuple[Any, Any]:
        fixed = self.cross_attn.gen_cache(memory, memory, MultiHeadAttention.StaticCache)
        return self.self_attn.gen_cache(memory), fixed


class _Stack(Layer):
    """A given layer, freshly initialised ones like it, and an optional final norm."""

    def __init__(self, first: Layer, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        self.layers = LayerList(
            [type(first)(**first._config) if index else first for index in range(num_layers)]
        )
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, cache: Sequence[Any] | None, *args: Any, **masks: Any) -> Any:
        caches = []
        for index, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *args, **masks)
            else:
                x, extended = layer(x, *args, **masks, cache=cache[index])
                caches.append(extended)
        if self.norm is not None:
            x = self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Stack):
    """`num_layers` encoder layers in a row."""

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        return self._run(src, cache, src_mask=src_mask)

    def gen_cache(self, src: Tensor) -> list[Any]:
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Stack):
    """`num_layers` decoder layers in a row."""

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        return self._run(tgt, cache, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """A pair of caches for each layer or, with `do_zip`, a pair of tuples over the layers."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches)) if do_zip else caches


def _for_encoder_and_decoder(attr: Any) -> tuple[Any, Any]:
    """A list is for self-attention, cross-attention and feed-forward; a shorter one repeats."""
    if not isinstance(attr, (list, tuple)):
        return attr, attr
    if not 1 <= len(attr) <= 3:
        raise ValueError(f"Transformer: expected 1 to 3 parameter attributes, but got {len(attr)}.")
    return [attr[0], attr[-1]], [attr[0]] * (3 - len(attr)) + list(attr)


class Transformer(Layer):
    """An encoder, and a decoder that attends to its result (Vaswani et al., 2017)."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: AttrLike | Sequence[AttrLike] = None,
        bias_attr: AttrLike | Sequence[AttrLike] = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        sizes = (d_model, nhead, dim_feedforward)
        settings = (*sizes, dropout, activation, attn_dropout, act_dropout, normalize_before)
        weights, biases = map(_for_encoder_and_decoder, (weight_attr, bias_attr))
        if custom_encoder is None:
            encoding = TransformerEncoderLayer(*settings, weights[0], biases[0])
            custom_encoder = TransformerEncoder(encoding, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            decoding = TransformerDecoderLayer(*settings, weights[1], biases[1])
            custom_decoder = TransformerDecoder(decoding, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead = d_model, nhead

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int) -> Tensor:
        """An added mask by which each position sees only itself and those before it."""
        size = as_int("generate_square_subsequent_mask", length)
        return triu(full([size, size], -math.inf), 1)
