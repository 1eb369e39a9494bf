"""For programs that import from `paddle.nn.layer.layers`."""

from .. import *  # noqa: F403
