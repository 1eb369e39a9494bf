"""Compiled kernels on disk. The cache only ever saves time: any trouble with it is a miss.

An entry is machine code that will be run, so the folder must belong to the user and be closed to
everyone else. Entries appear by an atomic rename, and start with a digest of their key and code.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import time
from pathlib import Path

_MAX_ENTRIES = 8192  # About 20 MB. Kernels serve all sizes, so only upgrades make entries pile up.
_DIGEST_BYTES, _DRAFT_SECONDS = 32, 3600


class DiskCache:
    def __init__(self) -> None:
        self.folder, self.problem = _open_folder()
        self._pruned = False

    def read(self, key: str) -> bytes | None:
        if self.folder is None:
            return None
        try:
            with open(self.folder / f"{key}.kernel", "rb") as file:
                entry = file.read() if _is_private(os.fstat(file.fileno())) else b""
        except OSError:
            return None
        code = entry[_DIGEST_BYTES:]
        return code if entry[:_DIGEST_BYTES] == _digest(key, code) else None

    def write(self, key: str, code: bytes) -> None:
        if self.folder is None:
            return
        with contextlib.suppress(OSError):
            handle, draft = tempfile.mkstemp(".draft", dir=self.folder)
            try:
                with os.fdopen(handle, "wb") as file:
                    file.write(_digest(key, code) + code)
                os.replace(draft, self.folder / f"{key}.kernel")
            finally:
                Path(draft).unlink(missing_ok=True)
            self._prune()

    def entries(self) -> list[Path]:
        return [] if self.folder is None else list(self.folder.glob("*.kernel"))

    def _prune(self) -> None:
        if self._pruned:
            return
        self._pruned, entries = True, self.entries()
        for draft in self.folder.glob("*.draft") if self.folder else ():  # Of killed processes.
            if draft.stat().st_mtime < time.time() - _DRAFT_SECONDS:
                draft.unlink(missing_ok=True)
        if len(entries) > _MAX_ENTRIES:
            for path in sorted(entries, key=os.path.getmtime)[: -_MAX_ENTRIES // 2]:
                path.unlink(missing_ok=True)


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _is_private(status: os.stat_result) -> bool:
    if not hasattr(os, "geteuid"):  # Windows: a user's profile is closed to others already.
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & 0o077


def _open_folder() -> tuple[Path | None, str]:
    """The folder, or None and the reason."""
    try:
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(os.environ.get("OARLOCK_CACHE_DIR") or Path(home, "oarlock"), "kernels")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError) as error:
        return None, str(error)
    if not _is_private(status):
        return None, f"{folder} is not private to this user"
    return folder, ""
