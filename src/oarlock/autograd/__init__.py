"""Automatic differentiation."""

from ._gradients import backward, grad
from ._modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from ._py_layer import PyLayer, PyLayerContext

__all__ = [
    "PyLayer",
    "PyLayerContext",
    "backward",
    "enable_grad",
    "grad",
    "is_grad_enabled",
    "no_grad",
    "set_grad_enabled",
]
