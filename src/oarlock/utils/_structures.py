"""Nested lists, tuples and dicts. A dict's items are taken in the order of its sorted keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._ops.arguments import as_ints

__all__ = [
    "assert_same_structure", "convert_shape_to_list", "convert_to_list", "flatten", "is_sequence",
    "map_structure", "pack_sequence_as", "to_sequence",
]  # fmt: skip


def is_sequence(seq: Any) -> bool:
    """Whether `seq` is a dict, or a sequence other than a string."""
    return isinstance(seq, (dict, Sequence)) and not isinstance(seq, str)


def to_sequence(nest: Any) -> Any:
    return nest if is_sequence(nest) else [nest]


def _children(nest: Any) -> Sequence[Any]:
    return [nest[key] for key in sorted(nest)] if isinstance(nest, dict) else nest


def flatten(nest: Any) -> list[Any]:
    """The leaves of `nest`."""
    if not is_sequence(nest):
        return [nest]
    return [leaf for child in _children(nest) for leaf in flatten(child)]


def _filled(nest: Any, leaves: Iterator[Any]) -> Any:
    if not is_sequence(nest):
        return next(leaves)
    children = [_filled(child, leaves) for child in _children(nest)]
    if isinstance(nest, dict):
        result = nest.copy()
        for key, child in zip(sorted(nest), children):
            result[key] = child
        return result
    return getattr(nest, "_make", type(nest))(children)


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """`structure` with the items of `flat_sequence` for its leaves."""
    if not is_sequence(flat_sequence):
        raise TypeError(
            f"pack_sequence_as: expected a list, but got {type(flat_sequence).__name__}."
        )
    if (count := len(flatten(structure))) != len(flat_sequence):
        raise ValueError(
            f"pack_sequence_as: the structure has {count} leaves, but got {len(flat_sequence)}."
        )
    return _filled(structure, iter(flat_sequence))


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """The first structure, with `func` applied to the corresponding leaves of all of them."""
    return pack_sequence_as(structure[0], list(map(func, *map(flatten, structure))))


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, skip_if: Callable[[Any], bool] | None = None
) -> None:
    """Raise unless both are nested alike. Parts for which `skip_if` holds match anything."""
    if skip_if is not None and (skip_if(nest1) or skip_if(nest2)):
        return
    if not is_sequence(nest1) and not is_sequence(nest2):
        return
    message = f"assert_same_structure: {nest1!r} is not nested like {nest2!r}."
    if is_sequence(nest1) != is_sequence(nest2) or len(nest1) != len(nest2):
        raise ValueError(message)
    if check_types and type(nest1) is not type(nest2):
        raise TypeError(message)
    if check_types and isinstance(nest1, dict) and nest1.keys() != nest2.keys():
        raise ValueError(message)
    for first, second in zip(_children(nest1), _children(nest2)):
        assert_same_structure(first, second, check_types, skip_if)


def convert_to_list(value: Any, n: int, name: str, dtype: type = int) -> list[Any]:
    """`n` values, from that many or from one of type `dtype`. `name` is for the error."""
    if isinstance(value, dtype):
        return [value] * n
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != n:
        raise ValueError(f"{name} must be one {dtype.__name__} or {n} of them, but got {value!r}.")
    return list(value)


def convert_shape_to_list(shape: Any) -> list[int]:
    """Python ints from a shape that is a tensor, or holds some."""
    return list(as_ints("convert_shape_to_list", shape))
