"""The top-level names that programs also reach through `paddle.framework`."""

from ._formats.checkpoint import load, save
from ._framework import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    get_default_dtype,
    in_dynamic_mode,
    set_default_dtype,
)
from .autograd import grad, no_grad
from .nn._parameter import ParamAttr

__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "ParamAttr",
    "get_default_dtype",
    "grad",
    "in_dynamic_mode",
    "load",
    "no_grad",
    "save",
    "set_default_dtype",
]
