"""Optimizers that average a parameter over its history."""

from ...optimizer import LBFGS
from ._averaging import LookAhead, ModelAverage

__all__ = ["LBFGS", "LookAhead", "ModelAverage"]
