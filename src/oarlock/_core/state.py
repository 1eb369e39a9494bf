"""What each Python thread decides for itself: whether to record, and who runs primitives."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from .primitive import Primitive
    from .views import ViewPrimitive


class Backend(Protocol):
    """Runs primitives on arrays. It applies the shape rule before it touches any data."""

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        """A new array, or a tuple of them, that shares no memory with `arrays`."""

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        """Store the results in the operands that `primitive.overwrites` names."""

    def view(self, primitive: ViewPrimitive, array: Any, params: dict[str, Any]) -> Any:
        """An array on the memory of `array`. The caller has normalised `params`."""


class _State(threading.local):
    recording = True
    backend: Backend


state = _State()


def set_default_backend(backend: Backend) -> None:
    """Make `backend` the one that every thread uses outside `using`."""
    _State.backend = backend


@contextmanager
def using(backend: Backend) -> Iterator[None]:
    previous = vars(state).get("backend")
    state.backend = backend
    try:
        yield
    finally:
        if previous is None:
            del state.backend
        else:
            state.backend = previous


@contextmanager
def recording(enabled: bool) -> Iterator[None]:
    previous = state.recording
    state.recording = enabled
    try:
        yield
    finally:
        state.recording = previous
