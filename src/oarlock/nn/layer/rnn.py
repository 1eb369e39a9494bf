"""For programs that import from `paddle.nn.layer.rnn`."""

from .. import *  # noqa: F403
from .._rnn import RNNBase as RNNBase
