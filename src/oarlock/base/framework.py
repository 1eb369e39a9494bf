"""`paddle.base.framework`."""

# ruff: noqa: F401

from __future__ import annotations

from .._core.tensor import Tensor
from .._ops.places import CPUPlace
from ..device import (
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_distribute,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from ..framework import Parameter, disable_signal_handler, get_flags, in_dynamic_mode, set_flags
from ..framework._queries import *  # noqa: F403
from ..optimizer._hooks import Block
from ..static import (
    Program,
    default_main_program,
    default_startup_program,
    device_guard,
    name_scope,
    program_guard,
)
from ..static import cpu_places as cpu_places
from ..utils import require_version, unique_name
from . import core

Variable = Tensor  # In Paddle too, `isinstance(tensor, Variable)` holds.
EagerParamBase = ParamBase = Parameter
_non_static_mode = in_dynamic_mode
