"""The names that programs also reach through `paddle.framework`."""

from .._formats.checkpoint import async_save, clear_async_save_task_queue, load, save
from .._framework import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    XPUPlace,
    disable_signal_handler,
    disable_static,
    get_default_dtype,
    in_dynamic_mode,
    set_default_dtype,
)
from .._ops.flags import get_flags, set_flags
from .._ops.sampling import seed
from ..autograd import grad, no_grad
from ..nn._parameter import ParamAttr, Parameter
from ._queries import *

EagerParamBase = Parameter

__all__ = [
    "CPUPlace", "CUDAPinnedPlace", "CUDAPlace", "CustomPlace", "ParamAttr", "Parameter", "XPUPlace",
    "async_save", "clear_async_save_task_queue", "disable_signal_handler", "disable_static",
    "get_default_dtype", "get_flags", "grad", "in_dynamic_mode", "load", "no_grad",
    "save", "seed", "set_default_dtype", "set_flags",
]  # fmt: skip
