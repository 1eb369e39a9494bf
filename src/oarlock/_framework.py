"""The names of dtypes and constants, the default dtype, and the execution mode."""

from __future__ import annotations

import builtins
import contextlib
from math import e, inf, nan, pi
from typing import Any

import numpy as np

from ._core import dtypes
from ._core.dtypes import (
    DTypeLike,
    bfloat16,
    complex64,
    complex128,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint32,
    uint64,
)
from ._core.errors import DTypeError
from ._core.hooks import is_static
from ._core.state import state
from ._ops.arguments import aliases, as_ints
from ._ops.operators import composite
from ._ops.places import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    IPUPlace,
    XPUPinnedPlace,
    XPUPlace,
)
from .device import (
    get_cudnn_version,
    get_device,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_distribute,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
    set_device,
)
from .nn._parameter import Parameter

__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "CustomPlace",
    "IPUPlace",
    "LazyGuard",
    "XPUPinnedPlace",
    "XPUPlace",
    "bfloat16",
    "bool",
    "cdouble",
    "cfloat",
    "check_shape",
    "complex64",
    "complex128",
    "disable_signal_handler",
    "disable_static",
    "double",
    "dtype",
    "e",
    "finfo",
    "float",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "get_cudnn_version",
    "get_default_device",
    "get_default_dtype",
    "get_device",
    "half",
    "iinfo",
    "in_dynamic_mode",
    "inf",
    "int",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_compiled_with_cinn",
    "is_compiled_with_cuda",
    "is_compiled_with_custom_device",
    "is_compiled_with_distribute",
    "is_compiled_with_ipu",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "long",
    "nan",
    "newaxis",
    "pi",
    "set_default_device",
    "set_default_dtype",
    "set_device",
    "short",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

dtype = dtypes.DType
bool, uint16 = dtypes.bool_, bfloat16
half, float, double = float16, float32, float64
short, int, long = int16, int32, int64
cfloat, cdouble = complex64, complex128
newaxis = None
get_default_device, set_default_device = get_device, set_device


def get_default_dtype() -> str:
    """The name of the dtype that Python floats and new parameters get."""
    return dtypes.default_float()._label


def set_default_dtype(d: DTypeLike) -> None:
    """Choose the dtype that Python floats and new parameters get."""
    chosen = dtypes.as_dtype(d)
    if chosen not in (float16, bfloat16, float32, float64):
        raise DTypeError(
            "set_default_dtype: expected float16, bfloat16, float32 or float64, but got "
            f"{chosen._label}."
        )
    dtypes.set_default_float(chosen)


class _Limits:
    def __repr__(self) -> str:
        fields = (
            f"{name}={value:g}" if isinstance(value, builtins.float) else f"{name}={value}"
            for name, value in vars(self).items()
        )
        return f"paddle.{type(self).__name__}({', '.join(fields)})"


class finfo(_Limits):
    """The range and precision of a floating dtype, or of the parts of a complex one."""

    @aliases(type="dtype")
    def __init__(self, dtype: DTypeLike) -> None:
        part = dtypes.real_part(dtypes.as_dtype(dtype))
        if part._kind != "float":
            raise DTypeError(f"finfo: {part._label} is not a floating dtype. Use iinfo.")
        limits = part._limits
        self.min = builtins.float(limits.min)
        self.max = builtins.float(limits.max)
        self.eps = builtins.float(limits.eps)
        self.resolution = 10.0 ** -builtins.int(limits.precision)
        self.smallest_normal = self.tiny = builtins.float(limits.smallest_normal)
        self.bits = 8 * part.itemsize
        self.dtype = part._label


class iinfo(_Limits):
    """The range of an integer dtype."""

    def __init__(self, dtype: DTypeLike) -> None:
        chosen = dtypes.as_dtype(dtype)
        if chosen._kind != "int":
            raise DTypeError(f"iinfo: {chosen._label} is not an integer dtype.")
        limits = np.iinfo(chosen._numpy)
        self.min, self.max, self.bits = limits.min, limits.max, limits.bits
        self.dtype = chosen._label


@composite
def in_dynamic_mode() -> builtins.bool:
    """Whether operations run as they are called."""
    return True


def disable_static(place: Any = None) -> None:
    """Leave static mode, so that operations run as they are called."""
    if is_static():
        del state.hook
    if place is not None:
        set_device(place)


class LazyGuard(contextlib.nullcontext[None]):
    """In Paddle, parameters made inside wait for `initialize()`. Here they are ready at once."""


Parameter.initialize = lambda self: None  # type: ignore[attr-defined]


def disable_signal_handler() -> None:
    """Do nothing: Oarlock installs no signal handlers."""


def check_shape(shape: Any, op_name: str = "check_shape") -> None:
    """Raise unless `shape` is a tensor of integers, or a sequence of them."""
    as_ints(op_name, shape)
