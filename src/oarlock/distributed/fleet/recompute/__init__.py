"""Recomputing activations. The module and its function have one name, as in Paddle."""

from .recompute import recompute as recompute
from .recompute import recompute_sequential as recompute_sequential
