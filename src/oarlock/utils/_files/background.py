"""Writes that go on in another thread, one after another. No failure of one goes unreported."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..._core.signals import held

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor


class _Queue:
    def __init__(self) -> None:
        self.executor: ThreadPoolExecutor | None = None
        self.submitting = threading.Lock()
        self.pending: dict[Future[None], str] = {}
        self.failures: dict[str, Exception] = {}  # By path, until raised or made good.


_queue = _Queue()
_thread = threading.local()


def _run(path: str, write: Callable[[], None]) -> None:
    _thread.is_writer = True
    try:
        write()
    except Exception as error:
        _queue.failures[path] = error
        warnings.warn(f"async_save: the file was not written: {error}", stacklevel=1)


def _submit(path: str, write: Callable[[], None]) -> None:
    from concurrent.futures import ThreadPoolExecutor  # Slow to import.

    with held, _queue.submitting:
        _queue.executor = _queue.executor or ThreadPoolExecutor(1, "paddle.async_save")
        future = _queue.executor.submit(_run, path, write)
        _queue.pending[future] = path
        future.add_done_callback(_queue.pending.pop)


def write_later(path: str, write: Callable[[], None]) -> None:
    """Have `write` replace the real path `path`. Then raise the failure of an earlier write."""
    earlier = _queue.failures.copy()
    try:
        _submit(path, write)
    except RuntimeError:  # Python is exiting, and starts no more threads.
        return write()
    for failed, error in earlier.items():
        if _queue.failures.get(failed) is error:
            forgive(failed)
        raise error
    return None


def wait_for(path: str) -> None:
    """Wait for the writes that may be to the real path `path`."""
    if getattr(_thread, "is_writer", False):  # Its turn has come.
        return
    # One folder can have two real paths, through mounts or a file system that ignores case.
    name = os.path.basename(path).casefold()
    for future, target in _queue.pending.copy().items():
        if os.path.basename(target).casefold() == name:
            future.exception()


def check(path: str) -> None:
    """Raise if the last write to the real path `path` failed, and so left older contents."""
    if (error := _queue.failures.pop(path, None)) is not None:
        raise error


def forgive(path: str) -> None:
    """Forget a failed write to the real path `path`, which now has newer contents."""
    _queue.failures.pop(path, None)


def wait_for_all() -> None:
    """Wait for every write, and raise the first failure. The others have been warned of."""
    for future in _queue.pending.copy():
        future.exception()
    failures, _queue.failures = _queue.failures, {}
    if failures:
        raise next(iter(failures.values()))


class _Unflushable:
    """A stream whose last flush fails, for which Python exits with status 120.

    An exit handler's only other way to set the status is `os._exit`, which would skip the other
    handlers and drop what the program's open files still buffer.
    """

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        self._stream.flush()
        if sys.is_finalizing():
            raise OSError("a file was not written")


@atexit.register  # Runs after Python has waited for the executor.
def _fail_at_exit() -> None:
    for path, error in _queue.failures.items():
        print(f"async_save: {path} was not written: {error}", file=sys.stderr)
    if _queue.failures:
        sys.stderr = _Unflushable(sys.stderr)


def _leave_to_parent() -> None:
    global _queue
    _queue = _Queue()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
