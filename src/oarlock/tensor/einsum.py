"""Sums of products in Einstein's notation."""

from .._ops.einsum import einsum

__all__ = ["einsum"]
