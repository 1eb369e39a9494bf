"""For programs that import from `paddle.nn.layer.conv`."""

from .. import *  # noqa: F403
from .._conv import _ConvNd as _ConvNd
