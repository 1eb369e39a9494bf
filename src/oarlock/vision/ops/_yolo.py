"""The boxes and the loss of YOLOv3's heads (Redmon and Farhadi, 2018)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.dtypes import int64
from ..._core.tensor import Tensor, literal
from ..._core.views import detach
from ..._ops.arithmetic import maximum, minimum
from ..._ops.joining import concat
from ..._primitives.elementwise import astype, keep, like, where
from ..._primitives.indexing import gather, scatter
from ..._primitives.movement import iota
from ...nn.functional import binary_cross_entropy_with_logits, sigmoid
from ...nn.functional._operands import ensure_none, floating, integers
from ._operands import shaped

__all__ = ["yolo_box", "yolo_loss"]


def _table(values: Any, x: Tensor) -> Tensor:
    return astype(literal(np.array(values, float)), x.dtype)


def _pairs(name: str, anchors: Sequence[int]) -> np.ndarray:
    if not len(anchors) or len(anchors) % 2:
        raise ValueError(f"{name}: anchors must list widths and heights, but got {anchors!r}.")
    return np.reshape(anchors, (-1, 2))


def _by_cell(x: Tensor, anchors: int) -> Tensor:
    """The head's output as `[images, anchors, height, width, numbers]`."""
    images, channels, *cells = x._shape
    return x.reshape([images, anchors, channels // anchors, *cells]).transpose([0, 1, 3, 4, 2])


def _decoded(head: Tensor, anchors: np.ndarray, stride: int, scale: float) -> tuple[Tensor, Tensor]:
    """The centre and the size of each predicted box, as shares of the image."""
    cells = np.array(head._shape[3:1:-1])
    corners = _table(np.indices(cells.tolist()).T, head)
    centre = (corners + (sigmoid(head[..., :2]) - 0.5) * scale + 0.5) / _table(cells, head)
    return centre, head[..., 2:4].exp() * _table(anchors[:, None, None] / (stride * cells), head)


def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """The boxes, in pixels of `img_size`, and their scores for each class.

    Both are zero where the confidence is below `conf_thresh`.
    """
    name, sizes = "yolo_box", _pairs("yolo_box", anchors)
    count = len(sizes)
    channels = count * (5 + class_num + iou_aware)
    images = shaped(name, "x", floating(name, x), "images", channels, "height", "width")[0]
    shaped(name, "img_size", img_size, images, 2)
    head = _by_cell(x[:, count:] if iou_aware else x, count)
    confidence = sigmoid(head[..., 4:5])
    if iou_aware:
        quality = sigmoid(x[:, :count]).unsqueeze(-1)
        confidence = confidence ** (1 - iou_aware_factor) * quality**iou_aware_factor
    centre, size = _decoded(head, sizes, downsample_ratio, scale_x_y)
    extent = astype(img_size, x.dtype).flip(1).reshape([images, 1, 1, 1, 2])
    near, far = (centre - size / 2) * extent, (centre + size / 2) * extent
    if clip_bbox:
        near, far = near.clip(min=0), minimum(far, extent - 1)
    sure = confidence >= conf_thresh
    boxes, scores = concat([near, far], -1), confidence * sigmoid(head[..., 5:])
    return keep(sure, boxes).flatten(1, 3), keep(sure, scores).flatten(1, 3)


def _overlap(centre: Any, size: Tensor, other_centre: Any, other_size: Tensor) -> Tensor:
    far = minimum(centre + size / 2, other_centre + other_size / 2)
    shared = (far - maximum(centre - size / 2, other_centre - other_size / 2)).clip(min=0).prod(-1)
    return shared / (size.prod(-1) + other_size.prod(-1) - shared)


def _entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, targets, reduction="none")


def yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Tensor | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Tensor:
    """The loss of each image, for the head that has the anchors which `anchor_mask` lists.

    `gt_box` holds centres and sizes as shares of the image, and an empty box is padding. A true
    box belongs to the anchor that is most like it, in the cell that has its centre.
    """
    name, sizes = "yolo_loss", _pairs("yolo_loss", anchors)
    own = list(anchor_mask)
    if not own or not 0 <= min(own) <= max(own) < len(sizes):
        raise ValueError(f"{name}: anchor_mask {own} does not pick from {len(sizes)} anchors.")
    channels = len(own) * (5 + class_num)
    images, _, height, width = shaped(name, "x", floating(name, x), "N", channels, "H", "W")
    count = shaped(name, "gt_box", gt_box, images, "boxes", 4)[1]
    shaped(name, "gt_label", integers(name, "label", gt_label), images, count)
    if gt_score is not None:
        shaped(name, "gt_score", gt_score, images, count)
    head, cells = _by_cell(x, len(own)), _table([width, height], x)
    centre, size = astype(detach(gt_box), x.dtype).split(2, -1)
    real = (size >= 1e-6).all(-1)
    size = where(real.unsqueeze(-1), size, like(size, 1))

    # Each true box is matched with one prediction, unless its anchor is another head's.
    shapes = _table(sizes / downsample_ratio, x) / cells
    best = _overlap(0, size.unsqueeze(2), 0, shapes).argmax(-1)
    slots = literal(
        np.array([own.index(i) if i in own else -1 for i in range(len(sizes))], np.int64)
    )
    slot = gather(slots, best)
    matched = real & (slot >= 0)
    unknown = matched & ((gt_label < 0) | (gt_label >= class_num))
    ensure_none(unknown, f"{name}: each label must be from 0 to {class_num - 1}.")
    cell = minimum((centre * cells).floor().clip(min=0), cells - 1)
    column, row = astype(cell, int64).unbind(-1)
    image, place = iota(size=images).unsqueeze(1), (slot * height + row) * width + column
    flat = head.flatten(1, 3)
    chosen = gather(flat, image, keep(matched, place))
    score = astype(matched, x.dtype) * (
        1 if gt_score is None else astype(detach(gt_score), x.dtype)
    )

    misplaced = _entropy(chosen[..., :2], centre * cells - cell)
    misshapen = (chosen[..., 2:4] - (size / gather(shapes, best)).log()).abs()
    smoothing = min(1 / class_num, 1 / 40) if use_label_smooth else 0
    right = astype(astype(gt_label, int64).unsqueeze(-1) == iota(size=class_num), x.dtype)
    mislabelled = _entropy(chosen[..., 5:], right * (1 - 2 * smoothing) + smoothing)
    per_box = (misplaced + misshapen).sum(-1) * (2 - size.prod(-1)) + mislabelled.sum(-1)

    # A prediction should be sure if it is matched, and unsure if it is far from every true box.
    guesses = _decoded(detach(head), sizes[own], downsample_ratio, scale_x_y)
    guessed_centre, guessed_size = (each.flatten(1, 3).unsqueeze(2) for each in guesses)
    overlap = _overlap(guessed_centre, guessed_size, centre.unsqueeze(1), size.unsqueeze(1))
    near = ((overlap > ignore_thresh) & real.unsqueeze(1)).any(-1)
    marks = -astype(near, x.dtype)
    marks = concat([marks, marks[:, :1]], 1)  # Boxes without a match write to a spare place.
    marks = scatter(marks, score, image, where(matched, place, like(place, -1)), add=False)[:, :-1]
    present = marks > 1e-5
    weight = where(present, marks, astype(marks > -0.5, x.dtype))
    per_cell = _entropy(flat[..., 4], astype(present, x.dtype))
    return (per_box * score).sum(1) + (per_cell * weight).sum(1)
