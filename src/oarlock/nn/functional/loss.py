"""For programs that import from `paddle.nn.functional.loss`."""

from . import *  # noqa: F403
