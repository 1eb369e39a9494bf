"""Compiling functions, layers and whole training steps."""

from .api import *
from .api import __all__ as __all__
