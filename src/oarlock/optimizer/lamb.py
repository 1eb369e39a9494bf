"""For programs that import from `paddle.optimizer.lamb`."""

from . import Lamb as Lamb
