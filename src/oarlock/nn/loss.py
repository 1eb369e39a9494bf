"""The loss layers again, for programs that spell `paddle.nn.loss.MSELoss`."""

from ._loss import *  # noqa: F403
from ._many_classes import *  # noqa: F403
