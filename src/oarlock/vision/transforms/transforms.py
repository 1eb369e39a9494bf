"""Transforms of images, as objects that remember their settings."""

from ._base import *
from ._colour import *
from ._fixed import *
from ._random import *
