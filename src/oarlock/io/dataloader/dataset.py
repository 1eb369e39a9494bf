"""For programs that import from `paddle.io.dataloader.dataset`."""

from . import *  # noqa: F403
