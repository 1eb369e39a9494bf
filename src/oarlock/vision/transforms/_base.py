"""What all transforms share."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

__all__ = ["BaseTransform", "Compose"]

Keys = Sequence[str] | None


class Compose:
    """Applies `transforms` one after another."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data


class BaseTransform:
    """Applies the method `_apply_<key>` to the field of a tuple that each of `keys` names.

    A field without a key, or whose key is None, stays as it is.
    """

    def __init__(self, keys: Keys = None) -> None:
        self.keys = ("image",) if keys is None else keys
        self.params: Any = None

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        """What the fields of one sample share, such as a random choice."""

    def _apply_image(self, image: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_image.")

    def __call__(self, inputs: Any) -> Any:
        fields = list(inputs) if isinstance(inputs, tuple) else [inputs]
        self.params = self._get_params(tuple(fields))
        for i, key in enumerate(self.keys[: len(fields)]):
            if apply := getattr(self, f"_apply_{key}", None):
                fields[i] = apply(fields[i])
            elif key is not None:
                raise NotImplementedError(
                    f"{type(self).__name__}: keys={self.keys!r} needs a method _apply_{key}. "
                    "Define it in a subclass, or make the key None to leave that field as it is."
                )
        return fields[0] if len(fields) == 1 else tuple(fields)


def interval(
    name: str, what: str, value: Any, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    """`value`, which must be an ascending pair of numbers between `low` and `high`."""
    if not (
        isinstance(value, Sequence) and len(value) == 2 and low <= value[0] <= value[1] <= high
    ):
        raise ValueError(
            f"{name}: {what} must be an ascending pair within [{low}, {high}], but got {value!r}."
        )
    return value[0], value[1]


def around(
    name: str,
    what: str,
    value: Any,
    centre: float = 0,
    low: float = -math.inf,
    high: float = math.inf,
) -> tuple[float, float]:
    """An `interval`, for which a lone number is the greatest distance from `centre`."""
    if isinstance(value, numbers.Real):
        if value < 0:
            raise ValueError(f"{name}: {what} must not be negative, but got {value}.")
        value = max(centre - float(value), low), centre + float(value)
    return interval(name, what, value, low, high)


def fraction(name: str, what: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name}: {what} must be between 0 and 1, but got {value}.")
    return value
