"""Helpers for training under fleet."""

from ..recompute import recompute as recompute
