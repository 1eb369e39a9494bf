"""Compiling functions, layers and whole training steps, and exporting and loading models."""

from . import _saving, api, translated_layer
from ._saving import *
from .api import *
from .translated_layer import *

__all__ = [*api.__all__, *_saving.__all__, *translated_layer.__all__]
