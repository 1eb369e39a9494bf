"""How tensors are laid out in Paddle's pickles. There are two forms.

A state dict becomes a dict of arrays, plus a table of the tensors' names. Anything else keeps its
structure, with `(name, array)` for each tensor.
"""

from __future__ import annotations

import collections
import pickle
import types
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from .._core.dtypes import DType
from .._core.tensor import Size, Tensor
from .._ops.conversion import to_tensor
from .._ops.sampling import GeneratorState
from ..nn._layer import Layer
from .numbering import NumberedDType, numbering_of
from .stand_ins import NARROW_FLOATS, Blank, Global, is_readable
from .unpickler import is_namespace

_NAMES = "StructuredToParameterName@@"
_PIECES = "UnpackBigParamInfor@@"
_PIECE_BYTES = 2**30 - 1  # Protocols 2 and 3 cannot hold much more in one array.
_GENERATOR = "GeneratorState@@"
_CONTAINERS = (dict, list, tuple, set, frozenset, collections.deque)
_NAMED = (type, types.FunctionType, types.BuiltinFunctionType)


class _Pickler(pickle.Pickler):
    """Writes nothing that names Oarlock, so that Paddle can read the file."""

    def __init__(self, file: IO[bytes], protocol: int) -> None:
        super().__init__(file, protocol)
        self.unreadable: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return tuple, ((obj.name, obj.numpy()),)
        if isinstance(obj, Size):
            return list, (tuple(obj),)
        if isinstance(obj, GeneratorState):
            return tuple, ((_GENERATOR, *obj),)
        if isinstance(obj, DType):
            import pkgutil

            return pkgutil.resolve_name, (f"paddle:{obj._label}",)
        if isinstance(obj, Layer):
            raise ValueError("save: a Layer cannot be saved. Save its state_dict() instead.")
        if isinstance(obj, np.dtype) and not is_readable(obj):
            self.unreadable.add(f"NumPy arrays of {obj}")
        if isinstance(obj, _NAMED) and not is_readable(obj):
            self.unreadable.add(f"{obj.__module__}.{obj.__qualname__}")
        return NotImplemented


def _has_attributes(obj: Any) -> bool:
    """Whether `obj` is an instance that a pickle makes and fills with attributes."""
    kind: Any = type(obj)
    is_plain = kind.__reduce_ex__ is object.__reduce_ex__ and kind.__reduce__ is object.__reduce__
    is_own = isinstance(obj, (*_CONTAINERS, *_NAMED, types.ModuleType, Blank, Global))
    return is_namespace(obj) or (is_plain and not is_own and hasattr(obj, "__dict__"))


def _contents(obj: Any, opens: Callable[[Any], bool] = is_namespace) -> Iterator[Any]:
    """`obj` and all that it contains. A container that occurs twice is entered once."""
    pending, seen = [obj], set()
    while pending:
        yield (obj := pending.pop())
        items = vars(obj) if opens(obj) else obj
        if isinstance(items, _CONTAINERS) and id(obj) not in seen:
            seen.add(id(obj))
            pending.extend([*items, *items.values()] if isinstance(items, dict) else items)


def _replaced(
    root: Any, convert: Callable[[Any], Any], opens: Callable[[Any], bool] = is_namespace
) -> Any:
    """`root` with `convert` applied to it or, if that changes nothing, to what it contains.

    Containers change in place where they can, and what was shared stays shared.
    """
    done: dict[int, tuple[Any, Any]] = {}  # Holding the original keeps its id unique.

    def visit(obj: Any) -> Any:
        if obj is None or type(obj) in (bool, int, float, str):
            return obj
        if id(obj) in done:
            return done[id(obj)][1]
        result = convert(obj)
        done[id(obj)] = obj, result
        if result is not obj:
            return result
        items = vars(obj) if opens(obj) else obj
        if isinstance(items, dict):
            pairs = [(visit(key), visit(value)) for key, value in items.items()]
            if any(new is not old for (new, _), old in zip(pairs, items)):
                items.clear()
            for key, value in pairs:
                items[key] = value
        elif type(obj) in (set, frozenset):
            result = type(obj)([visit(item) for item in obj])
            done[id(obj)] = obj, result
        elif isinstance(obj, (list, collections.deque)):
            values = [visit(item) for item in obj]
            obj.clear()
            obj.extend(values)
        elif type(obj) is tuple or (isinstance(obj, tuple) and hasattr(obj, "_make")):
            result = getattr(obj, "_make", tuple)([visit(item) for item in obj])
            done[id(obj)] = obj, result
        return result

    return visit(root)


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


def dump(obj: Any, file: IO[bytes], protocol: int) -> set[str]:
    """Write `obj`, and return the names of what only a trusting reader will accept."""
    pickler = _Pickler(file, protocol)
    pickler.dump(_flattened(obj, protocol) if _is_state_dict(obj) else obj)
    return pickler.unreadable


def _join_pieces(stored: dict[Any, Any]) -> None:
    used: set[int] = set()
    for key, layout in stored.pop(_PIECES, {}).items():
        pieces: list[Any] = []
        for name in layout["slices"]:
            piece = stored.pop(name, None) if isinstance(name, str) else None
            if not _is_numeric(piece) or id(piece) in used:
                raise ValueError("a piece of a large array is missing")
            used.add(id(piece))
            pieces.append(piece)
        shape = layout["OriginShape"]
        if not isinstance(shape, (tuple, list)):
            raise ValueError("a large array has no shape")
        stored[key] = np.concatenate(pieces, casting="no").reshape(shape)
        used.add(id(stored[key]))


def _is_numeric(obj: Any) -> bool:
    is_array = isinstance(obj, np.ndarray)
    return is_array and (obj.dtype.kind in "biufc" or obj.dtype.name in NARROW_FLOATS)


def _is_named(obj: Any) -> bool:
    return type(obj) is tuple and len(obj) == 2 and isinstance(obj[0], str) and _is_numeric(obj[1])


def _could_be_tensor(obj: Any) -> bool:
    """NumPy's own random state is uint32, and must stay an array. Paddle cannot load that type."""
    return _is_numeric(obj) and obj.dtype.name not in ("uint32", "uint64", "float128", "complex256")


def _is_generator_state(obj: Any) -> bool:
    return type(obj) is tuple and len(obj) == 3 and type(obj[0]) is str and obj[0] == _GENERATOR


def _described(obj: Any) -> Any:
    return getattr(obj, "value", obj) if isinstance(obj, Blank) else obj


def _with_paddles_objects(stored: Any, modules: set[str]) -> Any:
    """`stored` with its dtypes and random states, even within the objects of a trusted file."""
    if not any(module.partition(".")[0] == "paddle" for module in modules):
        return stored
    numbering = numbering_of(map(_described, _contents(stored, _has_attributes)), modules)

    def revive(obj: Any) -> Any:
        if isinstance(value := _described(obj), NumberedDType):
            return value.resolved(numbering)
        if isinstance(value, GeneratorState):
            return GeneratorState(*value)
        return value if isinstance(value, DType) else obj

    return _replaced(stored, revive, _has_attributes)


def revived(stored: Any, modules: set[str], return_numpy: bool, keep_name_table: bool) -> Any:
    """`stored` with tensors for the arrays that were tensors, and copies of the others.

    `modules` are those that its file names.
    """
    stored = _with_paddles_objects(stored, modules)
    has_table = isinstance(stored, dict) and isinstance(stored.get(_NAMES), dict)
    if isinstance(stored, dict):
        _join_pieces(stored)
    if has_table:
        for key, name in (stored[_NAMES] if keep_name_table else stored.pop(_NAMES)).items():
            if _is_numeric(stored.get(key)):
                stored[key] = (name if isinstance(name, str) else "", stored[key])
    all_are_tensors = not (return_numpy or has_table or any(map(_is_named, _contents(stored))))
    copies: dict[int, Any] = {}  # A file could otherwise have one array copied without end.

    def copied(array: np.ndarray, name: str | None = None) -> Any:
        if id(array) not in copies:
            is_tensor = name is not None or (all_are_tensors and _could_be_tensor(array))
            copies[id(array)] = to_tensor(array) if is_tensor and not return_numpy else array.copy()
            if name and not return_numpy:
                copies[id(array)].name = name
        return copies[id(array)]

    def revive(obj: Any) -> Any:
        if _is_named(obj):
            return copied(obj[1], obj[0])
        if _is_generator_state(obj):
            return GeneratorState(*obj[1:])
        if (value := _described(obj)) is not obj:
            return value
        if isinstance(obj, Global):
            return obj.as_value()
        if isinstance(obj, Blank):
            raise ValueError("an object is made, but never described")
        return copied(obj) if isinstance(obj, np.ndarray) else obj

    return _replaced(stored, revive)
