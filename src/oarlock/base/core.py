"""The names of Paddle's C++ module that programs in dynamic mode use."""

# ruff: noqa: F401

from __future__ import annotations

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._core.dtypes import DType, DTypeLike, as_dtype
from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from .._ops.places import CPUPlace, CUDAPinnedPlace, CUDAPlace, CustomPlace, Place, XPUPlace
from .._ops.sampling import GeneratorState, GlobalGenerator
from ..device import (
    cuda,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_distribute,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)

_LABELS = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"),
    *("complex64", "complex128"),
)


class _Enumeration(type):
    """A class whose instances are the dtypes, for `isinstance(x.dtype, DataType)`."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, DType)


def _old_name(label: str) -> str:
    return label.replace("bfloat", "bf").replace("float", "fp").upper()


DataType = _Enumeration("DataType", (), {label.upper(): as_dtype(label) for label in _LABELS})
VarDesc = SimpleNamespace(
    VarType=_Enumeration("VarType", (), {_old_name(label): as_dtype(label) for label in _LABELS})
)
VarDesc.VarType.DENSE_TENSOR = "dense tensor"  # The one kind of variable.
VarBase = Tensor
eager = SimpleNamespace(Tensor=Tensor)


def default_cpu_generator() -> GlobalGenerator:
    return GlobalGenerator()


def default_cuda_generator(index: int) -> GlobalGenerator:
    return GlobalGenerator(f"gpu:{index}")


def get_cuda_device_count() -> int:
    return cuda.device_count()


def _memory_statistic(prefix: str, kind: str, index: int) -> int:
    if kind not in ("Allocated", "Reserved"):
        raise ValueError(f"A memory statistic is 'Allocated' or 'Reserved', not {kind!r}.")
    return int(getattr(cuda, f"{prefix}memory_{kind.lower()}")(index))


device_memory_stat_current_value = partial(_memory_statistic, "")
device_memory_stat_peak_value = partial(_memory_statistic, "max_")


def frombuffer(buffer: Any, dtype: DTypeLike, count: int = -1, offset: int = 0) -> Tensor:
    """A copy of `count` elements of `buffer`, or all of them, from the byte `offset` on."""
    return to_tensor(np.frombuffer(buffer, as_dtype(dtype)._numpy, count, offset))


def set_prim_eager_enabled(enabled: bool) -> None:
    """A hint. Paddle decomposes operators for higher derivatives, which here they all have."""


_set_prim_all_enabled = _set_prim_backward_enabled = set_prim_eager_enabled
_set_prim_forward_enabled = set_prim_eager_enabled
