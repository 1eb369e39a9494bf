"""For programs that import from `paddle.optimizer.rmsprop`."""

from . import RMSProp as RMSProp
