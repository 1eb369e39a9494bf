"""Questions about a tensor."""

# ruff: noqa: F401

from .._ops.arithmetic import imag, real
from .._ops.attributes import is_complex, is_floating_point, is_integer
from .._ops.reshaping import rank, shape
