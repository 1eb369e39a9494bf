"""What the programs of Paddle 2 mean, as programs of today's operators."""

from .translation import translated

__all__ = ["translated"]
