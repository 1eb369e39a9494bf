"""For programs that import from `paddle.optimizer.adagrad`."""

from . import Adagrad as Adagrad
