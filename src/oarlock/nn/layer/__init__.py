"""For programs that import from `paddle.nn.layer`."""

from .. import *
