"""For programs that import from `paddle.nn.functional.norm`."""

from . import *  # noqa: F403
