"""Checks on values. Being primitives, they also run in compiled code."""

from __future__ import annotations

import numpy as np

from .._core.dtypes import INTEGRAL, bool_, int32
from .._core.primitive import Primitive
from .._core.shapes import Spec, common_dtype
from .._core.tensor import Tensor
from .elementwise import astype
from .indexing import check_range
from .reduction import reduce_sum


def _bounded(ids: np.ndarray, *, size: int, name: str, what: str) -> np.ndarray:
    check_range(name, np.asarray(ids), 0, size, what)
    return ids


def _expect_zero(count: np.ndarray, *, error: type[Exception], message: str) -> np.ndarray:
    if np.asarray(count).any():
        raise error(message)
    return count


def _infer(x: Spec, **_: object) -> Spec:
    return Spec(x.shape, common_dtype(INTEGRAL, x))


# Both return their operand. `bounded` refuses what is negative or reaches `size`.
bounded = Primitive("bounded", infer=_infer, reference=_bounded, screen=_bounded)
expect_zero = Primitive("expect_zero", infer=_infer, reference=_expect_zero, screen=_expect_zero)


def ensure_none(wrong: Tensor, message: str, error: type[Exception] = ValueError) -> None:
    """Raise if any element is true."""
    count = reduce_sum(astype(astype(wrong, bool_), int32), axes=tuple(range(wrong.ndim)))
    expect_zero(count, error=error, message=message)


def _all_hold(holds: np.ndarray, *, message: str, error: type[Exception]) -> bool:
    if not np.asarray(holds).all():
        raise error(message)
    return True


all_hold = Primitive(
    "ensure_all", infer=lambda holds, **_: Spec((), bool_), reference=_all_hold, screen=_all_hold
)


def ensure_all(holds: Tensor, message: str, error: type[Exception] = ValueError) -> None:
    """Raise unless every element is true."""
    all_hold(holds, message=message, error=error)
