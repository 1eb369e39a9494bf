"""What converted functions use of Paddle's static API. Programs built by hand are not supported."""

from . import nn
from .input import InputSpec

__all__ = ["InputSpec", "nn"]
