"""Keeping other threads and processes out of a piece of work."""

from __future__ import annotations

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from .patience import patiently

_RETRY_SECONDS = 0.005

if sys.platform == "win32":
    import msvcrt

    _FLAGS = os.O_BINARY

    def _set_lock(file: IO[bytes], held: bool) -> None:
        file.seek(0)
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    _FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK  # A link or a pipe may have been put in its place.

    def _set_lock(file: IO[bytes], held: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)


def _open(path: str) -> IO[bytes]:
    try:
        return open(os.open(path, os.O_RDWR | os.O_CREAT | _FLAGS, 0o666), "r+b", buffering=0)
    except OSError:
        if not os.path.isfile(path):
            raise
    return open(os.open(path, os.O_RDONLY | _FLAGS), "rb", buffering=0)  # Enough to wait for it.


def is_at(file: IO[bytes], path: str) -> bool:
    """Whether `path` still names this open file."""
    try:
        return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except FileNotFoundError:
        return False


def _acquire(file: IO[bytes], wait: bool) -> None:
    while True:
        try:
            return _set_lock(file, True)
        except OSError as error:
            if not wait:
                raise
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                return None  # Some network file systems have no locks, and saving must still work.
        time.sleep(_RETRY_SECONDS)


def _release(file: IO[bytes]) -> None:
    with suppress(OSError):
        _set_lock(file, False)  # Closing would not do, since a forked child shares the lock.
    file.close()


@contextmanager
def locked(path: str, wait: bool = True) -> Iterator[IO[bytes]]:
    """The file at `path`, made if need be, under a lock that ends with the block or the process.

    It is removed afterwards if it is empty. Without `wait`, a lock in use raises `OSError`.
    """
    while True:
        with patiently(_open, path) as file:
            _acquire(file, wait)
            if not is_at(file, path):  # Its last holder removed it.
                continue
            try:
                yield file
            finally:
                is_empty = not os.fstat(file.fileno()).st_size
                if sys.platform == "win32":  # Only a file that nobody has open can be removed.
                    _release(file)
                if is_empty:
                    with suppress(OSError):
                        os.unlink(path)
                if not file.closed:
                    _release(file)
            return
