"""For programs that import from `paddle.io.dataloader.sampler`."""

from . import *  # noqa: F403
