"""Losses, as layers."""

from __future__ import annotations

import functools

from . import functional as F
from ._factory import layer_for

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MarginRankingLoss",
    "NLLLoss",
    "SmoothL1Loss",
]

_loss = functools.partial(layer_for, inputs=2, prefix="", quiet=True)

BCELoss = _loss("BCELoss", F.binary_cross_entropy, "weight reduction name")
BCEWithLogitsLoss = _loss(
    "BCEWithLogitsLoss", F.binary_cross_entropy_with_logits, "weight reduction pos_weight name"
)
CrossEntropyLoss = _loss(
    "CrossEntropyLoss",
    F.cross_entropy,
    "weight ignore_index reduction soft_label axis use_softmax label_smoothing name",
)
KLDivLoss = _loss("KLDivLoss", F.kl_div, "reduction log_target")
L1Loss = _loss("L1Loss", F.l1_loss, "reduction name")
MarginRankingLoss = _loss(
    "MarginRankingLoss", F.margin_ranking_loss, "margin reduction name", inputs=3
)
MSELoss = _loss("MSELoss", F.mse_loss, "reduction")
NLLLoss = _loss("NLLLoss", F.nll_loss, "weight ignore_index reduction name")
SmoothL1Loss = _loss("SmoothL1Loss", F.smooth_l1_loss, "reduction delta is_huber name")
