"""DLPack. The CPU shares its memory, by way of NumPy. A device gives and takes copies."""

from __future__ import annotations

import contextlib
import ctypes
from typing import Any

import numpy as np

from .._core.devices import HOST, Device, device_of, manager, placed
from .._core.dtypes import BY_NUMPY, float16
from .._core.pending import resolved
from .._core.repeating import shared
from .._core.state import state
from .._core.tensor import Tensor, wrap
from .._core.views import detach
from .arguments import method, tensor_argument
from .places import as_device

_CPU, _CUDA = 1, 2  # DLPack's types of device.
_KEEPS_WRITABLE = np.lib.NumpyVersion(np.__version__) >= "2.2.6"  # Of what it imports.
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Capsule:
    """A bare capsule, behind the interface that NumPy expects."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        """From DLPack's structures. A used capsule counts as the CPU's, for NumPy to refuse."""
        for name, offset in ((b"dltensor", 8), (b"dltensor_versioned", 40)):
            with contextlib.suppress(ValueError):
                kind, number = (ctypes.c_int32 * 2).from_address(
                    _pointer(self._capsule, name) + offset
                )
                return kind, number
        return _CPU, 0


class _Writable:
    """The memory of `array`, without the read-only flag."""

    def __init__(self, array: np.ndarray) -> None:
        self._owner = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


def _may_overlap_itself(array: np.ndarray) -> bool:
    reach = array.itemsize
    for step, size in sorted(zip(map(abs, array.strides), array.shape)):
        if size > 1 and step < reach:
            return array.size > 0
        reach += step * (size - 1)
    return False


def can_share(array: np.ndarray) -> bool:
    """Whether a tensor can live in the memory of `array`."""
    whole_steps = all(step % array.itemsize == 0 for step in array.strides)
    usable = array.flags.writeable and array.flags.aligned and array.dtype.isnative
    return usable and whole_steps and not _may_overlap_itself(array)


def _imported(source: Any) -> np.ndarray:
    if not _KEEPS_WRITABLE and type(source).__name__ != "PyCapsule":
        with contextlib.suppress(BufferError):  # The memory is read-only.
            source = source.__dlpack__()
    if type(source).__name__ != "PyCapsule":
        return np.from_dlpack(source)
    # The first kind of capsule cannot say "read-only". NumPy assumes it, but exporters do not.
    is_unflagged = '"dltensor"' in repr(source)
    array = np.from_dlpack(_Capsule(source))
    return np.asarray(_Writable(array)) if is_unflagged and array.size else array


def _gpu_of(source: Any) -> Device | None:
    kind, number = getattr(source, "__dlpack_device__", lambda: (_CPU, 0))()
    return as_device("from_dlpack", f"gpu:{number}") if kind == _CUDA else None


def from_dlpack(dlpack: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of a DLPack capsule, or of an object that has `__dlpack__`.

    Memory that is on a GPU, read-only, unaligned or overlaps itself is copied.
    """
    chosen = None if device is None else as_device("from_dlpack", device)
    source = _Capsule(dlpack) if type(dlpack).__name__ == "PyCapsule" else dlpack
    origin = device_of(dlpack) if isinstance(dlpack, Tensor) else _gpu_of(source) or HOST
    if chosen is not None and chosen != origin:
        if copy is False:
            raise BufferError(f"from_dlpack: data must be copied to {chosen}, but copy=False.")
        return placed(from_dlpack(dlpack), chosen)
    if isinstance(dlpack, Tensor):
        return detach(dlpack).to(copy=bool(copy))
    if origin != HOST:
        if copy is False:
            raise BufferError(f"from_dlpack: data on {origin} must be copied, but copy=False.")
        return wrap(manager().open(origin).imported(source))
    if type(dlpack).__name__ != "PyCapsule" and not hasattr(dlpack, "__dlpack__"):
        raise TypeError(
            "from_dlpack: expected a DLPack capsule or an object with __dlpack__, but got "
            f"{type(dlpack).__name__}."
        )
    try:
        array = dlpack if isinstance(dlpack, np.ndarray) else _imported(dlpack)
    except (BufferError, RuntimeError, ValueError) as error:
        raise BufferError(
            f"from_dlpack: {error} The data must be on a GPU, or on the CPU and not bfloat16 or "
            "float8, and a capsule can be used only once."
        ) from error
    if not array.dtype.isnative:
        raise BufferError("from_dlpack: the bytes of the data are not in this machine's order.")
    array = array.view(BY_NUMPY[array.dtype]._numpy)
    shareable = can_share(array)
    if copy is False and not shareable:
        raise BufferError(
            "from_dlpack: memory that is read-only, unaligned or overlaps itself must be copied, "
            "but copy=False."
        )
    return wrap(shared(array) if shareable and not copy else array.copy())


def _exported(name: str, x: Tensor, copy: bool | None) -> Any:
    if (device := device_of(x)) != HOST:
        if copy is False:
            raise BufferError(f"{name}: data on {device} must be copied, but copy=False.")
        if state.watcher is not None:
            state.watcher.inspect(x)
        return manager().open(device).exported(resolved(placed(x, device)._fresh()._data))
    if x.dtype._narrow and x.dtype is not float16:
        raise BufferError(f"{name}: {x.dtype._label} cannot be exported. Cast it to float32.")
    state.backend.settle("memory is shared through DLPack")
    array = x._array()
    # Several consumers crash on negative strides, and none can be trusted not to write.
    shareable = array.flags.writeable and min(array.strides, default=0) >= 0
    if copy is False and not shareable:
        raise BufferError(f"{name}: a reversed or read-only view must be copied, but copy=False.")
    return shared(array) if shareable and not copy else array.copy()


def to_dlpack(x: Tensor) -> Any:
    """A DLPack capsule on the memory of `x` or, on a device, of a copy."""
    return _exported("to_dlpack", tensor_argument("to_dlpack", x), None).__dlpack__()


@method
def __dlpack__(self: Tensor, *, copy: bool | None = None, **options: Any) -> Any:
    if not self.stop_gradient:
        raise BufferError("__dlpack__: the tensor needs a gradient. Export its detach() instead.")
    return _exported("__dlpack__", self, copy).__dlpack__(**options)


@method
def __dlpack_device__(self: Tensor) -> tuple[int, int]:
    device = device_of(self)
    return (_CUDA, device.number) if device.kind == "gpu" else (_CPU, 0)
