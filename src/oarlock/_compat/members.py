"""Errors for the methods and properties that Paddle's classes have and Oarlock's lack.

A `__getattr__` would slow down every other attribute, so each name gets a descriptor of its own.
"""

from __future__ import annotations

from typing import Any, NoReturn

from .._core.tensor import Tensor
from ..nn import Layer
from .missing import missing_name

_NAMES = {
    Tensor: "get_map_tensor set_string_list set_vocab",
    Layer: "sharded_state_dict xpu",
}


class _Absent:
    """Fails like an attribute that is not there, so `hasattr` is False and assignment works."""

    def __init__(self, owner: type, name: str) -> None:
        self._path = f"paddle.{'nn.' * (owner is Layer)}{owner.__name__}.{name}"

    def __get__(self, instance: Any, owner: type | None = None) -> NoReturn:
        raise missing_name(self._path, None, certain=True)


def explain_missing_members() -> None:
    for owner, names in _NAMES.items():
        for name in names.split():
            if not hasattr(owner, name):
                setattr(owner, name, _Absent(owner, name))
