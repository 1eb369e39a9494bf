"""For programs that import from `paddle.optimizer.adam`."""

from . import Adam as Adam
