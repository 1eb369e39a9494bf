"""For programs that import from `paddle.io.reader`."""

from ._loader import DataLoader as DataLoader
from .dataloader.collate import default_collate_fn as default_collate_fn
