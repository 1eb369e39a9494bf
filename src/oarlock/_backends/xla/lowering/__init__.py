"""Primitives as jax functions."""

from . import (  # noqa: F401  They fill the table.
    attention,
    elementwise,
    indexing,
    linear,
    movement,
    reduction,
    windows,
)
from .checks import Checks
from .evaluation import Target, evaluate, is_lowered, lowering_for

__all__ = ["Checks", "Target", "evaluate", "is_lowered", "lowering_for"]
