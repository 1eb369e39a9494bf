"""The classes and functions that a checkpoint may name, and what is done in their place.

NumPy's own hooks trust what they are given, down to flags that turn bytes into pointers, and
`bytes(10**12)` is a valid call. So each stand-in takes only what the real one's pickle holds.
"""

from __future__ import annotations

import collections
import math
import types
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.dtypes import DType, as_dtype
from .._ops.sampling import GeneratorState
from .source import BadFile

_ARRAY_KINDS = "biufcSU"
NARROW_FLOATS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")  # From `ml_dtypes`.

# Paddle 3 renumbered its dtypes. Where the two tables clash, a file does not say which it uses.
VAR_TYPES = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64",
    20: "uint8", 21: "int8", 22: "bfloat16", 23: "complex64", 24: "complex128",
}  # fmt: skip
_DATA_TYPES = {
    1: "bool", 2: "uint8", 3: "int8", 5: "int16", 6: "uint32", 7: "int32", 8: "uint64",
    9: "int64", 10: "float32", 11: "float64", 12: "complex64", 13: "complex128",
    15: "float16", 16: "bfloat16", 17: "float8_e4m3fn", 18: "float8_e5m2",
}  # fmt: skip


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
        swapped = _expect(state[1], str) == (">" if np.little_endian else "<")
        self.value = self._dtype.newbyteorder() if swapped else self._dtype


class _Array(Blank):
    def __setstate__(self, state: Any) -> None:
        shape, dtype, column_major, data = _expect(state, tuple)[-4:]
        self.value = from_buffer(data, dtype, shape, "F" if column_major else "C")


class _PaddleDType(Blank):
    def __setstate__(self, state: Any) -> None:
        self.value = as_dtype((VAR_TYPES | _DATA_TYPES)[_expect(state, int)])


class _PaddleGeneratorState(Blank):
    def __setstate__(self, state: Any) -> None:
        # Paddle's stream cannot be continued, but each point in it can select a part of ours.
        _, seed, offset, *twister = _expect(state, tuple)
        words = bytes(_expect(twister[0], list)) if twister else b""
        point = zlib.crc32(words, _expect(offset, int) % 2**32)
        self.value = GeneratorState(_expect(seed, int), point << 30)


def from_buffer(data: Any, dtype: np.dtype, shape: Any, order: Any = "C") -> np.ndarray:
    """A view of `data`, which may be read-only and unaligned."""
    data = _encode(data) if isinstance(data, str) else _expect(data, bytes, bytearray)
    if len(_expect(shape, tuple, list)) > 64 or not all(0 <= size < 2**63 for size in shape):
        raise ValueError("an array has an impossible shape")
    if math.prod(shape) * _expect(dtype, np.dtype).itemsize != len(data):
        raise ValueError(f"a {dtype} array of shape {list(shape)} has {len(data):,} bytes of data")
    return np.frombuffer(data, dtype).reshape(shape, order=_expect(order, str))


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


def _path(*parts: Any) -> Any:
    from pathlib import Path

    return Path(*(_expect(part, str) for part in parts))


def _arguments() -> Any:
    from argparse import Namespace

    return Namespace()


def _default_dict(factory: Any = None) -> Any:
    return collections.defaultdict(None if factory is None else _expect(factory, Global).as_value())


def _taking(make: Callable[..., Any], *kinds: type) -> Callable[..., Any]:
    return lambda *arguments: make(*(_expect(argument, *kinds) for argument in arguments))


def _deque(items: Any = (), limit: Any = None) -> Any:
    return collections.deque(_expect(items, tuple, list), limit)


_FACTORIES: dict[str, Any] = {
    f"builtins.{kind.__name__}": kind for kind in (bool, dict, float, int, list, set, str)
}

# What Paddle's own code writes. These stand in even for a file that is trusted.
PADDLE: dict[str, Callable[..., Any]] = {
    "paddle.dtype": _PaddleDType,
    "paddle.base.libpaddle.GeneratorState": _PaddleGeneratorState,
    "paddle.fluid.libpaddle.GeneratorState": _PaddleGeneratorState,
}

_STAND_INS: dict[str, Callable[..., Any]] = {
    **PADDLE,
    **{name: _taking(kind, kind) for name, kind in _FACTORIES.items()},
    **{f"ml_dtypes.{label}": Blank for label in NARROW_FLOATS},  # Named, but never called.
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
    "numpy._core.multiarray._reconstruct": _Array,
    "numpy._core.multiarray.scalar": lambda dtype, data: from_buffer(data, dtype, ())[()],
    "numpy._core.numeric._frombuffer": from_buffer,
    "numpy.dtype": _NumpyDType,
    "numpy.ndarray": _Array,
    "pathlib.PosixPath": _path,
    "pathlib.WindowsPath": _path,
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
        if self.name not in _FACTORIES:
            raise Forbidden(self.name)
        return _FACTORIES[self.name]


def is_readable(obj: Any) -> bool:
    """Whether a file that holds this class, function or NumPy dtype can be read untrusted."""
    if isinstance(obj, np.dtype):
        return obj.kind in _ARRAY_KINDS or obj.name in NARROW_FLOATS
    try:
        Global(obj.__module__, obj.__qualname__)
    except (Forbidden, TypeError):
        return False
    return True
