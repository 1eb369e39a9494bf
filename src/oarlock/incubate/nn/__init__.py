"""Layers that Paddle runs as fused GPU kernels. They have its parameters and compute the same."""

from ...utils import _unsupported
from . import functional as functional
from ._layers import *

globals().update(
    _unsupported.refusals(
        "Paddle's GPU-only decoder", "FusedMultiTransformer", "Use paddle.nn.TransformerEncoder."
    )
)
