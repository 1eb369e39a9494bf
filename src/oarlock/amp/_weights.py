"""Casting a weight once, however often an eager `auto_cast` block uses it.

Compiled code needs none of this: there, equal casts merge.
"""

from __future__ import annotations

import threading
from typing import NamedTuple

from .._core.dtypes import DType
from .._core.pending import resolved
from .._core.primitive import Application
from .._core.repeating import SHARED, owner_of
from .._core.state import state
from .._core.tensor import Storage, Tensor, wrap
from .._primitives.elementwise import cast
from ..nn._parameter import Parameter


class _Cast(NamedTuple):
    source: object  # The array, which this keeps from giving its id to another.
    writes: int
    data: object
    storage: Storage


class _Cache(threading.local):
    casts: dict[tuple[int, DType], _Cast] | None = None  # Lives as long as the outermost block.


cache = _Cache()


def cast_weight(x: Tensor, dtype: DType) -> Tensor:
    """`x` in `dtype`. Only values are shared between uses: each has its own place on the tape."""
    casts = cache.casts
    if casts is None or not isinstance(x, Parameter) or not _is_observable(x):
        return cast(x, dtype=dtype)
    key = id(x._fresh()._data), dtype
    known = casts.get(key)
    if known is None or known.writes != x._storage.writes or known.storage.writes:
        result = cast(x, dtype=dtype)
        casts[key] = _Cast(x._data, x._storage.writes, result._data, result._storage)
        return result
    result = wrap(known.data, known.storage)
    if state.recording and x._edge is not None:
        result._edge = (Application(cast, [x], {"dtype": dtype}, [result]), 0)
    return result


def _is_observable(x: Tensor) -> bool:
    """Whether the code runs eagerly, and every change to `x` is counted."""
    if state.backend.defers or state.watcher is not None:
        return False
    return id(owner_of(resolved(x._fresh()._data))) not in SHARED
