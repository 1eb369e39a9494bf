"""Renaming several files as one step.

Before the first rename, a journal lists the group, and each old file keeps a second name until the
last. So the step can be undone, at once after an error, and after a kill by the next to come by.
The journal is also the group's lock.
"""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from ..._core.signals import held
from .drafts import hidden_beside, sync_folder
from .locks import locked
from .patience import patiently

_DONE = b"\ndone"
_MAX_BYTES = _SAMPLE_BYTES = 2**16


class _Member(NamedTuple):
    suffix: str
    existed: bool
    fingerprint: str | None  # Of the new file, or None if the member is removed.

    def paths(self, stem: str) -> tuple[str, str]:
        """The name that changes, and the old file's second name. Only a write follows links."""
        path = os.path.realpath(stem + self.suffix) if self.fingerprint else stem + self.suffix
        return path, hidden_beside(path, "old")


def _fingerprint(path: str) -> str:
    """Tells a file from one that a user has put in its place since, and survives being copied."""
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        head = file.read(_SAMPLE_BYTES)
        file.seek(max(size - _SAMPLE_BYTES, 0))
        return f"{size}:{zlib.crc32(head + file.read())}"


def _members(text: bytes) -> list[_Member]:
    """A journal may have come with a download, so it can name only files of its own stem."""
    try:
        members = [_Member(*entry) for entry in json.loads(text)]
        return [member for member in members if re.fullmatch(r"(\.\w+)+", member.suffix)]
    except (ValueError, TypeError, RecursionError):  # It was cut short, so nothing was renamed.
        return []


def _undo(stem: str, member: _Member) -> None:
    path, old = member.paths(stem)
    is_new = os.path.isfile(path) and _fingerprint(path) == member.fingerprint
    if os.path.lexists(old) and (is_new or not os.path.lexists(path)):
        patiently(os.replace, old, path)
    elif is_new and not member.existed and not os.path.islink(stem + member.suffix):
        patiently(os.unlink, path)


def _sync(stem: str, members: list[_Member]) -> None:
    for folder in {os.path.dirname(member.paths(stem)[0]) for member in members}:
        sync_folder(folder)


def _close(stem: str, journal: IO[bytes]) -> None:
    """Undo what `journal` lists unless it was done, and then empty it."""
    journal.seek(0)
    if not (text := journal.read(_MAX_BYTES)):
        return
    members = _members(text.partition(b"\n")[0])
    if not text.endswith(_DONE):
        if not journal.writable():
            raise PermissionError(
                f"The files {stem}.* do not belong together, since saving them was interrupted. "
                "Loading one of them with the right to write there brings the old ones back."
            )
        for member in members:
            _undo(stem, member)
        _sync(stem, members)
    if journal.writable():
        for member in members:
            with suppress(OSError):
                patiently(os.unlink, member.paths(stem)[1])
        journal.seek(0)
        journal.truncate()


def _append(journal: IO[bytes], text: bytes) -> None:
    while text:
        text = text[journal.write(text) :]
    os.fsync(journal.fileno())


@contextmanager
def _journal(stem: str) -> Iterator[IO[bytes]]:
    # A signal handler that saves would wait for the lock that its own thread holds.
    with held, locked(hidden_beside(stem, "journal")) as journal:
        _close(stem, journal)
        try:
            yield journal
        finally:
            _close(stem, journal)


def _stems(path: str) -> Iterator[str]:
    """Of the groups that `path` may belong to, those that have a journal."""
    stem, suffix = os.path.splitext(path)
    while suffix:
        if os.path.isfile(hidden_beside(stem, "journal")):
            yield stem
        stem, suffix = os.path.splitext(stem)


def recover(path: str) -> None:
    """Wait for a `commit` to the group of `path` to end, or undo one that never will."""
    for stem in _stems(path):
        with _journal(stem):
            pass


def is_changing(path: str) -> bool:
    """Whether a `commit` to the group of `path` is under way. It does not wait."""
    for journal in (hidden_beside(stem, "journal") for stem in _stems(path)):
        with suppress(FileNotFoundError):
            if os.path.getsize(journal) and os.access(journal, os.W_OK):
                return True
    return False


def commit(stem: str, drafts: Mapping[str, str | None]) -> None:
    """Rename each draft to `stem` and its suffix, and remove the members that have None."""
    with _journal(stem) as journal:
        members = [
            _Member(suffix, os.path.lexists(stem + suffix), draft and _fingerprint(draft))
            for suffix, draft in drafts.items()
        ]
        for member in members:
            with suppress(FileNotFoundError):
                patiently(os.unlink, member.paths(stem)[1])
        _append(journal, json.dumps(members).encode())
        sync_folder(os.path.dirname(stem))
        for member, draft in zip(members, drafts.values()):
            path, old = member.paths(stem)
            if draft is None:
                if os.path.isfile(path):
                    patiently(os.replace, path, old)
                continue
            if os.path.exists(path):
                try:
                    os.link(path, old)  # The name is never vacant, for other programs that read it.
                except OSError:
                    patiently(os.replace, path, old)
            patiently(os.replace, draft, path)
        _sync(stem, members)
        _append(journal, _DONE)
