"""Non-maximum suppression of boxes. The sizes of the results depend on the data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.dtypes import int32, int64
from .._core.primitive import Primitive
from .._core.shapes import Spec

_MAX_LOG_SCALE = math.log(1000 / 16)  # A proposal grows no more than from 16 pixels to 1000.


def _overlap(a: np.ndarray, b: np.ndarray, pixel: int) -> np.ndarray:
    """Intersection over union of boxes whose coordinates lie along the first axis."""

    def area(sides: np.ndarray) -> np.ndarray:
        width, height = (sides + pixel) * (sides >= 0)
        return width * height

    shared = area(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]))
    union = area(a[2:] - a[:2]) + area(b[2:] - b[:2]) - shared
    return shared / np.where(union > 0, union, 1)


def _best_first(scores: np.ndarray, limit: int = -1) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[: None if limit < 0 else limit]


def _survivors(
    boxes: np.ndarray, threshold: float, pixel: int = 0, eta: float = 1, limit: int = -1
) -> np.ndarray:
    """The positions of the boxes that overlap no earlier survivor by more than `threshold`."""
    columns, left, worst = boxes.T.copy(), np.arange(len(boxes)), np.zeros(len(boxes), boxes.dtype)
    kept: list[int] = []
    while len(left) and len(kept) != limit:
        kept.append(left[0])
        threshold *= eta if eta < 1 and threshold > 0.5 else 1
        worst = np.maximum(worst[1:], _overlap(columns[:, :1], columns[:, 1:], pixel))
        alive = worst <= threshold
        columns, left, worst = columns[:, 1:].compress(alive, 1), left[1:][alive], worst[alive]
    return np.array(kept, np.int64)


def _suppressed(
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    *,
    threshold: float,
    categories: tuple[int, ...],
    limit: int,
) -> np.ndarray:
    order, kept = _best_first(scores), np.zeros(len(boxes), bool)
    for category in categories:
        members = order[labels[order] == category]
        kept[members[_survivors(boxes[members], threshold, limit=limit)]] = True
    return order[kept[order]][: None if limit < 0 else limit]


nms = Primitive(
    "nms",
    "boxes scores labels -> out",
    infer=lambda *_, **__: Spec((-1,), int64),
    reference=_suppressed,
)


def _decay(boxes: np.ndarray, pixel: int, sigma: float | None) -> np.ndarray:
    """The factor by which the score of each box falls, for the better boxes that it overlaps."""
    overlap = np.triu(_overlap(boxes.T[:, :, None], boxes.T[:, None], pixel), 1)
    beaten = overlap.max(0, initial=0)[:, None]  # A box that is itself suppressed counts for less.
    if sigma is None:
        factors = (1 - overlap) / (1 - beaten)
    else:
        factors = np.exp((beaten**2 - overlap**2) * sigma)
    return np.fmin.reduce(factors, 0, initial=1)


def _decayed(
    boxes: np.ndarray,
    scores: np.ndarray,
    *,
    thresholds: tuple[float, float],
    limits: tuple[int, int],
    background: int,
    **decay: Any,
) -> tuple[np.ndarray, ...]:
    found = [np.empty((0, 7))]  # Rows of a label, a score, a box and that box's position.
    for image, (candidates, table) in enumerate(zip(boxes, scores)):
        rows = [found[0]]
        for label, values in enumerate(table):
            order = _best_first(values, 0 if label == background else limits[0])
            order = order[values[order] > thresholds[0]]
            lowered = values[order] * _decay(candidates[order], **decay)
            columns = np.full(len(order), label), lowered, candidates[order]
            rows.append(np.c_[(*columns, image * len(candidates) + order)][lowered > thresholds[1]])
        merged = np.concatenate(rows)
        found.append(merged[_best_first(merged[:, 1], limits[1])])
    whole, counts = np.concatenate(found), np.array([len(each) for each in found[1:]], np.int32)
    return whole[:, :6].astype(boxes.dtype), counts, whole[:, 6:].astype(np.int32)


matrix_nms = Primitive(
    "matrix_nms",
    "boxes scores -> out counts index",
    infer=lambda boxes, scores, **_: [
        Spec((-1, 6), boxes.dtype),
        Spec(boxes.shape[:1], int32),
        Spec((-1, 1), int32),
    ],
    reference=_decayed,
)


def _moved(anchors: np.ndarray, deltas: np.ndarray, pixel: int) -> np.ndarray:
    size = anchors[:, 2:] - anchors[:, :2] + pixel
    centre = anchors[:, :2] + size / 2 + deltas[:, :2] * size
    half = np.exp(np.minimum(deltas[:, 2:], _MAX_LOG_SCALE)) * size / 2
    return np.hstack([centre - half, centre + half - pixel])


def _proposed(
    scores: np.ndarray,
    deltas: np.ndarray,
    extents: np.ndarray,
    anchors: np.ndarray,
    *,
    limits: tuple[int, int],
    threshold: float,
    least: float,
    eta: float,
    pixel: int,
) -> tuple[np.ndarray, ...]:
    found = [np.empty((0, 5), scores.dtype)]  # Rows of a box and its score.
    for values, moves, extent in zip(scores, deltas, extents[:, ::-1]):
        order = _best_first(values, limits[0])
        boxes = _moved(anchors[order], moves[order], pixel).clip(0, np.tile(extent - pixel, 2))
        rows = np.c_[boxes, values[order]][(boxes[:, 2:] - boxes[:, :2] + pixel >= least).all(1)]
        if threshold > 0:
            rows = rows[_survivors(rows[:, :4], threshold, pixel, eta, limits[1])]
        rows = rows[: None if limits[1] < 0 else limits[1]]
        found.append(rows if len(rows) else np.zeros((1, 5)))  # Later stages need a box.
    whole = np.concatenate(found, dtype=scores.dtype)
    counts = np.array([len(each) for each in found[1:]], np.int32)
    return whole[:, :4].copy(), whole[:, 4:].copy(), counts


generate_proposals = Primitive(
    "generate_proposals",
    "scores deltas extents anchors -> boxes kept counts",
    infer=lambda scores, *_, **__: [
        Spec((-1, 4), scores.dtype),
        Spec((-1, 1), scores.dtype),
        Spec(scores.shape[:1], int32),
    ],
    reference=_proposed,
)
