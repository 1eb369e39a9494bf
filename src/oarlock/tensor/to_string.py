"""Printing tensors."""

# ruff: noqa: F403

from .._ops.printing import *
