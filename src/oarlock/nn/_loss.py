"""Losses, as layers."""

from __future__ import annotations

import functools

from . import functional as F
from ._factory import layer_for

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CTCLoss", "CosineEmbeddingLoss", "CrossEntropyLoss",
    "GaussianNLLLoss", "HingeEmbeddingLoss", "HuberLoss", "KLDivLoss", "L1Loss", "MSELoss",
    "MarginRankingLoss", "MultiLabelMarginLoss", "MultiLabelSoftMarginLoss", "MultiMarginLoss",
    "NLLLoss", "PoissonNLLLoss", "RNNTLoss", "SmoothL1Loss", "SoftMarginLoss", "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]  # fmt: skip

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
SmoothL1Loss = HuberLoss = _loss("SmoothL1Loss", F.smooth_l1_loss, "reduction delta is_huber name")
CosineEmbeddingLoss = _loss(
    "CosineEmbeddingLoss", F.cosine_embedding_loss, "margin reduction name", inputs=3
)
CTCLoss = _loss(
    "CTCLoss", F.ctc_loss, "blank reduction zero_infinity", inputs=4, extras="norm_by_times"
)
GaussianNLLLoss = _loss(
    "GaussianNLLLoss", F.gaussian_nll_loss, "full epsilon reduction name", inputs=3
)
HingeEmbeddingLoss = _loss("HingeEmbeddingLoss", F.hinge_embedding_loss, "margin reduction name")
MultiLabelMarginLoss = _loss("MultiLabelMarginLoss", F.multi_label_margin_loss, "reduction name")
MultiLabelSoftMarginLoss = _loss(
    "MultiLabelSoftMarginLoss", F.multi_label_soft_margin_loss, "weight reduction name"
)
MultiMarginLoss = _loss("MultiMarginLoss", F.multi_margin_loss, "p margin weight reduction name")
PoissonNLLLoss = _loss(
    "PoissonNLLLoss", F.poisson_nll_loss, "log_input full epsilon reduction name"
)
RNNTLoss = _loss("RNNTLoss", F.rnnt_loss, "blank fastemit_lambda reduction name", inputs=4)
SoftMarginLoss = _loss("SoftMarginLoss", F.soft_margin_loss, "reduction name")
TripletMarginLoss = _loss(
    "TripletMarginLoss", F.triplet_margin_loss, "margin p epsilon swap reduction name", inputs=3
)
TripletMarginWithDistanceLoss = _loss(
    "TripletMarginWithDistanceLoss",
    F.triplet_margin_with_distance_loss,
    "distance_function margin swap reduction name",
    inputs=3,
)
