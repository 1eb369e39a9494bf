"""Layers and functions for quantised models."""

from .quantized_linear import *
