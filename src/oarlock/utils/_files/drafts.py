"""Hidden files in which new contents are prepared, and the removal of those left by a kill.

A draft has a lock file beside it, which its writer holds for as long as it lives.
"""

from __future__ import annotations

import os
import platform
import re
import shutil
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .locks import locked

_LOCK = re.compile(r"\..*\.oarlock-(?P<host>[0-9a-f]{8})-[0-9a-f]{12}\.lock", re.DOTALL)
# A shared file system may keep its locks to each host, so the drafts of others must also be stale.
_STALE_SECONDS = 24 * 3600
# Listing this many names takes less time than a save. A larger folder is listed less often.
_NAMES_PER_SAVE = 1000
_sweeps_to_skip: dict[str, int] = {}


def _digest(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


def hidden_beside(path: str, tag: str) -> str:
    """The name of a helper file for `path`, which is short enough for any file system."""
    folder, name = os.path.split(path)
    short = name if len(name) <= 48 else name[:40] + _digest(name)
    return os.path.join(folder, f".{short}.oarlock-{tag}")


def sync_folder(folder: str) -> None:
    """Make the names in `folder` survive a power cut, where a folder can be synced."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _discard(draft: str) -> None:
    with suppress(OSError):
        if os.path.isdir(draft):
            shutil.rmtree(draft)
        else:
            os.unlink(draft)


def _is_stale(*paths: str) -> bool:
    written = [os.path.getmtime(path) for path in paths if os.path.exists(path)]
    return time.time() - max(written, default=0) > _STALE_SECONDS


def _sweep(folder: str, host: str) -> None:
    """Remove the drafts in `folder` whose writers are dead."""
    if skips := _sweeps_to_skip.pop(folder, 0):
        _sweeps_to_skip[folder] = skips - 1
        return
    names = os.listdir(folder)
    if len(names) >= _NAMES_PER_SAVE:
        _sweeps_to_skip[folder] = len(names) // _NAMES_PER_SAVE
    for match in filter(None, map(_LOCK.fullmatch, names)):
        lock = os.path.join(folder, match.string)
        draft = lock.removesuffix(".lock") + ".tmp"
        with suppress(OSError):
            if match["host"] == host or _is_stale(lock, draft):
                with locked(lock, wait=False):
                    _discard(draft)


@contextmanager
def draft_beside(path: str) -> Iterator[str]:
    """An unused name in the folder of `path`, which is made if need be.

    The file or folder of that name is removed after the block, or after a kill, by a later call.
    An `OSError` is made to name `path` instead.
    """
    folder, host = os.path.dirname(os.path.abspath(path)), _digest(platform.node())
    os.makedirs(folder, exist_ok=True)
    with suppress(OSError):
        _sweep(folder, host)
    stem = hidden_beside(path, f"{host}-{os.urandom(6).hex()}")
    lock, draft = f"{stem}.lock", f"{stem}.tmp"
    try:
        with locked(lock):
            try:
                yield draft
            finally:
                _discard(draft)
    except OSError as error:
        if error.errno is not None and error.filename in (None, lock, draft):
            error.filename = path
        raise
