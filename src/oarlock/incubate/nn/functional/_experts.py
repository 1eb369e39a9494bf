"""Mixtures of experts."""

from __future__ import annotations

from ...._core.errors import ShapeError
from ...._core.tensor import Tensor
from ...._ops import public as ops
from ...._ops.arguments import tensor_argument
from ...._ops.operands import widen
from ....nn.functional._operands import floating

__all__ = ["cal_aux_loss"]


def cal_aux_loss(
    gate_prob: Tensor,
    dispatch_mask: Tensor,
    tokens_mask: Tensor | None,
    dispatch_tokens_mask: Tensor | None,
    num_experts: int,
    use_group: bool,
    moe_k: int,
    clip_min: float,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """The loss that spreads tokens over experts, the number of tokens, and each expert's share.

    `gate_prob` has a row for each token, and `dispatch_mask` counts the tokens sent to each expert.
    Where `dispatch_tokens_mask` covers other ranks' tokens, the gradient is that of their mean.
    """
    name = "cal_aux_loss"
    gates, sent = widen(floating(name, gate_prob)), tensor_argument(name, dispatch_mask)
    if gates.ndim != 2 or sent.ndim not in (1, 2) or sent.shape[-1] != gates.shape[1]:
        raise ShapeError(
            f"{name}: gate_prob must be [tokens, experts], and dispatch_mask [experts] or "
            f"[rows, experts], but got {list(gates.shape)} and {list(sent.shape)}."
        )

    def counted(mask: Tensor) -> Tensor:
        return tensor_argument(name, mask).detach().astype(gates.dtype).sum().clip(min=clip_min)

    mask = tokens_mask if dispatch_tokens_mask is None else dispatch_tokens_mask
    tokens = counted(ops.ones_like(gates)) / num_experts if mask is None else counted(mask)
    shares = sent.detach().astype(gates.dtype).reshape([-1, gates.shape[1]]).sum(0) / tokens
    loss = (gates.sum(0) * shares).sum() * (num_experts / (moe_k if use_group else 1)) / tokens
    if tokens_mask is not None and mask is not None and mask.shape[0] != gates.shape[0]:
        loss = loss + loss.detach() * (tokens / counted(tokens_mask) - 1)
    dtype = gate_prob.dtype
    return loss.astype(dtype), tokens.astype(dtype), shares.astype(dtype)
