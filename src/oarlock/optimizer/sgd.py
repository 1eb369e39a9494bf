"""For programs that import from `paddle.optimizer.sgd`."""

from . import SGD as SGD
