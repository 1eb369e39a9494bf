"""Pooling regions of interest, which are boxes `(x1, y1, x2, y2)`, into grids of one size."""

from __future__ import annotations

import math

from ..._core.errors import ShapeError
from ..._core.shapes import Shape
from ..._core.tensor import Tensor
from ..._core.views import detach
from ..._ops.operands import widen
from ..._primitives import roi
from ..._primitives.elementwise import astype, keep
from ..._primitives.indexing import gather
from ...nn import Layer
from ...nn.functional._geometry import Sizes, per_axis
from ...nn.functional._operands import floating, integers
from ._operands import shaped

__all__ = ["PSRoIPool", "RoIAlign", "RoIPool", "psroi_pool", "roi_align", "roi_pool"]


def _operands(
    name: str, x: Tensor, boxes: Tensor, boxes_num: Tensor, output_size: Sizes
) -> tuple[Tensor, Tensor, Shape]:
    images = shaped(name, "x", floating(name, x), "images", "channels", "height", "width")[0]
    shaped(name, "boxes", floating(name, boxes), "boxes", 4)
    shaped(name, "boxes_num", boxes_num, images)
    counts = integers(name, "count of boxes", boxes_num)
    return widen(detach(boxes)), counts, per_axis(name, "output_size", output_size, 2)


def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """The mean of bilinear samples in each bin: `sampling_ratio` a side, or about one a pixel.

    `boxes_num` counts the boxes of each image. With `aligned`, a pixel's centre is at a half.
    """
    boxes, counts, bins = _operands("roi_align", x, boxes, boxes_num, output_size)
    options = float(spatial_scale), int(sampling_ratio), bool(aligned)
    return astype(
        roi.pool_regions(widen(x), boxes, counts, bins=bins, weigh=roi.sampling, options=options),
        x.dtype,
    )


def psroi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """The mean of each bin, where each bin reads channels of its own."""
    boxes, counts, bins = _operands("psroi_pool", x, boxes, boxes_num, output_size)
    groups, rest = divmod(x._shape[1], math.prod(bins))
    if rest:
        raise ShapeError(
            f"psroi_pool: {x._shape[1]} channels do not divide into {list(bins)} bins."
        )
    planes = widen(x).reshape([x._shape[0], groups, *bins, *x._shape[2:]])
    grids = roi.pool_regions(
        planes, boxes, counts, bins=bins, weigh=roi.averaging, options=(float(spatial_scale),)
    )
    return astype(grids, x.dtype)


def roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """The greatest element of each bin, or zero for a bin outside the image."""
    boxes, counts, bins = _operands("roi_pool", x, boxes, boxes_num, output_size)
    peaks = roi.region_peaks(widen(x), boxes, counts, bins=bins, scale=float(spatial_scale))
    return keep(peaks >= 0, gather(x.flatten(), peaks))


class _RegionLayer(Layer):
    def __init__(self, output_size: Sizes, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size, self._spatial_scale = output_size, spatial_scale

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, spatial_scale={self._spatial_scale}"


class RoIAlign(_RegionLayer):
    """`roi_align`, as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, -1, aligned)


class RoIPool(_RegionLayer):
    """`roi_pool`, as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)


class PSRoIPool(_RegionLayer):
    """`psroi_pool`, as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)
