"""For programs that import from `paddle.nn.layer.common`."""

from .. import *  # noqa: F403
