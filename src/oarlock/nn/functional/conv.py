"""For programs that import from `paddle.nn.functional.conv`."""

from __future__ import annotations

from ..._core.tensor import Tensor
from . import *  # noqa: F403
from . import conv2d, conv3d
from ._geometry import Padding, Sizes


def _conv_nd(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    padding_algorithm: str | None = None,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    channel_dim: int = 1,
    op_type: str = "conv2d",
    use_cudnn: bool = True,
    name: str | None = None,
) -> Tensor:
    """What Paddle's layers call. `channel_dim` and `op_type` follow from the other arguments."""
    padding = padding if padding_algorithm in (None, "EXPLICIT") else str(padding_algorithm)
    convolve = conv3d if x.ndim == 5 else conv2d
    return convolve(x, weight, bias, stride, padding, dilation, groups, data_format)
