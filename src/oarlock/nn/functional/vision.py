"""For programs that import from `paddle.nn.functional.vision`."""

from . import *  # noqa: F403
