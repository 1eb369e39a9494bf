"""Replaying code whose shapes only other processes know.

A graph is compiled for a guess, which a primitive checks: one that has a setting `guess`. Until
then the graph changes no tensor. If the guess is wrong, the code runs again in Python, without
repeating what other processes have already seen of it.
"""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

_T = TypeVar("_T")


class WrongGuess(Exception):
    """Its text says what the graph did not expect."""


class _Attempt:
    def __init__(self) -> None:
        self.undoers: list[Callable[[], object]] = []
        self.effects: list[tuple[Hashable, Any]] = []  # The channel and the result of each.


class _State(threading.local):
    def __init__(self) -> None:
        self.attempt: _Attempt | None = None
        self.ahead: dict[Hashable, collections.deque[Any]] = {}  # Results of failed attempts.


_state = _State()


def attempted(replay: Callable[[], _T], retry: Callable[[WrongGuess], _T]) -> _T:
    """`replay()` or, if it has guessed wrong, `retry(error)`."""
    attempt = _state.attempt = _Attempt()
    try:
        return replay()
    except WrongGuess as error:
        wrong = error.with_traceback(None)  # Its frames hold the graph's memory.
    finally:
        _state.attempt = None
    for undo in reversed(attempt.undoers):
        undo()
    for channel, result in reversed(attempt.effects):
        _state.ahead.setdefault(channel, collections.deque()).appendleft(result)
    try:
        return retry(wrong)
    except BaseException:
        _state.ahead.clear()
        raise


def before_retry(undo: Callable[[], object]) -> None:
    """Have `undo` called if the replay that is running turns out to have guessed wrong."""
    if _state.attempt is not None:
        _state.attempt.undoers.append(undo)


def once(channel: Hashable, effect: Callable[[], _T], kept: Callable[[_T], _T] = lambda x: x) -> _T:
    """`effect()`, unless a failed attempt has had it. Those on one channel keep their order.

    `kept` copies a result that may change afterwards.
    """
    results = _state.ahead.get(channel)
    result = results.popleft() if results else effect()
    if not results:
        _state.ahead.pop(channel, None)
    if _state.attempt is not None:
        _state.attempt.effects.append((channel, kept(result)))
    return result
