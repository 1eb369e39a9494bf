"""For programs that import from `paddle.nn.functional.conv`."""

from . import *  # noqa: F403
