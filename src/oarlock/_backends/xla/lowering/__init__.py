"""Primitives as jax functions."""

from . import elementwise, indexing, linear, movement, reduction  # noqa: F401  They fill the table.
from .checks import Checks
from .evaluation import evaluate, is_lowered

__all__ = ["Checks", "evaluate", "is_lowered"]
