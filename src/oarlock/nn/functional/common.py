"""For programs that import from `paddle.nn.functional.common`."""

from . import *  # noqa: F403
