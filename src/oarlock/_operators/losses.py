"""Losses, and attention."""

from __future__ import annotations

from .._core.tensor import Tensor
from .._ops import public as ops
from ..nn import functional as F
from .table import Effect, define, implements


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
    x: Tensor, label: Tensor, pos_weight: Tensor | None, *, normalize: bool, ignore_index: int
) -> Tensor:
    counts = label != ignore_index
    loss = F.binary_cross_entropy_with_logits(x, label, reduction="none", pos_weight=pos_weight)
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
    if seed is not None or rng_name or (causal and q.shape[1] != k.shape[1]):
        raise NotImplementedError(
            "Oarlock's flash_attn takes no seed, and no causal mask over unequal lengths."
        )
    return F.scaled_dot_product_attention(q, k, v, mask, dropout, causal, not is_test)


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
