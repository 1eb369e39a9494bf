"""For programs that import from `paddle.nn.decode`."""

from ._decoding import *  # noqa: F403
from ._decoding import Decoder as Decoder
