"""Layers that Paddle runs as fused GPU kernels. They have its parameters and compute the same."""

from . import functional as functional
from ._layers import *
