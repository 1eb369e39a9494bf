"""Checks on values, made by a primitive so that recorded code repeats them."""

from __future__ import annotations

import numpy as np

from .._core.dtypes import bool_
from .._core.primitive import Primitive
from .._core.shapes import Spec
from .._core.tensor import Tensor


def _check(holds: np.ndarray, *, message: str, error: type[Exception]) -> bool:
    if not np.asarray(holds).all():
        raise error(message)
    return True


_ensure = Primitive(
    "ensure_all", infer=lambda holds, **_: Spec((), bool_), reference=_check, screen=_check
)


def ensure_all(holds: Tensor, message: str, error: type[Exception] = ValueError) -> None:
    """Raise unless every element is true."""
    _ensure(holds, message=message, error=error)
