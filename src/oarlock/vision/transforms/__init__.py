"""Transforms of images, which may be Pillow images, arrays or tensors."""

from .functional import *
from .transforms import *
