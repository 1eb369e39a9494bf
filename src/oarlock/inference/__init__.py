"""Serving exported models."""

from ._config import *
from ._predictor import *
