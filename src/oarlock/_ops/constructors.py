"""Other ways to make a tensor: PyTorch's spellings, and Paddle's older ones."""

from __future__ import annotations

import math
from typing import Any

from typing_extensions import Unpack

from .._core import dtypes
from .._core.devices import device_of
from .._core.dtypes import DType, DTypeLike
from .._core.tensor import Tensor
from .._core.views import detach
from .._primitives.elementwise import astype
from .._primitives.movement import iota
from .arguments import method
from .conversion import to_tensor
from .creation import full, step_count, zeros
from .hints import DeviceLike, ScalarLike
from .operands import as_number, dtype_or
from .places import as_device
from .results import Options, created, near

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "HalfTensor", "IntTensor", "LongTensor", "ShortTensor", "asarray", "range",
]  # fmt: skip
__uncast__ = __all__


def _typed(label: str, dtype: DType) -> type:
    """A class, so that `isinstance` accepts it. What it makes is a plain Tensor."""

    def construct(cls: type, *args: Any, device: Any = None) -> Tensor:
        if all(isinstance(size, int) for size in args):
            return zeros(args or [0], dtype, device=device)
        (data,) = args
        return to_tensor(data, dtype, device)

    doc = f"A {dtype._label} tensor of some data, or of zeros with the given sizes."
    return type(label, (), {"__new__": construct, "__doc__": doc})


BFloat16Tensor = _typed("BFloat16Tensor", dtypes.bfloat16)
BoolTensor = _typed("BoolTensor", dtypes.bool_)
ByteTensor = _typed("ByteTensor", dtypes.uint8)
CharTensor = _typed("CharTensor", dtypes.int8)
DoubleTensor = _typed("DoubleTensor", dtypes.float64)
FloatTensor = _typed("FloatTensor", dtypes.float32)
HalfTensor = _typed("HalfTensor", dtypes.float16)
IntTensor = _typed("IntTensor", dtypes.int32)
LongTensor = _typed("LongTensor", dtypes.int64)
ShortTensor = _typed("ShortTensor", dtypes.int16)


def asarray(
    obj: Any,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A copy of `obj`. With `copy=False` it shares the memory of a tensor, or else fails."""
    if copy is not False:
        return to_tensor(obj, dtype, device, not requires_grad)
    if not isinstance(obj, Tensor) or dtype_or(dtype, obj.dtype) is not obj.dtype:
        raise ValueError("asarray: copy=False needs a tensor that has the dtype already.")
    if device is not None and as_device("asarray", device) != device_of(obj):
        raise ValueError("asarray: copy=False needs a tensor that is on the device already.")
    return created("asarray", detach(obj), near(obj, {"requires_grad": requires_grad}))


def range(
    start: ScalarLike = 0,
    end: ScalarLike | None = None,
    step: ScalarLike = 1,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`arange` that includes `end`, and gives floats by default."""
    given = (0, start, step) if end is None else (start, end, step)
    start, end, step = numbers = [as_number("range", value) for value in given]
    if step == 0 or not all(map(math.isfinite, numbers)):
        raise ValueError(f"range: cannot count from {start} to {end} in steps of {step}.")
    dtype, whole = dtype_or(dtype), all(isinstance(number, int) for number in numbers)
    last = (end - start) // step if whole else math.floor(step_count(start, end, step, dtype))
    steps = astype(iota(size=max(last + 1, 0)), dtypes.float64)
    return created("range", astype(steps * step + start, dtype), options)


def fill_constant(
    shape: Any,
    dtype: DTypeLike,
    value: Any,
    force_cpu: bool = False,
    out: Tensor | None = None,
    place: Any = None,
    name: str | None = None,
) -> Tensor:
    """`full`, with the dtype before the value."""
    return full(shape, value, dtype, out=out, device="cpu" if force_cpu else place)


def _labelled(x: Tensor, name: str | None, persistable: bool) -> Tensor:
    x.persistable = persistable
    if name is not None:
        x.name = name
    return x


@method
def create_tensor(dtype: DTypeLike, name: str | None = None, persistable: bool = False) -> Tensor:
    """An empty tensor to `assign` to."""
    return _labelled(zeros([0], dtype), name, persistable)


def create_global_var(
    shape: Any,
    value: float,
    dtype: DTypeLike,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:
    """A named tensor of `value`."""
    return _labelled(fill_constant(shape, dtype, value, force_cpu), name, persistable)
