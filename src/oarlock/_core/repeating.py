"""How code with state of its own in Python stays right when it is replayed without Python."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from .state import state
from .tensor import Tensor, literal, wrap

# Memory that NumPy or another library can reach behind our back, by the id of its owner.
SHARED: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()


def supplied(supply: Callable[[], np.ndarray], example: np.ndarray | None = None) -> Tensor:
    """The read-only array that `supply` returns, now and for each replay.

    If calling it has an effect, `example` stands in for it wherever the code is only studied.
    """
    watcher = state.watcher
    if watcher is None:
        return literal(supply())
    return wrap(watcher.feed(supply, supply() if example is None else example))


def depend_on(condition: Callable[[], object]) -> None:
    """Let a replay happen only while `condition` returns what it does now."""
    if state.watcher is not None:
        state.watcher.depend(condition)


def unrepeatable(reason: str) -> None:
    """Announce an effect on Python's state that a replay would leave out."""
    if state.watcher is not None:
        state.watcher.refuse(reason)


def making_state() -> None:
    """Announce tensors that Python will keep. A capture gives them no values, so it stops here."""
    if state.watcher is not None:
        state.watcher.prepare()


def owner_of(array: Any) -> Any:
    """The array that all views of this memory lead back to."""
    while hasattr(array.base, "base"):  # `as_strided` leaves an object of its own in between.
        array = array.base
    return array


def shared(array: np.ndarray) -> np.ndarray:
    """`array`, which others may read or write at any time from now on."""
    owner = owner_of(array)
    SHARED[id(owner)] = owner
    return array
