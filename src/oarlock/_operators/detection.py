"""The operators of detection models."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.errors import ShapeError
from .._core.tensor import Tensor, literal
from .._ops import public as tensors
from .._ops.operands import widen
from .._primitives import suppression
from ..nn.functional._operands import floating
from ..vision import ops
from ..vision.ops._operands import shaped
from .table import define_all, implements


def _counts_of(boxes: Tensor, counts: Tensor | None) -> Tensor:
    """Without counts, there is one image."""
    return tensors.full([1], boxes.shape[0], "int32") if counts is None else counts


@implements("multiclass_nms3")
def _multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    counts: Tensor | None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float,
    normalized: bool,
    nms_eta: float,
    background_label: int,
) -> tuple[Tensor, ...]:
    """Rows of `(label, score, *box)` by image and class, their boxes' positions, and counts."""
    name = "multiclass_nms"
    first, second, width = shaped(name, "bboxes", floating(name, boxes), "N", "M", "coordinates")
    if width != 4 and (width < 6 or width % 2):
        raise ShapeError(f"{name}: {width} numbers make neither a box nor a polygon.")
    if floating(name, scores).ndim == 2:
        shaped(name, "scores", scores, first, second)
        shaped(name, "rois_num", counts := _counts_of(boxes, counts), "images")
    else:
        shaped(name, "scores", scores, first, "classes", second)
        counts = tensors.full([first], second, "int64")
    out, index, kept = suppression.multiclass_nms(
        *(widen(boxes), widen(scores), counts.astype("int64")),
        least=float(score_threshold),
        limits=(int(nms_top_k), int(keep_top_k)),
        background=int(background_label),
        threshold=float(nms_threshold),
        pixel=int(not normalized),
        eta=float(nms_eta),
    )
    return out.astype(boxes.dtype), index, kept


@implements("matrix_nms")
def _matrix_nms(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float,
    use_gaussian: bool,
    gaussian_sigma: float,
    background_label: int,
    normalized: bool,
) -> tuple[Any, ...]:
    out, counts, index = ops.matrix_nms(
        *(boxes, scores, score_threshold, post_threshold, nms_top_k, keep_top_k),
        *(use_gaussian, gaussian_sigma, background_label, normalized),
        return_index=True,
    )
    return out, index, counts


@implements("generate_proposals", old="generate_proposals_v2")
def _generate_proposals(
    scores: Tensor,
    deltas: Tensor,
    extents: Tensor,
    anchors: Tensor,
    variances: Tensor,
    *,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float,
    pixel_offset: bool,
) -> tuple[Any, ...]:
    return ops.generate_proposals(
        *(scores, deltas, extents, anchors, variances, pre_nms_top_n, post_nms_top_n),
        *(nms_thresh, min_size, eta, pixel_offset),
        return_rois_num=True,
    )


@implements("distribute_fpn_proposals")
def _distribute_proposals(
    boxes: Tensor,
    counts: Tensor | None,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool,
) -> tuple[Any, ...]:
    levels, restore, by_level = ops.distribute_fpn_proposals(
        *(boxes, min_level, max_level, refer_level, refer_scale, pixel_offset),
        rois_num=_counts_of(boxes, counts),
    )
    return levels, by_level, restore


@implements("collect_fpn_proposals")
def _collect_proposals(
    levels: list[Tensor], scores: list[Tensor], counts: list[Tensor] | None, *, post_nms_topn: int
) -> tuple[Tensor, Tensor]:
    """The best boxes of all levels and images, by image, and their counts."""
    name = "collect_fpn_proposals"
    if post_nms_topn < 0:
        raise ValueError(f"{name}: post_nms_topn must not be negative, but got {post_nms_topn}.")
    sizes = tensors.stack(counts or [_counts_of(each, None) for each in levels])
    images = tensors.arange(shaped(name, "the counts", sizes, len(levels), "images")[1])
    owners = images.tile([len(levels)]).repeat_interleave(sizes.flatten())
    boxes, values = tensors.concat(levels), tensors.concat([each.flatten() for each in scores])
    shaped(name, "the boxes that are counted", boxes, owners.shape[0], 4)
    shaped(name, "their scores", values, owners.shape[0])
    best = values.argsort(descending=True, stable=True)[:post_nms_topn]
    owners = owners[best]
    kept = (images[:, None] == owners).sum(1).astype("int32")
    return boxes[best[owners.argsort(stable=True)]], kept


@implements("box_coder")
def _box_coder(
    priors: Tensor,
    variances: Tensor | None,
    boxes: Tensor,
    *,
    code_type: str,
    box_normalized: bool,
    axis: int,
    variance: list[float],
) -> Tensor:
    spread = (variance or None) if variances is None else variances
    return ops.box_coder(priors, spread, boxes, code_type, box_normalized, axis)


@implements("box_clip")
def _box_clip(boxes: Tensor, images: Tensor) -> Tensor:
    """`images` has rows of a height, a width and a scale: one, or one for each row of `boxes`."""
    shaped("box_clip", "im_info", images, "images", 3)
    last = (images[:, :2] / images[:, 2:] + 0.5).floor().flip(1) - 1
    points = boxes.unflatten(-1, [boxes.shape[-1] // 2, 2])
    last = last.unsqueeze(list(range(1, boxes.ndim)))
    return points.minimum(last).clip(0).flatten(-2)


@implements("anchor_generator")
def _anchor_generator(
    x: Tensor,
    *,
    anchor_sizes: list[float],
    aspect_ratios: list[float],
    variances: list[float],
    stride: list[float],
    offset: float,
) -> tuple[Tensor, Tensor]:
    """Faster R-CNN's anchors at each cell of `x`, and their variances: `[H, W, anchors, 4]`."""
    step, ratios = np.array(stride), np.array(aspect_ratios)
    widths = np.floor(np.sqrt(step.prod() / ratios) + 0.5)
    base = np.stack([widths, np.floor(widths * ratios + 0.5)], 1)
    half = ((base[:, None] * np.array(anchor_sizes)[:, None] / step).reshape(-1, 2) - 1) / 2
    rows, columns = tensors.meshgrid(*(tensors.arange(n, dtype=x.dtype) for n in x.shape[2:]))
    corners = tensors.stack([columns, rows] * 2, -1).unsqueeze(2)
    scale, shift, spread = (
        literal(np.array(each, np.float64)).astype(x.dtype)
        for each in (stride * 2, np.c_[-half, half] + offset * np.tile(step - 1, 2), variances)
    )
    anchors = corners * scale + shift
    return anchors, spread.expand(anchors.shape)


def _counted(x: Tensor, boxes: Tensor, counts: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    return x, boxes, _counts_of(boxes, counts)


@implements("roi_align")
def _roi_align(
    x: Tensor,
    boxes: Tensor,
    counts: Tensor | None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Tensor:
    bins = pooled_height, pooled_width
    return ops.roi_align(*_counted(x, boxes, counts), bins, spatial_scale, sampling_ratio, aligned)


@implements("roi_pool")
def _roi_pool(
    x: Tensor,
    boxes: Tensor,
    counts: Tensor | None,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
) -> Tensor:
    return ops.roi_pool(*_counted(x, boxes, counts), (pooled_height, pooled_width), spatial_scale)


@implements("psroi_pool")
def _psroi_pool(
    x: Tensor,
    boxes: Tensor,
    counts: Tensor | None,
    *,
    pooled_height: int,
    pooled_width: int,
    output_channels: int,
    spatial_scale: float,
) -> Tensor:
    return ops.psroi_pool(*_counted(x, boxes, counts), (pooled_height, pooled_width), spatial_scale)


@implements("deformable_conv")
def _deformable_conv(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    mask: Tensor | None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    deformable_groups: int,
    groups: int,
    im2col_step: int,
) -> Tensor:
    geometry = strides, paddings, dilations
    return ops.deform_conv2d(x, offset, weight, None, *geometry, deformable_groups, groups, mask)


@implements("yolo_box")
def _yolo_box(
    x: Tensor,
    extents: Tensor,
    *,
    anchors: list[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool,
    scale_x_y: float,
    iou_aware: bool,
    iou_aware_factor: float,
) -> tuple[Tensor, ...]:
    return ops.yolo_box(
        *(x, extents, anchors, class_num, conf_thresh, downsample_ratio, clip_bbox),
        scale_x_y=scale_x_y,
        iou_aware=iou_aware,
        iou_aware_factor=iou_aware_factor,
    )


@implements("yolo_loss")
def _yolo_loss(
    x: Tensor,
    boxes: Tensor,
    labels: Tensor,
    scores: Tensor | None,
    *,
    anchors: list[int],
    anchor_mask: list[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    use_label_smooth: bool,
    scale_x_y: float,
) -> Tensor:
    return ops.yolo_loss(
        *(x, boxes, labels, anchors, anchor_mask, class_num, ignore_thresh, downsample_ratio),
        *(scores, use_label_smooth),
        scale_x_y=scale_x_y,
    )


@implements("prior_box")
def _prior_box(
    x: Tensor,
    image: Tensor,
    *,
    min_sizes: list[float],
    max_sizes: list[float],
    aspect_ratios: list[float],
    variances: list[float],
    flip: bool,
    clip: bool,
    step_w: float,
    step_h: float,
    offset: float,
    min_max_aspect_ratios_order: bool,
) -> tuple[Tensor, ...]:
    return ops.prior_box(
        *(x, image, min_sizes, max_sizes, aspect_ratios, variances, flip, clip),
        *((step_w, step_h), offset, min_max_aspect_ratios_order),
    )


define_all(nms=lambda boxes, *, threshold: ops.nms(boxes, threshold))
