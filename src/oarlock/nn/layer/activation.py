"""For programs that import from `paddle.nn.layer.activation`."""

from .. import *  # noqa: F403
