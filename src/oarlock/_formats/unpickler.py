"""Reading a pickle as data: no function that the file names is ever imported or called.

NumPy's own hooks trust what they are given, down to flags that turn bytes into pointers, so they
too have stand-ins, which accept arrays of plain numbers and strings only.
"""

from __future__ import annotations

import collections
import pickle
import types
from typing import IO, Any

import numpy as np

from .._core.dtypes import as_dtype
from .._ops.sampling import GeneratorState


class ForbiddenObject(pickle.UnpicklingError):
    """The file needs code to be run. The message names it."""


class StoredDType:
    """Stands for `numpy.dtype`."""

    __slots__ = ("dtype",)

    def __init__(self, code: str, *flags: bool) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biufcSU":
            raise ForbiddenObject(f"a NumPy array of {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class StoredArray:
    """Stands for `numpy.ndarray`."""

    __slots__ = ("array",)

    def __init__(self, *blank: Any) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, column_major, data = state[-4:]
        self.array = _from_buffer(data, dtype, shape, "F" if column_major else "C")


def _from_buffer(data: Any, dtype: StoredDType, shape: Any, order: Any) -> np.ndarray:
    """A view of `data`, which may be read-only and unaligned."""
    data = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


def _scalar(dtype: StoredDType, data: Any) -> Any:
    return _from_buffer(data, dtype, (), "C")[()]


def _encode(text: str, encoding: str) -> bytes:  # How protocol 2 writes bytes.
    return text.encode("latin1")


def _look_up(name: str, names: dict[str, Any]) -> Any:  # Paddle writes a raw tensor as an `eval`.
    if name != "data":
        raise ForbiddenObject("builtins.eval")
    return names[name]


_HARMLESS: list[Any] = [
    *(bool, bytearray, bytes, complex, dict, float, frozenset, int, list, range, set, slice, str),
    *(tuple, collections.OrderedDict, collections.defaultdict, collections.deque),
    *(types.SimpleNamespace, as_dtype, GeneratorState),
]
_GLOBALS: dict[str, Any] = {
    **{f"{each.__module__}.{each.__name__}": each for each in _HARMLESS},
    "_codecs.encode": _encode,
    "builtins.eval": _look_up,
    "builtins.long": int,
    "builtins.unicode": str,
    "builtins.xrange": range,
    "numpy.dtype": StoredDType,
    "numpy.ndarray": StoredArray,
    "numpy._core.multiarray._reconstruct": StoredArray,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
}


def is_readable(name: str) -> bool:
    """Whether `read` accepts the class or function of this dotted name."""
    return name in _GLOBALS


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("__builtin__", "builtins").replace("numpy.core", "numpy._core")
        if not is_readable(f"{module}.{name}"):
            raise ForbiddenObject(f"{module}.{name}")
        return _GLOBALS[f"{module}.{name}"]


def read(file: IO[bytes]) -> Any:
    """The next object in `file`, with stand-ins in place of arrays and dtypes."""
    return _Unpickler(file, encoding="latin1").load()
