"""For programs that import from `paddle.nn.functional.activation`."""

from . import *  # noqa: F403
