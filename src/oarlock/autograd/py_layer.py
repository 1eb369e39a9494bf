"""For programs that import from `paddle.autograd.py_layer`."""

from ._py_layer import PyLayer as PyLayer
from ._py_layer import PyLayerContext as PyLayerContext
from ._py_layer import once_differentiable as once_differentiable
