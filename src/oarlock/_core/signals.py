"""Keeping signal handlers, and the exceptions that they raise, out of half-finished work.

Python runs a handler between any two instructions of the main thread. One that reads tensors while
their operations are being recorded, or that raises `KeyboardInterrupt` half way through an update,
would spoil the state of a run. Inside `with held:`, handlers wait until the work is whole.

A signal mask cannot do this: any other thread may take the signal, and Windows has none. So a
stand-in takes the place of each of Python's handlers, for as long as the outermost block lasts.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal`, without its slow enumerations.
import contextlib
import functools
import itertools
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from .frames import is_ours, package_of
from .state import Backend, using

_P = ParamSpec("_P")
_R = TypeVar("_R")
_NUMBERS = sorted(_signal.valid_signals())


def _is_delicate(frame: FrameType) -> bool:
    """Python drops an exception that is raised in the callback of a weak reference."""
    return is_ours(frame) or package_of(frame) in ("weakref", "_weakrefset")


class _StandIn:
    def __init__(self, handler: Callable[[int, FrameType | None], Any]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # Not `frame`, which would keep the tensors of half-finished work alive.
        held.waiting.append(lambda: self.handler(number, sys._getframe(1)))
        if not held.depth and not (held.blocks and frame is not None and _is_delicate(frame)):
            held.deliver()


class _Hold(threading.local):
    blocks = 0  # That are open,
    depth = 0  # and how many of those are not `lifted`.
    backend: Backend | None = None  # For handlers, if not the current one.

    def __init__(self) -> None:
        self.waiting: list[Callable[[], Any]] = []
        self._stand_ins: dict[int, _StandIn] = {}

    def __enter__(self) -> None:
        self.depth += 1
        self.blocks += 1
        try:
            if self.blocks == 1 and threading.current_thread() is threading.main_thread():
                self._stand_in()
        except BaseException:  # From a handler that had no stand-in yet.
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            if self.blocks == 1 and self._stand_ins:
                self._stand_down()
        finally:  # A handler that is back in its place may raise.
            self.blocks -= 1
            self.depth -= 1
            if self.waiting and not self.depth:
                self.deliver()

    def _stand_in(self) -> None:
        handlers = list(map(_signal.getsignal, _NUMBERS))
        for number, handler in itertools.compress(zip(_NUMBERS, handlers), map(callable, handlers)):
            if type(handler) is not _StandIn:
                self._stand_ins[number] = handler = _StandIn(handler)
                _signal.signal(number, handler)

    def _stand_down(self) -> None:
        """If this is cut short, the stand-ins that remain pass signals on until the next time."""
        for number, stand_in in self._stand_ins.items():
            if _signal.getsignal(number) is stand_in:
                _signal.signal(number, stand_in.handler)
        self._stand_ins = {}

    def deliver(self) -> None:
        """Run the handlers that wait. Code that may block for long calls this while it is whole."""
        if self.waiting:
            handler = self.waiting.pop(0)
            try:
                with using(self.backend) if self.backend else contextlib.nullcontext():
                    handler()
            finally:
                self.deliver()

    @contextlib.contextmanager
    def lifted(self, backend: Backend | None = None) -> Iterator[None]:
        """Inside a block, for the user's code: handlers run, except while Oarlock is at work.

        With a `backend`, they compute on that one, and no watcher hears of it.
        """
        previous, self.backend = self.backend, backend
        self.depth -= 1
        try:
            yield
        finally:
            self.depth += 1
            self.backend = previous


held = _Hold()


def holding(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """`function`, which no handler interrupts."""

    @functools.wraps(function)
    def whole(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        with held:
            return function(*args, **kwargs)

    return whole
