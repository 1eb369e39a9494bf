"""Deformable convolution (Dai et al., 2017), and its modulated form (Zhu et al., 2018)."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ..._core.dims import larger
from ..._core.errors import ShapeError
from ..._core.tensor import Tensor, literal
from ..._ops.operands import widen
from ..._primitives.elementwise import astype, keep
from ..._primitives.indexing import gather
from ..._primitives.movement import iota
from ..._primitives.warp import neighbours
from ...nn import Layer
from ...nn._parameter import AttrLike
from ...nn.functional._geometry import Sizes, per_axis
from ...nn.functional._operands import floating
from ...nn.initializer import Normal
from ._operands import shaped

__all__ = ["DeformConv2D", "deform_conv2d"]


def _sampled(planes: Tensor, rows: Tensor, columns: Tensor, weight: Tensor | int) -> Tensor:
    """Bilinear samples of `[planes, height, width, channels]` at `[planes, taps, places]`."""
    count, *sizes, _ = planes._shape
    plane = iota(size=count).reshape([count, 1, 1])
    inside = (rows > -1) & (columns > -1)  # As in Paddle, the very edge has no slope.
    choices = [neighbours(at, size, linear=True) for at, size in zip((rows, columns), sizes)]
    first, *others = (
        gather(planes, plane, row, column) * keep(inside, a * b * weight).unsqueeze(-1)
        for (_, row, a), (_, column, b) in itertools.product(*choices)
    )
    return sum(others, first)


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution in which each tap moves by a `(dy, dx)` of `offset`, and is scaled by `mask`.

    Each of the `deformable_groups` of input channels has offsets and a mask of its own.
    """
    name = "deform_conv2d"
    batch, channels, *sizes = shaped(name, "x", floating(name, x), "N", "C", "H", "W")
    outputs, _, *kernel = shaped(name, "weight", weight, "out", channels // groups, "kH", "kW")
    if channels % groups or outputs % groups or channels % deformable_groups:
        raise ShapeError(
            f"{name}: {channels} input and {outputs} output channels do not divide into {groups} "
            f"groups and {deformable_groups} deformable groups."
        )
    steps, gaps = per_axis(name, "stride", stride, 2), per_axis(name, "dilation", dilation, 2)
    pads = per_axis(name, "padding", padding, 2, least=0)
    shape = [
        larger((size + 2 * pad - gap * (taps - 1) - 1) // step + 1, 0)
        for size, pad, gap, taps, step in zip(sizes, pads, gaps, kernel, steps)
    ]
    taps, places, planes = math.prod(kernel), math.prod(shape), batch * deformable_groups
    shaped(name, "offset", offset, batch, 2 * deformable_groups * taps, *shape)
    if mask is not None:
        shaped(name, "mask", mask, batch, deformable_groups * taps, *shape)

    pixels = widen(x).reshape([planes, channels // deformable_groups, *sizes])
    within = np.indices(kernel).reshape(2, taps).T * gaps - pads
    corners = np.indices(shape).reshape(2, places) * np.array(steps)[:, None]
    regular = astype(literal(within[:, :, None] + corners), pixels.dtype)
    points = widen(offset).reshape([planes, taps, 2, places]) + regular
    samples = _sampled(
        pixels.transpose([0, 2, 3, 1]).contiguous(),
        points[:, :, 0],
        points[:, :, 1],
        1 if mask is None else widen(mask).reshape([planes, taps, places]),
    )
    depth = channels // groups * taps
    windows = samples.transpose([0, 3, 1, 2]).reshape([batch, groups, depth, places])
    filters = widen(weight).reshape([groups, outputs // groups, depth])
    out = (filters @ windows).reshape([batch, outputs, *shape])
    if bias is not None:
        shaped(name, "bias", bias, outputs)
        out = out + widen(bias).reshape([outputs, 1, 1])
    return astype(out, x.dtype)


class DeformConv2D(Layer):
    """`deform_conv2d`, as a layer that owns the weight and the bias."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        super().__init__()
        if in_channels % groups:
            raise ValueError(f"DeformConv2D: {in_channels} channels are not {groups} equal groups.")
        if weight_attr is False:
            raise ValueError("DeformConv2D: weight_attr must not be False.")
        self._in_channels, self._out_channels = in_channels, out_channels
        self._kernel_size = list(per_axis("DeformConv2D", "kernel_size", kernel_size, 2))
        self._stride, self._padding, self._dilation = stride, padding, dilation
        self._deformable_groups, self._groups = deformable_groups, groups
        self.weight = self.create_parameter(
            [out_channels, in_channels // groups, *self._kernel_size],
            weight_attr,
            default_initializer=Normal(
                0, (2 / (in_channels * math.prod(self._kernel_size))) ** 0.5
            ),
        )
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        geometry = self._stride, self._padding, self._dilation
        groups = self._deformable_groups, self._groups
        return deform_conv2d(x, offset, self.weight, self.bias, *geometry, *groups, mask)
