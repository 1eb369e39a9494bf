"""For programs that import from `paddle.incubate.nn.layer.fused_transformer`."""

from .._layers import *  # noqa: F403
