"""Non-maximum suppression of boxes. The sizes of the results depend on the data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.dtypes import int32, int64
from .._core.primitive import Primitive
from .._core.shapes import Spec

_MAX_LOG_SCALE = math.log(1000 / 16)  # A proposal grows no more than from 16 pixels to 1000.
_BLOCK = 128  # Boxes.


def _overlap(a: np.ndarray, b: np.ndarray, pixel: int, undefined: float = 0) -> np.ndarray:
    """Intersection over union of boxes whose coordinates lie along the first axis."""

    def area(sides: np.ndarray) -> np.ndarray:
        width, height = (sides + pixel) * (sides >= 0)
        return width * height

    shared = area(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]))
    union = area(a[2:] - a[:2]) + area(b[2:] - b[:2]) - shared
    return np.where(union > 0, shared / np.where(union > 0, union, 1), shared + undefined)


def _shared_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of pairs of simple polygons, as `[2 * corners, pairs]`, which need not be convex.

    A polygon is the signed sum of the regions under its edges. The product of two such sums
    leaves only half the area between each edge of one polygon and each edge of the other.
    """
    edges = [(x[::2], np.roll(x[::2], 1, 0), x[1::2], np.roll(x[1::2], 1, 0)) for x in (a, b)]
    ours, theirs = [each[:, None] for each in edges[0]], edges[1]
    left = np.maximum(np.minimum(*ours[:2]), np.minimum(*theirs[:2]))
    right = np.minimum(np.maximum(*ours[:2]), np.maximum(*theirs[:2]))

    def height(x: np.ndarray, x0: Any, x1: Any, y0: Any, y1: Any) -> np.ndarray:
        return y0 + (x - x0) * ((y1 - y0) / np.where(x0 == x1, 1, x1 - x0))

    first, last = (height(x, *ours) - height(x, *theirs) for x in (left, right))
    gaps, crosses = abs(first) + abs(last), first * last < 0
    gaps = np.where(crosses, (first**2 + last**2) / np.where(crosses, gaps, 1), gaps)
    signs = np.sign(ours[1] - ours[0]) * np.sign(theirs[1] - theirs[0])
    return abs((signs * gaps * np.maximum(right - left, 0)).sum((0, 1))) / 4


def _polygon_overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    def area(x: np.ndarray) -> np.ndarray:
        before = np.roll(x, 2, 0)
        return abs((x[::2] * before[1::2] - x[1::2] * before[::2]).sum(0)) / 2

    a, b = a.astype(np.float64), b.astype(np.float64)
    shared = _shared_area(a, b)
    union = area(a) + area(b) - shared
    return shared / np.where(union > 0, union, np.inf)


def _best_first(scores: np.ndarray, limit: int = -1) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[: None if limit < 0 else limit]


def _bounds(polygons: np.ndarray) -> list[np.ndarray]:
    return [pick(polygons[axis::2], 0) for pick in (np.min, np.max) for axis in (0, 1)]


def _survivors(
    boxes: np.ndarray,
    threshold: float,
    pixel: int = 0,
    eta: float = 1,
    limit: int = -1,
    labels: np.ndarray | None = None,
    undefined: float = 0,
) -> np.ndarray:
    """The positions of the boxes that overlap no earlier survivor by more than `threshold`.

    Only boxes of one label compete. Rows of more than four numbers are polygons. Boxes are taken
    a block at a time, so those after the last survivor that is wanted cost nothing.
    """
    columns = np.ascontiguousarray(boxes.T)
    labels = np.zeros(len(boxes), np.int32) if labels is None else labels
    bounds = columns if len(columns) == 4 else np.array(_bounds(columns))

    def overlaps(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        near = (labels[earlier, None] == labels[later]) & (earlier[:, None] < later)
        if threshold >= 0:
            a, b = bounds.take(earlier, 1)[:, :, None], bounds.take(later, 1)
            near &= (a[0] <= b[2]) & (b[0] <= a[2]) & (a[1] <= b[3]) & (b[1] <= a[3])
        pairs, found = np.flatnonzero(near), np.full(near.shape, -np.inf, boxes.dtype)
        a, b = (columns.take(x[i], 1) for x, i in zip((earlier, later), divmod(pairs, len(later))))
        found.put(
            pairs, _overlap(a, b, pixel, undefined) if len(a) == 4 else _polygon_overlap(a, b)
        )
        return found

    kept, most = np.empty(0, np.int64), boxes.dtype.type(threshold)
    lowered: dict[int, Any] = {}  # By label: the threshold, once `eta` has changed it.
    for start in range(0, len(boxes), _BLOCK):
        if 0 <= limit <= len(kept):
            break
        block = np.arange(start, min(start + _BLOCK, len(boxes)))
        worst = overlaps(kept, block).max(0, initial=-np.inf)
        block, worst = block[worst <= most], worst[worst <= most]
        table, chosen = overlaps(block, block), []
        for i, label in enumerate(labels[block].tolist()):
            if worst[i] <= (allowed := lowered.get(label, most)):
                chosen.append(i)
                np.maximum(worst, table[i], out=worst)
                if eta < 1 and allowed > 0.5:
                    lowered[label] = allowed * boxes.dtype.type(eta)
        kept = np.concatenate([kept, block[chosen]])
    return kept[: None if limit < 0 else limit]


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


def _candidates(scores: np.ndarray, least: float, limit: int, background: int) -> np.ndarray:
    """Flat positions in `[classes, boxes]`, best first, of each class's `limit` best scores."""
    passes = scores > scores.dtype.type(least)
    if 0 <= background < len(scores):
        passes[background] = False
    if 0 <= limit < np.count_nonzero(passes):
        for label in np.flatnonzero(np.count_nonzero(passes, 1) > limit):
            row, values = passes[label], scores[label]
            last = -np.partition(-values[row], limit)[limit]  # The best that is left out.
            ties = np.flatnonzero(values == last)
            row &= values > last
            row[ties[: limit - np.count_nonzero(row)]] = True
    found = np.flatnonzero(passes)
    return found[_best_first(scores[divmod(found, max(scores.shape[1], 1))])]


def _detected(
    boxes: np.ndarray,
    scores: np.ndarray,
    *,
    least: float,
    limits: tuple[int, int],
    background: int,
    **rule: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """The classes and positions, best first, of the survivors among `[classes, boxes]`."""
    labels, places = divmod(
        _candidates(scores, least, limits[0], background), max(scores.shape[1], 1)
    )
    # All classes go together while there is a limit to stop at, and few survivors to compare with.
    groups: list[Any] = [np.arange(len(labels))]
    if not 0 <= limits[1] <= 8 * _BLOCK:
        groups = [np.flatnonzero(labels == label) for label in np.unique(labels)] or groups
    rule |= {"limit": limits[1], "undefined": np.inf}  # Boxes without area suppress each other.
    kept = [
        each[_survivors(boxes[labels[each], places[each]], labels=labels[each].astype("i"), **rule)]
        for each in groups
    ]
    best = np.sort(np.concatenate(kept))[: None if limits[1] < 0 else limits[1]]
    return labels[best], places[best]


def _by_class(
    boxes: np.ndarray, scores: np.ndarray, counts: np.ndarray, **settings: Any
) -> tuple[np.ndarray, ...]:
    classes, width = scores.shape[1], boxes.shape[2]
    rows, index = [np.empty((0, 2 + width))], [np.empty(0, np.int64)]
    is_shared, starts = scores.ndim == 3, np.cumsum(counts) - counts
    if not is_shared and (counts.sum() != len(scores) or counts.min(initial=0) < 0):
        raise ValueError(f"multiclass_nms: the counts of boxes must add up to {len(scores)}.")
    for image, (start, count) in enumerate(zip(starts, counts)):
        if is_shared:
            table, own = scores[image], np.broadcast_to(boxes[image], (classes, count, width))
        else:
            table, own = (x[start : start + count].swapaxes(0, 1) for x in (scores, boxes))
        labels, places = _detected(own, table, **settings)
        order = np.lexsort([labels] if is_shared else [places, labels])
        labels, places = labels[order], places[order]
        rows.append(np.column_stack([labels, table[labels, places], own[labels, places]]))
        index.append(start + places if is_shared else (start + places) * classes + labels)
    kept = np.array([len(each) for each in rows[1:]], np.int32)
    whole = np.concatenate(rows, dtype=boxes.dtype)
    return whole, np.concatenate(index, dtype=np.int32).reshape(-1, 1), kept


# Either an image's classes share its boxes, which are `[images, boxes, 4]` for scores of
# `[images, classes, boxes]`, or each has its own: `[boxes, classes, 4]` for `[boxes, classes]`.
multiclass_nms = Primitive(
    "multiclass_nms",
    "boxes scores counts -> out index kept",
    infer=lambda boxes, scores, counts, **_: [
        Spec((-1, 2 + boxes.shape[2]), boxes.dtype),
        Spec((-1, 1), int32),
        Spec(counts.shape, int32),
    ],
    reference=_by_class,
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
