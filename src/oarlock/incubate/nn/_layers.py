"""The fused layers. Tensor parallelism (`nranks`, `ring_id`) is not supported."""

from __future__ import annotations

from typing import Any

from ..._core.dtypes import default_float
from ..._core.tensor import Tensor
from ...nn import Layer
from ...nn import functional as F
from ...nn._factory import layer_for
from ...nn._parameter import AttrLike
from ...nn._transformer import per_part
from ...nn.functional._operands import refuse
from ...nn.initializer import Constant
from . import functional as fused

__all__ = [
    "FusedBiasDropoutResidualLayerNorm", "FusedDropout", "FusedDropoutAdd", "FusedFeedForward",
    "FusedLinear", "FusedMultiHeadAttention", "FusedTransformerEncoderLayer",
]  # fmt: skip

FusedDropout = layer_for("FusedDropout", F.dropout, "p axis mode name", prefix="")
FusedDropoutAdd = layer_for(
    "FusedDropoutAdd", fused.fused_dropout_add, "p mode name", inputs=2, prefix=""
)
FusedDropout.__module__ = FusedDropoutAdd.__module__ = __name__  # Where pickle finds them.


def _require_positive(layer: Layer, **sizes: int) -> None:
    for keyword, size in sizes.items():
        if size < 1:
            raise ValueError(f"{type(layer).__name__}: {keyword} must be positive, but got {size}.")


class _Fused(Layer):
    def __init__(self, nranks: int = 1, ring_id: int = -1) -> None:
        super().__init__(dtype=default_float()._label)
        refuse(type(self).__name__, nranks=nranks != 1, ring_id=ring_id >= 0)

    def _affine(self, shape: list[int], outputs: list[int], *attrs: AttrLike) -> tuple[Any, Any]:
        weight = self.create_parameter(shape, attrs[0])
        return weight, self.create_parameter(outputs, attrs[1], is_bias=True)

    def _norm(self, size: int, used: bool, *attrs: AttrLike) -> tuple[Any, Any]:
        if not used:
            return None, None
        scale = self.create_parameter([size], attrs[0], default_initializer=Constant(1.0))
        return scale, self.create_parameter([size], attrs[1], is_bias=True)


class FusedLinear(_Fused):
    """`Linear`. With `transpose_weight`, the weight is [out_features, in_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        transpose_weight: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.transpose_weight, self.name = transpose_weight, name
        shape = [out_features, in_features] if transpose_weight else [in_features, out_features]
        self.weight, self.bias = self._affine(shape, [out_features], weight_attr, bias_attr)

    def forward(self, input: Tensor) -> Tensor:
        return fused.fused_linear(input, self.weight, self.bias, self.transpose_weight)


class FusedBiasDropoutResidualLayerNorm(_Fused):
    """`layer_norm(residual + dropout(x + bias))`."""

    def __init__(
        self,
        embed_dim: int,
        dropout_rate: float = 0.5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        epsilon: float = 1e-05,
        name: str | None = None,
    ) -> None:
        super().__init__()
        _require_positive(self, embed_dim=embed_dim)
        self.embed_dim, self.dropout_rate, self._epsilon = embed_dim, dropout_rate, epsilon
        self.linear_bias = self.create_parameter([embed_dim], bias_attr, is_bias=True)
        self.ln_scale, self.ln_bias = self._norm(embed_dim, True, weight_attr, bias_attr)

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        parameters = (self.linear_bias, self.ln_scale, self.ln_bias)
        settings = (self.dropout_rate, self._epsilon, self.training)
        return fused.fused_bias_dropout_residual_layer_norm(x, residual, *parameters, *settings)


class FusedMultiHeadAttention(_Fused):
    """Self-attention with its residual and its normalisation."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout_rate: float = 0.5,
        attn_dropout_rate: float = 0.5,
        kdim: int | None = None,
        vdim: int | None = None,
        normalize_before: bool = False,
        need_weights: bool = False,
        qkv_weight_attr: AttrLike = None,
        qkv_bias_attr: AttrLike = None,
        linear_weight_attr: AttrLike = None,
        linear_bias_attr: AttrLike = None,
        pre_ln_scale_attr: AttrLike = None,
        pre_ln_bias_attr: AttrLike = None,
        ln_scale_attr: AttrLike = None,
        ln_bias_attr: AttrLike = None,
        epsilon: float = 1e-05,
        nranks: int = 1,
        ring_id: int = -1,
        transpose_qkv_wb: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(nranks, ring_id)
        kind, size, same = type(self).__name__, embed_dim, (None, embed_dim)
        refuse(kind, need_weights=need_weights, kdim=kdim not in same, vdim=vdim not in same)
        _require_positive(self, embed_dim=size, num_heads=num_heads)
        if size % num_heads:
            raise ValueError(f"{kind}: embed_dim ({size}) must divide into {num_heads} heads.")
        self.embed_dim, self.num_heads, self.head_dim = size, num_heads, size // num_heads
        self.dropout_rate, self.attn_dropout_rate = dropout_rate, attn_dropout_rate
        self.normalize_before, self.transpose_qkv_wb = normalize_before, transpose_qkv_wb
        self._epsilon = epsilon
        outputs = [3 * size] if transpose_qkv_wb else [3, num_heads, self.head_dim]
        shape = [size, *outputs] if transpose_qkv_wb else [*outputs, size]
        self.qkv_weight, self.qkv_bias = self._affine(
            shape, outputs, qkv_weight_attr, qkv_bias_attr
        )
        self.linear_weight, self.linear_bias = self._affine(
            [size, size], [size], linear_weight_attr, linear_bias_attr
        )
        self.pre_ln_scale, self.pre_ln_bias = self._norm(
            size, normalize_before, pre_ln_scale_attr, pre_ln_bias_attr
        )
        self.ln_scale, self.ln_bias = self._norm(
            size, not normalize_before, ln_scale_attr, ln_bias_attr
        )

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Tensor | None = None,
    ) -> Any:
        if any(other is not None and other is not query for other in (key, value)):
            raise NotImplementedError("FusedMultiHeadAttention: key and value must be the query.")
        return fused.fused_multi_head_attention(
            query,
            self.qkv_weight,
            self.linear_weight,
            pre_layer_norm=self.normalize_before,
            pre_ln_scale=self.pre_ln_scale,
            pre_ln_bias=self.pre_ln_bias,
            ln_scale=self.ln_scale,
            ln_bias=self.ln_bias,
            pre_ln_epsilon=self._epsilon,
            qkv_bias=self.qkv_bias,
            linear_bias=self.linear_bias,
            cache_kv=cache,
            attn_mask=attn_mask,
            dropout_rate=self.dropout_rate,
            attn_dropout_rate=self.attn_dropout_rate,
            ln_epsilon=self._epsilon,
            training=self.training,
            num_heads=self.num_heads,
            transpose_qkv_wb=self.transpose_qkv_wb,
        )


class FusedFeedForward(_Fused):
    """A transformer's feed-forward part, with its residual and its normalisation."""

    def __init__(
        self,
        d_model: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        epsilon: float = 1e-05,
        activation: str = "relu",
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        linear1_weight_attr: AttrLike = None,
        linear1_bias_attr: AttrLike = None,
        linear2_weight_attr: AttrLike = None,
        linear2_bias_attr: AttrLike = None,
        ln1_scale_attr: AttrLike = None,
        ln1_bias_attr: AttrLike = None,
        ln2_scale_attr: AttrLike = None,
        ln2_bias_attr: AttrLike = None,
        nranks: int = 1,
        ring_id: int = -1,
        name: str | None = None,
    ) -> None:
        super().__init__(nranks, ring_id)
        _require_positive(self, d_model=d_model, dim_feedforward=dim_feedforward)
        self._dropout_rate, self._epsilon, self._act_method = dropout_rate, epsilon, activation
        self._act_dropout_rate = dropout_rate if act_dropout_rate is None else act_dropout_rate
        self._normalize_before, shape = normalize_before, [d_model, dim_feedforward]
        self._linear1_weight, self._linear1_bias = self._affine(
            shape, shape[1:], linear1_weight_attr, linear1_bias_attr
        )
        self._linear2_weight, self._linear2_bias = self._affine(
            shape[::-1], shape[:1], linear2_weight_attr, linear2_bias_attr
        )
        self._ln1_scale, self._ln1_bias = self._norm(
            d_model, normalize_before, ln1_scale_attr, ln1_bias_attr
        )
        self._ln2_scale, self._ln2_bias = self._norm(
            d_model, not normalize_before, ln2_scale_attr, ln2_bias_attr
        )

    def forward(self, src: Tensor, cache: None = None) -> Tensor:
        refuse("FusedFeedForward", cache=cache)
        weights = (self._linear1_weight, self._linear2_weight)
        biases = (self._linear1_bias, self._linear2_bias)
        norms = (self._ln1_scale, self._ln1_bias, self._ln2_scale, self._ln2_bias)
        return fused.fused_feedforward(
            src,
            *(*weights, *biases, *norms),
            dropout1_rate=self._act_dropout_rate,
            dropout2_rate=self._dropout_rate,
            activation=self._act_method,
            ln1_epsilon=self._epsilon,
            ln2_epsilon=self._epsilon,
            pre_layer_norm=self._normalize_before,
            training=self.training,
        )


class FusedTransformerEncoderLayer(Layer):
    """`FusedMultiHeadAttention`, then `FusedFeedForward`. An attribute may be a pair, for each."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        activation: str = "relu",
        attn_dropout_rate: float | None = None,
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        self.normalize_before = normalize_before
        first, second = zip(
            *(per_part(type(self).__name__, x, 2) for x in (weight_attr, bias_attr))
        )
        rates = (dropout_rate, dropout_rate if attn_dropout_rate is None else attn_dropout_rate)
        self.fused_attn = FusedMultiHeadAttention(
            d_model, nhead, *rates, None, None, normalize_before, False, *first * 4
        )
        settings = (dropout_rate, 1e-5, activation, act_dropout_rate, normalize_before)
        self.ffn = FusedFeedForward(d_model, dim_feedforward, *settings, *second * 2)

    def forward(
        self, src: Tensor, src_mask: Tensor | None = None, cache: Tensor | None = None
    ) -> Any:
        attended = self.fused_attn(src, attn_mask=src_mask, cache=cache)
        return self.ffn(attended) if cache is None else (self.ffn(attended[0]), attended[1])
