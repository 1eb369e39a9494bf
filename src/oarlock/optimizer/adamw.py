"""For programs that import from `paddle.optimizer.adamw`."""

from . import AdamW as AdamW
