"""For programs that import from `paddle.nn.functional.input`."""

from . import *  # noqa: F403
