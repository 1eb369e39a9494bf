"""Layers whose arguments and weights are PyTorch's, where Paddle's own differ."""

from . import functional  # noqa: F401
from ._attention import *
from ._layers import *
