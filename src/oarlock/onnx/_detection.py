"""Rules for suppressing boxes and pooling regions."""

from __future__ import annotations

import math

from .._core.dtypes import float32, int64
from ._graph import END, Graph, Refused, Value, rule
from ._tensors import top


def _suppressed(g: Graph, boxes: Value, scores: Value, overlap: float, least: float) -> Value:
    """A row of image, class and box for each survivor."""
    if not 0 <= overlap <= 1:
        raise Refused(f"with a threshold of {overlap}")
    limits = (g.constant([each], float32) for each in (overlap, least))
    return g.NonMaxSuppression(boxes.to(float32), scores.to(float32), [END], *limits, dtype=int64)


def _order(g: Graph, keys: Value, descending: bool) -> Value:
    return top(g, keys, keys.size(0), axis=0, largest=descending)[1]


def _columns(g: Graph, rows: Value) -> list[Value]:
    return [g.Gather(rows, g.constant(column), axis=1) for column in range(3)]


@rule("nms")
def _nms(g: Graph, boxes: Value, *, threshold: float) -> Value:
    """The boxes come best first."""
    scores = -g.range(boxes.size(0)).reshape([1, 1, -1])
    return _columns(g, _suppressed(g, g.Unsqueeze(boxes, [0]), scores, threshold, -math.inf))[2]


@rule("multiclass_nms3")
def _multiclass_nms(
    g: Graph,
    boxes: Value,
    scores: Value,
    counts: Value | None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float,
    normalized: bool,
    nms_eta: float,
    background_label: int,
) -> tuple[Value, Value, Value]:
    if scores.ndim != 3 or boxes.shape[-1] != 4 or nms_eta < 1:
        raise Refused("with boxes for each class, with polygons or with nms_eta")
    images, classes, places = map(scores.size, range(3))
    entered = g.Where(
        g.Equal(g.range(classes), background_label).reshape([-1, 1]), -math.inf, scores
    )
    if nms_top_k >= 0:
        best, where = top(g, entered, g.Min(places, nms_top_k), axis=2, largest=True)
        nothing = g.Expand(g.constant(-math.inf, scores.dtype), g.Shape(scores))
        entered = g.ScatterElements(nothing, where, best, axis=2)
    extents = boxes if normalized else boxes + g.constant([0, 0, 1, 1], boxes.dtype)
    rows = _suppressed(g, extents, entered, nms_threshold, score_threshold)
    rows = g.Gather(rows, _order(g, g.GatherND(scores, rows), True))

    def owners(rows: Value) -> Value:
        return g.Equal(g.Slice(rows, [0], [1], [1]), g.range(images)).to(int64)

    if keep_top_k >= 0:
        ranks = g.ReduceSum(g.CumSum(owners(rows), 0) * owners(rows), [1], keepdims=0)
        rows = g.Compress(rows, ~(ranks > keep_top_k), axis=0)
    image, label, _ = _columns(g, rows)
    rows = g.Gather(rows, _order(g, image * classes + label, False))
    image, label, place = (g.Unsqueeze(column, [1]) for column in _columns(g, rows))
    index = image * places + place
    found = g.Gather(boxes.reshape([-1, 4]), g.Squeeze(index, [1]))
    out = g.Concat(label.to(boxes.dtype), g.Unsqueeze(g.GatherND(scores, rows), [1]), found, axis=1)
    return out, index, g.ReduceSum(owners(rows), [0], keepdims=0)


@rule("roi_align")
def _roi_align(
    g: Graph,
    x: Value,
    boxes: Value,
    counts: Value,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
) -> Value:
    is_past = g.Unsqueeze(g.range(boxes.size(0)), [1]) >= g.CumSum(counts.to(int64), 0)
    return g.RoiAlign(
        *(x, boxes, g.ReduceSum(is_past.to(int64), [1], keepdims=0)),
        output_height=pooled_height,
        output_width=pooled_width,
        spatial_scale=spatial_scale,
        sampling_ratio=max(sampling_ratio, 0),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )
