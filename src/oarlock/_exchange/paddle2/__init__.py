"""What the programs of Paddle 2 mean, as programs of today's operators, and the reverse."""

from .translation import translated
from .writing import as_calls

__all__ = ["as_calls", "translated"]
