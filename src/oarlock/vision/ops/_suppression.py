"""Choosing among boxes that overlap. The sizes of the results depend on the data."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..._core.dtypes import int64
from ..._core.tensor import Tensor
from ..._ops.arguments import as_int, as_ints
from ..._ops.operands import widen
from ..._primitives import suppression
from ..._primitives.elementwise import astype
from ..._primitives.movement import filled, iota
from ...nn.functional._operands import floating
from ._operands import shaped

__all__ = ["generate_proposals", "matrix_nms", "nms"]


def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Tensor:
    """The positions, best first, of the boxes that no better box of their category suppresses.

    Without `scores`, earlier boxes are better. Boxes outside `categories` are dropped.
    """
    count = shaped("nms", "boxes", floating("nms", boxes), "boxes", 4)[0]
    if (category_idxs is None) != (categories is None):
        raise ValueError("nms: give both category_idxs and categories, or neither.")
    limit = -1 if top_k is None else as_int("nms", top_k)
    if top_k is not None and limit < 0:
        raise ValueError(f"nms: top_k must not be negative, but got {limit}.")
    scores = -iota(size=count) if scores is None else scores
    labels = filled((count,), 0, int64) if category_idxs is None else category_idxs
    shaped("nms", "scores", scores, count)
    shaped("nms", "category_idxs", labels, count)
    wanted = (0,) if categories is None else as_ints("nms", categories)
    settings = {"threshold": float(iou_threshold), "categories": wanted, "limit": limit}
    return suppression.nms(widen(boxes), widen(scores), labels, **settings)


def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Lower the scores of overlapping boxes (Wang et al., 2020), and keep the best of each image.

    Returns rows of `(label, score, *box)`, their count for each image, and their boxes' positions.
    """
    name = "matrix_nms"
    images, count, _ = shaped(name, "bboxes", floating(name, bboxes), "images", "boxes", 4)
    shaped(name, "scores", floating(name, scores), images, "classes", count)
    out, counts, index = suppression.matrix_nms(
        widen(bboxes),
        widen(scores),
        thresholds=(float(score_threshold), float(post_threshold)),
        limits=as_ints(name, [nms_top_k, keep_top_k]),
        background=as_int(name, background_label),
        pixel=int(not normalized),
        sigma=float(gaussian_sigma) if use_gaussian else None,
    )
    out = astype(out, bboxes.dtype)
    return out, counts if return_rois_num else None, index if return_index else None


def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Faster R-CNN's proposals: move the best anchors, clip them, and drop small or covered ones.

    Returns the boxes, their scores, and their count for each image.
    """
    name = "generate_proposals"
    images, kinds, *cells = shaped(name, "scores", floating(name, scores), "N", "A", "H", "W")
    shaped(name, "bbox_deltas", bbox_deltas, images, 4 * kinds, *cells)
    shaped(name, "img_size", img_size, images, 2)
    count = kinds * math.prod(cells)
    anchors, variances = (widen(floating(name, x)).reshape([-1, 4]) for x in (anchors, variances))
    shaped(name, "the flattened anchors", anchors, count, 4)
    shaped(name, "the flattened variances", variances, count, 4)
    boxes, kept, counts = suppression.generate_proposals(
        widen(scores).transpose([0, 2, 3, 1]).reshape([images, count]),
        widen(bbox_deltas).transpose([0, 2, 3, 1]).reshape([images, count, 4]) * variances,
        astype(img_size, anchors.dtype),
        anchors,
        limits=tuple(n if n > 0 else -1 for n in as_ints(name, [pre_nms_top_n, post_nms_top_n])),
        threshold=float(nms_thresh),
        least=max(float(min_size), 1.0),
        eta=float(eta),
        pixel=int(pixel_offset),
    )
    return (
        astype(boxes, scores.dtype),
        astype(kept, scores.dtype),
        counts if return_rois_num else None,
    )
