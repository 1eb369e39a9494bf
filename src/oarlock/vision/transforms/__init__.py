"""Transforms of images, which may be Pillow images, arrays or tensors."""

from . import functional
from ._transforms import BaseTransform, Compose, Normalize, ToTensor, Transpose
from .functional import normalize, to_tensor

__all__ = [
    "BaseTransform",
    "Compose",
    "Normalize",
    "ToTensor",
    "Transpose",
    "functional",
    "normalize",
    "to_tensor",
]
