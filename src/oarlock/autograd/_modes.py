"""Switching the tape on and off, for the current thread."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any

from typing_extensions import Self

from .._core.state import recording, state


class _Mode:
    """A context manager that also decorates functions and generators."""

    _enabled: bool

    def __new__(cls, func: Any = None, **_: Any) -> Any:
        return cls()(func) if callable(func) else super().__new__(cls)  # `@no_grad` without `()`.

    def __init__(self, func: None = None) -> None:
        self._outer: list[bool] = []

    def __enter__(self) -> Self:
        self._outer.append(state.recording)
        state.recording = self._enabled
        return self

    def __exit__(self, *_: object) -> None:
        state.recording = self._outer[-1]  # Ctrl-C could come between `pop` and the assignment.
        del self._outer[-1]

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(func)
        def call(*args: Any, **kwargs: Any) -> Any:
            with recording(self._enabled):
                return func(*args, **kwargs)

        @functools.wraps(func)
        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = func(*args, **kwargs)
            resume, message = generator.send, None
            while True:  # The caller's own mode applies between items.
                try:
                    with recording(self._enabled):
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = generator.send, (yield item)
                except BaseException as error:
                    resume, message = generator.throw, error

        return generate if inspect.isgeneratorfunction(func) else call


class no_grad(_Mode):
    """Inside, results do not record how they were computed."""

    _enabled = False


class enable_grad(_Mode):
    """Inside, results record how they were computed, even within `no_grad`."""

    _enabled = True


class set_grad_enabled(_Mode):
    """Set the mode at once. As a context manager or a decorator, it is put back afterwards."""

    def __init__(self, mode: bool) -> None:
        self._enabled = bool(mode)
        self._outer = [state.recording]
        state.recording = self._enabled

    def __enter__(self) -> Self:
        return self if self._outer else super().__enter__()

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return super().__call__(func)


def is_grad_enabled() -> bool:
    """Whether this thread records operations for a backward pass."""
    return state.recording
