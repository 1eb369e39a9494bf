"""Data sets, samplers and the loader that turns them into batches of tensors."""

from . import dataloader
from ._loader import DataLoader
from .dataloader import *

__all__ = ["DataLoader", "dataloader", *dataloader.__all__]
