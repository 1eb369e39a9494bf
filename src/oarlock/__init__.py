"""Oarlock runs programs written for PaddlePaddle 3.3, from a pure-Python wheel."""

__version__ = "0.1.0"

from ._backends import cpu
from ._core.tensor import Size, Tensor
