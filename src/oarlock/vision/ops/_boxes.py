"""Making, coding and sorting boxes, which are `(x1, y1, x2, y2)`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.dtypes import int32, int64
from ..._core.tensor import Tensor, literal
from ..._core.views import detach
from ..._ops.joining import concat
from ..._primitives.elementwise import astype, keep
from ..._primitives.indexing import gather
from ..._primitives.movement import iota
from ...nn.functional._operands import check_choice, ensure_none, floating, integers
from ._operands import shaped

__all__ = ["box_coder", "distribute_fpn_proposals", "prior_box"]


def prior_sizes(
    lows: list[float], highs: list[float], ratios: list[float], flip: bool, squares_first: bool
) -> list[tuple[float, float]]:
    distinct = [1.0]
    for ratio in ratios:
        if all(abs(ratio - seen) >= 1e-6 for seen in distinct):
            distinct += [ratio, 1 / ratio] if flip else [ratio]
    sizes = []
    for i, low in enumerate(lows):
        square, *oblong = ((low * ratio**0.5, low / ratio**0.5) for ratio in distinct)
        large = [(math.sqrt(low * high),) * 2 for high in highs[i : i + 1]]
        sizes += [square, *large, *oblong] if squares_first else [square, *oblong, *large]
    return sizes


def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: Any,
    max_sizes: Any = None,
    aspect_ratios: Any = (1.0,),
    variance: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = (0.0, 0.0),
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """SSD's boxes at each cell of `input`, as shares of `image`, and their variances.

    Both are `[height, width, boxes, 4]`. Only the shapes of the two tensors matter.
    """
    cells = shaped("prior_box", "input", floating("prior_box", input), "N", "C", "H", "W")[:1:-1]
    sides = shaped("prior_box", "image", image, "N", "C", "H", "W")[:1:-1]
    lows, ratios = np.ravel(min_sizes).tolist(), np.ravel(aspect_ratios).tolist()
    highs = [] if max_sizes is None else [high for high in np.ravel(max_sizes) if high > 0]
    if len(highs) not in (0, len(lows)) or len(steps) != 2 or len(variance) != 4:
        raise ValueError(
            "prior_box: max_sizes must be as long as min_sizes, steps 2 numbers, and variance 4."
        )
    cells, extent = tuple(map(int, cells)), np.array([*map(int, sides)])
    half = np.array(prior_sizes(lows, highs, ratios, flip, min_max_aspect_ratios_order)) / 2
    step = np.array(steps) if all(steps) else extent / cells
    centres = ((np.indices(cells).T + offset) * step)[:, :, None]
    boxes = np.concatenate([(centres - half) / extent, (centres + half) / extent], -1)
    boxes, variances = boxes.clip(0, 1) if clip else boxes, np.zeros_like(boxes) + variance
    return astype(literal(boxes), input.dtype).clone(), astype(
        literal(variances), input.dtype
    ).clone()


def box_coder(
    prior_box: Tensor,
    prior_box_var: Tensor | Sequence[float] | None,
    target_box: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """Encode N boxes as `[N, M, 4]` shifts and log scales of M prior boxes, or decode those.

    With `axis=1`, decoding pairs the priors with the first axis. Boxes that are not normalized
    include their last pixel.
    """
    name = "box_coder"
    check_choice(name, "code_type", code_type, "encode_center_size", "decode_center_size")
    check_choice(name, "axis", axis, 0, 1)
    count = shaped(name, "prior_box", floating(name, prior_box), "priors", 4)[0]
    if isinstance(prior_box_var, Tensor):
        shaped(name, "prior_box_var", prior_box_var, count, 4)
        variance = prior_box_var
    else:
        values = np.ones(4) if prior_box_var is None else np.array(prior_box_var, float)
        variance = astype(literal(values[None]), prior_box.dtype)
        shaped(name, "prior_box_var", variance, 1, 4)
    pixel = 0 if box_normalized else 1
    near, far = prior_box.split(2, -1)
    size = far - near + pixel
    centre = near + size / 2
    if code_type == "encode_center_size":
        shaped(name, "target_box", target_box, "boxes", 4)
        near, far = target_box.unsqueeze(1).split(2, -1)
        shift, scale = ((near + far) / 2 - centre) / size, (far - near + pixel) / size
        return concat([shift, scale.abs().log()], -1) / variance
    shaped(name, "target_box", target_box, *((count, "M") if axis else ("N", count)), 4)
    size, centre, variance = (each.unsqueeze(axis) for each in (size, centre, variance))
    shift, scale = (target_box * variance).split(2, -1)
    centre, half = centre + shift * size, scale.exp() * size / 2
    return concat([centre - half, centre + half - pixel], -1)


def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:
    """Deal boxes out to a pyramid's levels, one level up for each doubling of the side.

    Returns the boxes of each level; where each box is among them all; and, if `rois_num` counts
    the boxes of each image, such counts for each level.
    """
    name = "distribute_fpn_proposals"
    count = shaped(name, "fpn_rois", floating(name, fpn_rois), "boxes", 4)[0]
    if not 0 < min_level <= max_level:
        raise ValueError(f"{name}: the levels {min_level} to {max_level} must rise from 1 or more.")
    boxes = detach(fpn_rois)
    sides = boxes[:, 2:] - boxes[:, :2]
    area = keep(sides >= 0, sides + int(pixel_offset)).prod(1)
    level = ((area.sqrt() / refer_scale + 1e-6).log2() + refer_level).floor()
    level = level.clip(min_level, max_level)
    members = [level == each for each in range(min_level, max_level + 1)]
    positions = [member.nonzero().flatten() for member in members]
    restore = astype(level.argsort().argsort(), int32).reshape([count, 1])
    counts = None
    if rois_num is not None:
        shaped(name, "rois_num", rois_num, "images")
        sizes = astype(integers(name, "count of boxes", rois_num), int64).unsqueeze(1)
        ensure_none(sizes.sum() != count, f"{name}: rois_num must add up to {count} boxes.")
        ends, index = sizes.cumsum(0), iota(size=count)
        owned = (index >= ends - sizes) & (index < ends)
        counts = [astype((owned & member).sum(1), int32) for member in members]
    return [gather(boxes, each) for each in positions], restore, counts
