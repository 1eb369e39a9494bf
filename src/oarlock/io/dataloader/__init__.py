"""Where Paddle programs look for the default way to collate."""

from . import collate

__all__ = ["collate"]
