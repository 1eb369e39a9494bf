"""For programs that import from `paddle.nn.layer.norm`."""

from .. import *  # noqa: F403
from .._norm import _BatchNormBase as _BatchNormBase
from .._norm import _InstanceNormBase as _InstanceNormBase
