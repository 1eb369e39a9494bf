"""Layers for sparse tensors."""

from . import functional as functional
from ._layers import *
