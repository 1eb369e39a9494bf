"""Rules for the operators of detection models."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._core.dtypes import int32, int64
from ..._core.shapes import Spec
from ..._core.spans import sliced as part_of
from ..._operators import OPERATORS
from ..._ops.arguments import as_ints
from ...nn.functional._geometry import per_axis
from ...vision import ops
from ...vision.ops._boxes import prior_sizes
from .builder import OPEN, Builder, Value
from .errors import NoCounterpart
from .movement import sliced
from .primitives import iota
from .rules import rule


def _rows(b: Builder, x: Value, index: Value) -> Value:
    spec = Spec((*index.shape, *x.shape[1:]), x.dtype)
    return b.op("gather", x, index, b.setting(0, int32), gives=spec)


def _categories(categories: Any) -> list[int]:
    if type(categories) is Value:
        if categories.constant is None:
            raise NoCounterpart("its categories are computed by the model")
        categories = categories.constant
    return sorted({*as_ints("nms", categories)})


@rule(ops.nms)
def _nms(b: Builder, boxes: Value, iou_threshold: float, top_k: Any, **given: Any) -> Value:
    """Paddle's operator takes boxes of one category, best first."""

    def survivors(boxes: Value) -> Value:
        return b.op("nms", boxes, gives=Spec((OPEN,), int64), threshold=float(iou_threshold))

    def of_category(category: int) -> Value:
        found = b.op("nonzero", b.op("equal", labels, b.scalar(category, labels.dtype)))
        members = b.reshape(found, found.shape[:1])
        return _rows(b, members, survivors(_rows(b, boxes, members)))

    order, labels = None, given["category_idxs"]
    if given["scores"] is not None:
        order = b.op("argsort", given["scores"], axis=0, descending=True, stable=True)[1]
        boxes, labels = _rows(b, boxes, order), labels and _rows(b, labels, order)
    if labels is None:
        kept = survivors(boxes)
    else:
        parts = [*map(of_category, _categories(given["categories"]))] or [iota(b, size=0)]
        joined = b.op("concat", b.combined(parts), b.setting(0, int32))
        kept = b.op("argsort", joined, axis=0, descending=False, stable=True)[0]
    if top_k is not None:
        kept = sliced(b, kept, region=[part_of(kept.shape[0], slice(top_k))])
    return kept if order is None else _rows(b, order, kept)


@rule(ops.matrix_nms)
def _matrix_nms(b: Builder, bboxes: Value, scores: Value, **given: Any) -> Any:
    out, index, counts = b.op(
        *("matrix_nms", bboxes, scores),
        **_as(float, given, "score_threshold post_threshold gaussian_sigma"),
        **_as(int, given, "nms_top_k keep_top_k background_label"),
        **_as(bool, given, "use_gaussian normalized"),
    )
    return (
        out,
        counts if given["return_rois_num"] else None,
        index if given["return_index"] else None,
    )


def _as(kind: type, given: dict[str, Any], names: str) -> dict[str, Any]:
    return {name: kind(given[name]) for name in names.split()}


@rule(OPERATORS["multiclass_nms3"].body)
def _multiclass_nms(b: Builder, boxes: Value, scores: Value, counts: Any, **given: Any) -> Any:
    return tuple(
        b.op(
            *("multiclass_nms3", boxes, scores, counts and b.cast(counts, int32)),
            **_as(float, given, "score_threshold nms_threshold nms_eta"),
            **_as(int, given, "nms_top_k keep_top_k background_label"),
            normalized=bool(given["normalized"]),
        )
    )


@rule(ops.generate_proposals)
def _generate_proposals(b: Builder, scores: Value, bbox_deltas: Value, **given: Any) -> Any:
    rest = (b.cast(given[name], scores.dtype) for name in ("img_size", "anchors", "variances"))
    boxes, kept, counts = b.op(
        "generate_proposals",
        scores,
        bbox_deltas,
        *rest,
        **_as(int, given, "pre_nms_top_n post_nms_top_n"),
        **_as(float, given, "nms_thresh min_size eta"),
        pixel_offset=bool(given["pixel_offset"]),
    )
    return boxes, kept, counts if given["return_rois_num"] else None


def _pooled(name: str, b: Builder, x: Value, given: dict[str, Any], **more: Any) -> Value:
    height, width = per_axis(name, "output_size", given["output_size"], 2)
    return b.op(
        *(name, x, b.cast(given["boxes"], x.dtype), b.cast(given["boxes_num"], int32)),
        pooled_height=height,
        pooled_width=width,
        spatial_scale=float(given["spatial_scale"]),
        **more,
    )


@rule(ops.roi_align)
def _roi_align(b: Builder, x: Value, sampling_ratio: int, aligned: bool, **given: Any) -> Value:
    return _pooled(
        "roi_align", b, x, given, sampling_ratio=int(sampling_ratio), aligned=bool(aligned)
    )


@rule(ops.roi_pool)
def _roi_pool(b: Builder, x: Value, **given: Any) -> Value:
    return _pooled("roi_pool", b, x, given, internals=[Spec((OPEN,) * 4, int64)])


@rule(ops.psroi_pool)
def _psroi_pool(b: Builder, x: Value, **given: Any) -> Value:
    bins = math.prod(per_axis("psroi_pool", "output_size", given["output_size"], 2))
    return _pooled("psroi_pool", b, x, given, output_channels=x.shape[1] // bins)


@rule(ops.deform_conv2d)
def _deform_conv(b: Builder, x: Value, offset: Value, weight: Value, **given: Any) -> Value:
    names, bias = ("stride", "padding", "dilation"), given["bias"]
    result = b.op(
        *("deformable_conv", x, offset, weight, given["mask"]),
        gives=Spec((x.shape[0], weight.shape[0], *offset.shape[2:]), x.dtype),
        **{f"{n}s": per_axis("deform_conv2d", n, given[n], 2, least=0) for n in names},
        **_as(int, given, "deformable_groups groups"),
        im2col_step=1,
    )
    return result if bias is None else b.op("add", result, b.reshape(bias, [1, *bias.shape, 1, 1]))


@rule(ops.yolo_box)
def _yolo_box(b: Builder, x: Value, img_size: Value, anchors: Any, **given: Any) -> Any:
    sizes = np.ravel(anchors).tolist()
    if any(size % 1 for size in sizes):
        raise NoCounterpart("Paddle's operator takes only whole numbers for anchors")
    front = x.shape[0], len(sizes) // 2 * math.prod(x.shape[2:])
    boxes, scores = b.op(
        *("yolo_box", x, b.cast(img_size, int32)),
        gives=tuple(Spec((*front, last), x.dtype) for last in (4, given["class_num"])),
        anchors=[*map(int, sizes)],
        **_as(int, given, "class_num downsample_ratio"),
        **_as(float, given, "conf_thresh scale_x_y iou_aware_factor"),
        **_as(bool, given, "clip_bbox iou_aware"),
    )
    return boxes, scores


@rule(ops.prior_box)
def _prior_box(b: Builder, input: Value, image: Value, steps: Any, **given: Any) -> Any:
    lows, highs, ratios, variances = (
        list(map(float, np.ravel(() if given[name] is None else given[name])))
        for name in ("min_sizes", "max_sizes", "aspect_ratios", "variance")
    )
    highs = [high for high in highs if high > 0]
    count = len(prior_sizes(lows, highs, ratios, given["flip"], False))
    boxes, spreads = b.op(
        *("prior_box", input, image),
        gives=(Spec((*input.shape[2:], count, 4), input.dtype),) * 2,
        min_sizes=lows,
        max_sizes=highs,
        aspect_ratios=ratios,
        variances=variances,
        step_w=float(steps[0]),
        step_h=float(steps[1]),
        offset=float(given["offset"]),
        **_as(bool, given, "flip clip min_max_aspect_ratios_order"),
    )
    return boxes, spreads
