"""The high-level interface: a training loop, its callbacks, and reports on a network."""

from .dynamic_flops import flops
from .model import Model
from .model_summary import summary

__all__ = ["Model", "flops", "summary"]
