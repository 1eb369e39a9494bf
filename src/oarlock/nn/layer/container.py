"""For programs that import from `paddle.nn.layer.container`."""

from .. import *  # noqa: F403
