"""For programs that import from `paddle.nn.layer.pooling`."""

from .. import *  # noqa: F403
