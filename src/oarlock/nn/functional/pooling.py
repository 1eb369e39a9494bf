"""For programs that import from `paddle.nn.functional.pooling`."""

from . import *  # noqa: F403
