"""For programs that import from `paddle.nn.parameter`."""

from ._parameter import Parameter as Parameter
