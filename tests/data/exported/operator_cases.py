"""Calls for real Paddle to export, by name: a function, and then its inputs."""

import numpy as np
import paddle
from paddle import _C_ops as C
from paddle.vision import ops

F = paddle.nn.functional


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("f")


def chances(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.05, 0.95, shape).astype("f")


def ints(*values, dtype="int64"):
    return np.array(values, dtype)


def boxes(*shape, side=20):
    near = chances(*shape, 2) * side
    return np.concatenate([near, near + chances(*shape, 2, seed=1) * side], -1).round()


def stars(count, corners):
    """Polygons that need not be convex, and that run in either direction."""
    angles = (np.arange(corners) + chances(1, count, corners)) * 2 * np.pi / corners
    angles[:, ::2] *= -1
    rays = np.stack([np.cos(angles), np.sin(angles)], -1) * (1 + chances(1, count, corners, 1))
    return (rays + normal(1, count, 1, 2)).reshape(1, count, -1).astype("f")


def nms(least=0.2, each=-1, most=-1, overlap=0.3, normalized=True, eta=1.0, background=-1):
    settings = least, each, most, overlap, normalized, eta, background
    return lambda x, scores, counts=None: C.multiclass_nms3(x, scores, counts, *settings)


SHARED = boxes(2, 24), chances(2, 3, 24)
TIED = boxes(1, 24), chances(1, 3, 24).round(1)
SEPARATE = boxes(20, 3), chances(20, 3), ints(12, 0, 8, dtype="int32")
ROIS = boxes(12, side=500), ints(5, 7, dtype="int32")

CASES = {
    "nms": (nms(), *SHARED),
    "nms_limits": (nms(each=9, most=11, background=1), *SHARED),
    "nms_pixels": (nms(normalized=False, most=2000), *SHARED),
    "nms_adaptive": (nms(overlap=0.9, eta=0.8, most=50), boxes(1, 24, side=4), TIED[1]),
    "nms_ties": (nms(each=7, most=10), *TIED),
    "nms_nothing": (nms(least=2.0), *SHARED),
    "nms_no_area": (nms(), boxes(1, 24, side=1), TIED[1]),
    "nms_blocks": (nms(most=150, overlap=0.2), boxes(1, 150), chances(1, 4, 150).round(2)),
    "nms_separate": (nms(), *SEPARATE),
    "nms_separate_limits": (nms(each=6, most=7, background=2), *SEPARATE),
    "nms_quadrilaterals": (nms(overlap=0.1), stars(24, 4), TIED[1]),
    "nms_polygons": (nms(overlap=0.2), stars(24, 8), TIED[1]),
    "box_encode": (ops.box_coder, boxes(3), chances(3, 4), boxes(2)),
    "box_decode": (
        lambda priors, x: ops.box_coder(priors, [0.1, 0.1, 0.2, 0.2], x, "decode_center_size"),
        *(boxes(3), normal(2, 3, 4)),
    ),
    "box_decode_rows": (
        lambda priors, x: C.box_coder(priors, None, x, "decode_center_size", False, 1, []),
        *(boxes(2), normal(2, 3, 4)),
    ),
    "anchors": (
        lambda x: C.anchor_generator(x, [32.0, 50.0], [0.5, 2.0], [0.1] * 4, [16.0, 8.0], 0.5),
        normal(1, 1, 2, 3),
    ),
    "distribute_proposals": (
        lambda x, counts: ops.distribute_fpn_proposals(x, 2, 5, 4, 224, True, counts),
        *ROIS,
    ),
    "collect_proposals": (
        lambda x, scores, counts: C.collect_fpn_proposals(
            [x, x + 1], [scores, 1 - scores], [counts, counts.flip(0)], 9
        ),
        *(ROIS[0], chances(12, 1), ROIS[1]),
    ),
}
