"""`paddle.save` and `paddle.load`, in Paddle's format: one pickle, in one of two forms.

A state dict becomes a dict of arrays, plus a table of the tensors' names. Anything else keeps its
structure, with `(name, array)` for each tensor.
"""

from __future__ import annotations

import collections
import copy
import os
import pickle
import types
import warnings
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeAlias

import numpy as np

from .._core.tensor import Size, Tensor
from .._ops.conversion import to_tensor
from ..nn._layer import Layer
from .atomic import replacing
from .unpickler import ForbiddenObject, StoredArray, StoredDType, is_readable, read

__all__ = ["load", "save"]

Place: TypeAlias = "str | os.PathLike[str] | IO[bytes]"

_NAMES = "StructuredToParameterName@@"
_PIECES = "UnpackBigParamInfor@@"
_PIECE_BYTES = 2**30 - 1  # Protocols 2 and 3 cannot hold much more in one array.


class MissingFileError(FileNotFoundError, ValueError):
    """There is no such file. Paddle raises ValueError."""


class _Pickler(pickle.Pickler):
    def __init__(self, file: IO[bytes], protocol: int) -> None:
        super().__init__(file, protocol)
        self.unreadable: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return tuple, ((obj.name, obj.numpy()),)
        if isinstance(obj, Size):
            return list, (tuple(obj),)
        if isinstance(obj, Layer):
            raise ValueError("save: a Layer cannot be saved. Save its state_dict() instead.")
        if isinstance(obj, (type, types.FunctionType, types.BuiltinFunctionType)):
            if not is_readable(name := f"{obj.__module__}.{obj.__qualname__}"):
                self.unreadable.add(name)
        elif isinstance(obj, np.dtype) and obj.kind not in "biufcSU":
            self.unreadable.add(f"NumPy arrays of {obj}")
        return NotImplemented


def _contents(obj: Any) -> Iterator[Any]:
    """`obj`, and everything within it if it is a container."""
    yield obj
    if isinstance(obj, (dict, list, tuple, collections.deque, types.SimpleNamespace)):
        items = vars(obj) if isinstance(obj, types.SimpleNamespace) else obj
        for item in items.values() if isinstance(items, dict) else items:
            yield from _contents(item)


def _mapped(obj: Any, convert: Callable[[Any], Any]) -> Any:
    """`obj` with `convert` applied to it, or if that changes nothing, to what it contains."""
    converted = convert(obj)
    if converted is not obj:
        return converted
    if isinstance(obj, dict):
        result = copy.copy(obj)
        for key, value in obj.items():
            result[key] = _mapped(value, convert)
        return result
    if type(obj) in (list, tuple):
        return type(obj)([_mapped(item, convert) for item in obj])
    if isinstance(obj, collections.deque):
        return collections.deque([_mapped(item, convert) for item in obj], obj.maxlen)
    if isinstance(obj, types.SimpleNamespace):
        return types.SimpleNamespace(**_mapped(vars(obj), convert))
    return obj


def _is_state_dict(obj: Any) -> bool:
    def is_plain_dict(value: Any) -> bool:
        return isinstance(value, dict) and not any(isinstance(x, Tensor) for x in _contents(value))

    return isinstance(obj, dict) and all(
        isinstance(value, Tensor) or is_plain_dict(value) for value in obj.values()
    )


def _flattened(state: dict[Any, Any], protocol: int) -> dict[Any, Any]:
    names = {key: value.name for key, value in state.items() if isinstance(value, Tensor)}
    flat = {key: value.numpy() if key in names else value for key, value in state.items()}
    flat[_NAMES] = names
    for key in [key for key in names if protocol < 4 and flat[key].nbytes > _PIECE_BYTES]:
        array = flat.pop(key)
        length = _PIECE_BYTES // array.itemsize
        parts = np.split(array.ravel(), range(length, array.size, length))
        pieces = {f"{key}@@.{i}": part for i, part in enumerate(parts)}
        flat.setdefault(_PIECES, {})[key] = {"OriginShape": array.shape, "slices": list(pieces)}
        flat.update(pieces)
    return flat


def _refuse(name: str, configs: dict[str, Any]) -> None:
    if given := [key for key, value in configs.items() if value not in (None, False)]:
        raise ValueError(f"{name}: Oarlock does not have the option {', '.join(given)}.")


def save(obj: Any, path: Place, protocol: int = 4, **configs: Any) -> None:
    """Write a tensor, a state dict or a structure that holds them to a path or a binary file.

    If saving to a path fails, whatever was there stays as it was.
    """
    protocol = configs.pop("pickle_protocol", None) or protocol
    _refuse("save", configs)
    if protocol not in (2, 3, 4):
        raise ValueError(f"save: protocol must be 2, 3 or 4, but it is {protocol!r}.")
    stored = _flattened(obj, protocol) if _is_state_dict(obj) else obj
    if isinstance(path, (str, os.PathLike)):
        if not os.path.basename(path) or os.path.isdir(path):
            raise ValueError(f"save: {os.fspath(path)!r} must name a file, not a folder.")
        with replacing(path) as file:
            unreadable = _dump(stored, file, protocol)
    elif hasattr(path, "write"):
        unreadable = _dump(stored, path, protocol)
    else:
        raise ValueError(f"save: expected a path or a binary file, but got {type(path).__name__}.")
    if unreadable:
        warnings.warn(
            f"save: the file holds {', '.join(sorted(unreadable))}, which paddle.load will refuse, "
            "since it runs no code from a file. Use dicts, lists, numbers and strings instead.",
            stacklevel=2,
        )


def _dump(obj: Any, file: IO[bytes], protocol: int) -> set[str]:
    pickler = _Pickler(file, protocol)
    pickler.dump(obj)
    return pickler.unreadable


def load(path: Place, **configs: Any) -> Any:
    """Read what `save` wrote, here or in Paddle. No code in the file is run.

    `return_numpy=True` gives arrays for tensors, and `keep_name_table=True` keeps a state dict's
    table of names.
    """
    return_numpy = configs.pop("return_numpy", False)
    keep_name_table = configs.pop("keep_name_table", False)
    _refuse("load", configs)
    if isinstance(path, (str, os.PathLike)):
        label = repr(os.fspath(path))
        if not os.path.exists(path) or os.path.isdir(path):
            raise MissingFileError(f"load: there is no file {label}.")
        with open(path, "rb") as file:
            stored = _read(file, label)
    elif hasattr(path, "read"):
        stored = _read(path, "the file")
    else:
        raise ValueError(f"load: expected a path or a binary file, but got {type(path).__name__}.")
    return _revived(stored, return_numpy, keep_name_table)


def _read(file: IO[bytes], label: str) -> Any:
    try:
        stored = _mapped(read(file), _unwrapped)
        for key, layout in stored.pop(_PIECES, {}).items() if isinstance(stored, dict) else ():
            pieces = [stored.pop(piece) for piece in layout["slices"]]
            stored[key] = np.concatenate(pieces).reshape(layout["OriginShape"])
        return stored
    except ForbiddenObject as error:
        raise ValueError(
            f"load: {label} holds {error}, and loading that could run code. If you trust the file, "
            "read it with pickle.load, and save it again as dicts, lists, numbers and tensors."
        ) from None
    except OSError:
        raise
    except MemoryError:
        raise MemoryError(f"load: {label} is damaged, or too large for memory.") from None
    except Exception as error:  # Arbitrary bytes make pickle raise almost anything.
        raise ValueError(
            f"load: {label} is cut short, damaged, or was not written by paddle.save ({error})."
        ) from error


def _unwrapped(obj: Any) -> Any:
    if isinstance(obj, StoredArray):
        return obj.array
    return obj.dtype if isinstance(obj, StoredDType) else obj


def _is_numeric(obj: Any) -> bool:
    return isinstance(obj, np.ndarray) and obj.dtype.kind in "biufc"


def _is_named(obj: Any) -> bool:
    return type(obj) is tuple and len(obj) == 2 and isinstance(obj[0], str) and _is_numeric(obj[1])


def _revived(stored: Any, return_numpy: bool, keep_name_table: bool) -> Any:
    """`stored` with tensors for the arrays that were tensors, and copies of the others."""
    has_table = isinstance(stored, dict) and isinstance(stored.get(_NAMES), dict)
    if has_table:
        for key, name in (stored[_NAMES] if keep_name_table else stored.pop(_NAMES)).items():
            if _is_numeric(stored.get(key)):
                stored[key] = (str(name), stored[key])
    all_are_tensors = not (return_numpy or has_table or any(map(_is_named, _contents(stored))))

    def revive(obj: Any) -> Any:
        if _is_named(obj) and return_numpy:
            return obj[1].copy()
        if _is_named(obj):
            tensor = to_tensor(obj[1])
            tensor.name = obj[0]
            return tensor
        if all_are_tensors and _is_numeric(obj):
            return to_tensor(obj)
        return obj.copy() if isinstance(obj, np.ndarray) else obj

    return _mapped(stored, revive)
