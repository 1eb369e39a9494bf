"""Of Paddle's audio tools, the windows."""

from . import functional as functional
