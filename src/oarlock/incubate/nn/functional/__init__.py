"""Functions that Paddle runs as fused GPU kernels."""

from ....nn.functional import swiglu as swiglu
from ._attention import *
from ._blocks import *
from ._decoding import *
