"""Tensor arrays."""

# ruff: noqa: F403

from .._ops.arrays import *
