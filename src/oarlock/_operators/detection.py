"""The operators of detection models."""

from __future__ import annotations

from typing import Any

from .._core.tensor import Tensor
from .._ops import public as tensors
from ..vision import ops
from .table import define_all, implements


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


def _counted(x: Tensor, boxes: Tensor, counts: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """Without counts, there is one image."""
    return x, boxes, tensors.full([1], boxes.shape[0], "int32") if counts is None else counts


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
