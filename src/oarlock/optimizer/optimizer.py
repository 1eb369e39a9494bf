"""For programs that import from `paddle.optimizer.optimizer`."""

from . import Optimizer as Optimizer
