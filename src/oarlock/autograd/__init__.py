"""Automatic differentiation."""

from .._ops import operators as _operators
from ._gradients import backward, grad
from ._hooks import saved_tensors_hooks
from ._jacobian import hessian, jacobian
from ._modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from ._py_layer import PyLayer, PyLayerContext

Function = PyLayer

__all__ = [
    "Function",
    "PyLayer",
    "PyLayerContext",
    "backward",
    "enable_grad",
    "grad",
    "hessian",
    "is_grad_enabled",
    "jacobian",
    "no_grad",
    "saved_tensors_hooks",
    "set_grad_enabled",
]


_operators.make_composites(__name__)
