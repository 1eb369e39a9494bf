"""Elementwise functions."""

# ruff: noqa: F403

from .._ops.arithmetic import *
