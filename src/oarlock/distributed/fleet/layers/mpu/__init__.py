"""Tensor parallelism."""

from .mp_layers import *
