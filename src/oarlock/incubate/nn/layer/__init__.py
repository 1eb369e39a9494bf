"""For programs that import from `paddle.incubate.nn.layer`."""

from .._layers import *
