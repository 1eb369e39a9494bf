"""`paddle.base.framework`, without its static programs."""

# ruff: noqa: F401

from __future__ import annotations

import os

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
from ..utils import require_version, unique_name
from . import core

Variable = Tensor  # In Paddle too, `isinstance(tensor, Variable)` holds.
EagerParamBase = ParamBase = Parameter
_non_static_mode = in_dynamic_mode


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """The CPU, `device_count` times. The default is the variable CPU_NUM, or else 1."""
    count = int(os.environ.get("CPU_NUM", "1")) if device_count is None else device_count
    return [CPUPlace()] * count
