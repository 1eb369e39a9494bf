"""For programs that import from `paddle.nn.layer.loss`."""

from .. import *  # noqa: F403
