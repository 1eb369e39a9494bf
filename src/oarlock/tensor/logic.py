"""Comparisons and logical operations."""

# ruff: noqa: F401, F403

from .._ops.attributes import is_empty, is_tensor
from .._ops.logic import *
