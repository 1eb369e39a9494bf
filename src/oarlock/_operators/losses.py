"""Losses, and attention."""

from __future__ import annotations

import math

from .._core.dims import surely
from .._core.tensor import Tensor
from .._ops import public as ops
from ..nn import functional as F
from .table import Effect, define, define_all, give, implements


@implements(
    "cross_entropy_with_softmax",
    old="softmax_with_cross_entropy cross_entropy2",
    serves="cross_entropy",
)
def _cross_entropy(
    x: Tensor,
    label: Tensor,
    *,
    soft_label: bool,
    use_softmax: bool,
    numeric_stable_mode: bool,
    ignore_index: int,
    axis: int,
) -> tuple[Tensor, ...]:
    logs = F.log_softmax(x, axis) if use_softmax else ops.log(x)
    if soft_label:
        loss = -(label * logs).sum(axis, keepdim=True)
    else:
        counts = label != ignore_index
        picked = ops.take_along_axis(logs, label * counts.astype(label.dtype), axis, False)
        loss = ops.where(counts, -picked, 0.0)
    return F.softmax(x, axis) if use_softmax else x, loss


@implements("sigmoid_cross_entropy_with_logits", serves="binary_cross_entropy_with_logits")
def _sigmoid_cross_entropy(
    x: Tensor, label: Tensor, weight: Tensor | None, *, normalize: bool, ignore_index: int
) -> Tensor:
    """`weight` is not the function's `pos_weight`, but `1 + label * (pos_weight - 1)`."""
    counts = label != ignore_index
    loss = F.binary_cross_entropy_with_logits(x, label, reduction="none")
    loss = loss if weight is None else loss - (weight - 1) * F.log_sigmoid(x)
    loss = ops.where(counts, loss, 0.0)
    return loss / counts.sum().astype(x.dtype).clip(1e-5) if normalize else loss


@implements("warpctc", serves="ctc_loss")
def _ctc(
    x: Tensor,
    label: Tensor,
    x_lengths: Tensor,
    label_lengths: Tensor,
    *,
    blank: int,
    norm_by_times: bool,
) -> Tensor:
    return F.ctc_loss(x, label, x_lengths, label_lengths, blank, "none", norm_by_times)[:, None]


@implements(
    "flash_attn", serves="flash_attention scaled_dot_product_attention", effect=Effect.DRAWS
)
def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    seed: Tensor | None,
    mask: Tensor | None,
    *,
    dropout: float,
    causal: bool,
    return_softmax: bool,
    is_test: bool,
    rng_name: str,
) -> Tensor:
    """Paddle has this operator only on GPUs, where a causal mask ends at the last key."""
    if seed is not None or rng_name:
        raise NotImplementedError("Oarlock's flash_attn takes no seed.")
    if causal and (mask is not None or not surely(q.shape[1] == k.shape[1])):
        seen = ops.arange(k.shape[1]) <= ops.arange(k.shape[1] - q.shape[1], k.shape[1])[:, None]
        mask, causal = seen if mask is None else ops.where(seen, mask, -math.inf), False
    return F.scaled_dot_product_attention(q, k, v, mask, dropout, causal, not is_test)


@implements("nll_loss")
def _nll_loss(
    x: Tensor, label: Tensor, weight: Tensor | None, *, ignore_index: int, reduction: str
) -> Tensor:
    return F.nll_loss(x, label, weight, ignore_index, reduction)


@implements("accuracy")
def _accuracy(best: Tensor, classes: Tensor, label: Tensor) -> tuple[Tensor, ...]:
    """The share of rows whose label is among their `classes`, their number, and that of all."""
    hits = (classes == label.reshape([-1, 1])).any(1)
    total = ops.full([], hits.shape[0], "int32")
    return hits.astype("float32").mean(), hits.sum().astype("int32"), total


define_all(
    label_smooth=lambda x, prior, *, epsilon: F.label_smooth(x, prior, epsilon),
    log_loss=lambda x, label, *, epsilon: F.log_loss(x, label, epsilon),
)


define(
    "bce_loss",
    lambda x, label: F.binary_cross_entropy(x, label, reduction="none"),
    serves="binary_cross_entropy",
)
define(
    "huber_loss",
    lambda x, label, *, delta: (F.smooth_l1_loss(x, label, "none", delta), label - x),
    serves="smooth_l1_loss",
)
define(
    "kldiv_loss",
    lambda x, label, *, reduction, log_target=False: F.kl_div(x, label, reduction, log_target),
    serves="kl_div",
)
give(flash_attn=4, huber_loss=1, nll_loss=2)
