"""For programs that import from `paddle.optimizer.momentum`."""

from . import Momentum as Momentum
