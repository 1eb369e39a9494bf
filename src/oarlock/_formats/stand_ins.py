"""The classes and functions that a checkpoint may name, and what is done in their place.

NumPy's own hooks trust what they are given, down to flags that turn bytes into pointers, and
`bytes(10**12)` is a valid call. So each stand-in takes only what the real one's pickle holds.
"""

from __future__ import annotations

import collections
import datetime
import functools
import math
import types
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.dtypes import DType, as_dtype
from .._ops.sampling import GeneratorState
from .metadata import LocalTensorIndex, LocalTensorMetadata, Metadata
from .numbering import DATA_TYPES, VAR_TYPES, NumberedDType, OldGeneratorState
from .source import BadFile

_ARRAY_KINDS = "biufcSUMm"
NARROW_FLOATS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")  # From `ml_dtypes`.


class Forbidden(BadFile):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"holds {what[:200]}, and loading that could run code. If you trust the file, pass "
            "allow_pickle=True or set OARLOCK_ALLOW_PICKLE=1"
        )


def _expect(value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        raise TypeError(f"expected {kinds[0].__name__}, but found {type(value).__name__}")
    return value


class Blank:
    """An object that a pickle makes first, and describes later. `value` is what it becomes."""

    value: Any

    def __init__(self, *placeholders: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        raise NotImplementedError


class _NumpyDType(Blank):
    def __init__(self, code: Any, *flags: bool) -> None:
        if isinstance(code, Global) and code.name.startswith("ml_dtypes."):
            self._dtype = as_dtype(code.name.partition(".")[2])._numpy
        elif _expect(code, str)[0] in _ARRAY_KINDS and code[1:].isdecimal():
            self._dtype = np.dtype(code)
        else:
            raise Forbidden(f"a NumPy array of type {code!r}")

    def __setstate__(self, state: Any) -> None:
        dtype = self._dtype
        if dtype.kind in "Mm":
            unit, count = _expect(_expect(state[8], tuple)[1], tuple)[:2]
            if (unit := _as_bytes(unit).decode()) != "generic":
                dtype = np.dtype(f"{dtype.kind}8[{_expect(count, int)}{_word(unit)}]")
        swapped = _expect(state[1], str) == (">" if np.little_endian else "<")
        self.value = dtype.newbyteorder() if swapped else dtype


class _Array(Blank):
    def __init__(self, kind: Any = None, *placeholders: Any) -> None:
        is_matrix = isinstance(kind, Global) and kind.name == "numpy.matrix"
        self._kind = np.matrix if is_matrix else np.ndarray

    def __setstate__(self, state: Any) -> None:
        shape, dtype, column_major, data = _expect(state, tuple)[-4:]
        self.value = from_buffer(data, dtype, shape, "F" if column_major else "C").view(self._kind)


class _PaddleDType(Blank):
    def __setstate__(self, state: Any) -> None:
        self.value = NumberedDType(_expect(state, int))


class _VarType(Blank):
    def __setstate__(self, state: Any) -> None:
        self.value = as_dtype(VAR_TYPES[_expect(state, int)])


class _DataType(Blank):
    def __setstate__(self, state: Any) -> None:
        self.value = as_dtype(DATA_TYPES[_expect(state, int)])


class _PaddleGeneratorState(Blank):
    def __setstate__(self, state: Any) -> None:
        # Paddle's stream cannot be continued, but each point in it can select a part of ours.
        _, seed, offset, *twister = _expect(state, tuple)
        words = bytes(_expect(twister[0], list)) if twister else b""
        point = zlib.crc32(words, _expect(offset, int) % 2**32)
        kind = GeneratorState if twister else OldGeneratorState
        self.value = kind(_expect(seed, int), point << 30)


class _Record(Blank):
    def __init__(self, kind: Callable[..., Any]) -> None:
        self._kind = kind

    def __setstate__(self, state: Any) -> None:
        self.value = self._kind(**_expect(state, dict))


def from_buffer(data: Any, dtype: np.dtype, shape: Any, order: Any = "C") -> np.ndarray:
    """A view of `data`, which may be read-only and unaligned."""
    data = _as_bytes(data)
    if len(_expect(shape, tuple, list)) > 64 or not all(0 <= size < 2**63 for size in shape):
        raise ValueError("an array has an impossible shape")
    if math.prod(shape) * _expect(dtype, np.dtype).itemsize != len(data):
        raise ValueError(f"a {dtype} array of shape {list(shape)} has {len(data):,} bytes of data")
    return np.frombuffer(data, dtype).reshape(shape, order=_expect(order, str))


def _contiguous(data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> np.ndarray:
    """An array in protocol 5. With `axes`, `shape` is that of its memory, which they permute."""
    if axes is None:
        return from_buffer(data, dtype, shape, order)
    return from_buffer(data, dtype, shape).transpose(_expect(axes, tuple))


def _scalar(dtype: Any, data: Any) -> Any:
    if _expect(dtype, np.dtype).kind in "SU" and not dtype.itemsize:  # No array has such items.
        return dtype.type()
    return from_buffer(data, dtype, ())[()]


def _word(text: str) -> str:
    if not text.isalpha():
        raise ValueError("a unit of time has no name")
    return text


def _moment(kind: Callable[..., Any]) -> Callable[..., Any]:
    """A date or a time from its packed fields, which `replace` checks and the class does not."""
    return lambda fields, *zone: kind(_expect(fields, bytes), *zone).replace()


def _as_bytes(data: Any) -> bytes:  # Python 2 wrote them as text.
    return _encode(data) if isinstance(data, str) else _expect(data, bytes, bytearray)


def _encode(text: Any, encoding: str = "latin1") -> bytes:  # How protocol 2 writes bytes.
    return _expect(text, str).encode("latin1")


def _raw_tensor(source: Any, names: Any = None) -> Any:  # Paddle writes one as an `eval`.
    if _expect(source, str) != "data":
        raise Forbidden("builtins.eval")
    return _expect(_expect(names, dict)["data"], np.ndarray)


def _dtype_named(name: Any) -> DType:
    module, _, label = _expect(name, str).partition(":")
    if module != "paddle":
        raise Forbidden("pkgutil.resolve_name")
    return as_dtype(label)


def _path(kind: str) -> Callable[..., Any]:
    def make(*parts: Any) -> Any:
        import pathlib

        return getattr(pathlib, kind)(*(_expect(part, str) for part in parts))

    return make


def _arguments() -> Any:
    from argparse import Namespace

    return Namespace()


def _default_dict(factory: Any = None) -> Any:
    return collections.defaultdict(None if factory is None else _expect(factory, Global).as_value())


def _taking(make: Callable[..., Any], *kinds: type) -> Callable[..., Any]:
    return lambda *arguments: make(*(_expect(argument, *kinds) for argument in arguments))


def _deque(items: Any = (), limit: Any = None) -> Any:
    return collections.deque(_expect(items, tuple, list), limit)


_NUMPY_TYPES = (
    *("bool", "bool_", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
# The classes that a file may hold as values, such as a setting or the factory of a defaultdict.
_CLASSES: dict[str, type] = {
    **{f"numpy.{name}": np.dtype(name).type for name in _NUMPY_TYPES},
    **{
        f"{kind.__module__}.{kind.__name__}": kind
        for kind in (
            *(bool, bytes, complex, dict, float, frozenset, int, list, set, str, tuple),
            *(collections.Counter, collections.OrderedDict, collections.deque),
        )
    },
}

# What Paddle's own code writes. These stand in even for a file that is trusted.
PADDLE: dict[str, Callable[..., Any]] = {
    "paddle.dtype": _PaddleDType,
    "paddle.base.libpaddle.DataType": _DataType,
    "paddle.base.libpaddle.VarDesc.VarType": _VarType,
    "paddle.fluid.libpaddle.VarDesc.VarType": _VarType,
    "paddle.base.libpaddle.GeneratorState": _PaddleGeneratorState,
    "paddle.fluid.libpaddle.GeneratorState": _PaddleGeneratorState,
}

_STAND_INS: dict[str, Callable[..., Any]] = {
    **PADDLE,
    **{
        f"paddle.distributed.{package}.metadata.{kind.__name__}": functools.partial(_Record, kind)
        for package in ("checkpoint", "flex_checkpoint.dcp")
        for kind in (LocalTensorIndex, LocalTensorMetadata, Metadata)
    },
    **{f"builtins.{kind.__name__}": _taking(kind, kind) for kind in (bool, dict, float, int, str)},
    # These are named, but never called.
    **{f"ml_dtypes.{label}": Blank for label in NARROW_FLOATS},
    **{f"numpy.{name}": Blank for name in (*_NUMPY_TYPES, "matrix", "memmap")},
    "_codecs.encode": _encode,
    "argparse.Namespace": _arguments,
    "builtins.bytearray": _taking(bytearray, bytes),
    "builtins.bytes": _taking(bytes, bytes),
    "builtins.complex": _taking(complex, float),
    "builtins.eval": _raw_tensor,
    "builtins.frozenset": _taking(frozenset, list),
    "builtins.list": _taking(list, list, tuple),
    "builtins.range": _taking(range, int),
    "builtins.set": _taking(set, list),
    "builtins.slice": _taking(slice, int, types.NoneType),
    "builtins.tuple": _taking(tuple, tuple, list),
    "collections.Counter": _taking(collections.Counter, dict),
    "collections.OrderedDict": _taking(collections.OrderedDict, list),
    "collections.defaultdict": _default_dict,
    "collections.deque": _deque,
    "datetime.date": _moment(datetime.date),
    "datetime.datetime": _moment(datetime.datetime),
    "datetime.time": _moment(datetime.time),
    "datetime.timedelta": _taking(datetime.timedelta, int),
    "datetime.timezone": _taking(datetime.timezone, datetime.timedelta, str),
    "numpy._core.multiarray._reconstruct": _Array,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _contiguous,
    "numpy.dtype": _NumpyDType,
    "numpy.ndarray": _Array,
    "pathlib.PosixPath": _path("Path"),
    "pathlib.PurePosixPath": _path("PurePosixPath"),
    "pathlib.PureWindowsPath": _path("PureWindowsPath"),
    "pathlib.WindowsPath": _path("Path"),
    "pkgutil.resolve_name": _dtype_named,
    "types.SimpleNamespace": _taking(types.SimpleNamespace, dict),
}

_RESPELLED = {  # By Python 2, which protocol 2 follows; by NumPy 1; and by Python 3.13.
    "__builtin__.": "builtins.",
    "builtins.long": "builtins.int",
    "builtins.unicode": "builtins.str",
    "builtins.xrange": "builtins.range",
    "numpy.core.": "numpy._core.",
    "pathlib._local.": "pathlib.",
}


class Global:
    """A name from a file, with its stand-in."""

    def __init__(self, module: Any, name: Any) -> None:
        self.name = f"{_expect(module, str)}.{_expect(name, str)}"
        for old, new in _RESPELLED.items():
            self.name = self.name.replace(old, new)
        if self.name not in _STAND_INS:
            raise Forbidden(self.name)
        self.call = _STAND_INS[self.name]

    def as_value(self) -> type:
        """The class itself, for a file that stores it and does not call it."""
        if self.name not in _CLASSES:
            raise Forbidden(self.name)
        return _CLASSES[self.name]


def is_readable(obj: Any) -> bool:
    """Whether a file that holds this class, function or NumPy dtype can be read untrusted."""
    if isinstance(obj, np.dtype):
        return obj.kind in _ARRAY_KINDS or obj.name in NARROW_FLOATS
    try:
        Global(obj.__module__, obj.__qualname__)
    except (Forbidden, TypeError):
        return False
    return True
