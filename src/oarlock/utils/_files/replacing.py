"""Writing and reading files, alone or in groups, so that none is seen half replaced."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from . import background, journal
from .drafts import draft_beside, sync_folder
from .locks import is_at
from .patience import patiently


def _await_earlier_writes(path: str | os.PathLike[str]) -> str:
    real = os.path.realpath(path)
    background.wait_for(real)
    for name in {os.path.abspath(path), real}:
        journal.recover(name)
    return real


def _is_special(path: str | os.PathLike[str]) -> bool:
    """A pipe or a device must stay one, so it is written in place."""
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def _writing(draft: str, path: str) -> Iterator[IO[bytes]]:
    """A new file with the permissions of `path`, which is on disk after the block."""
    if os.path.exists(path) and not os.access(path, os.W_OK):  # Renaming would not ask.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    with open(draft, "xb") as file:
        with suppress(OSError):
            os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` if the block succeeds. Missing folders are made."""
    real = _await_earlier_writes(path)
    if _is_special(path):
        with open(path, "wb") as file:
            yield file
        return
    with draft_beside(real) as draft:
        with _writing(draft, real) as file:
            yield file
        patiently(os.replace, draft, real)
    sync_folder(os.path.dirname(real))
    background.forgive(real)


def replace_together(stem: str, writers: Mapping[str, Callable[[IO[bytes]], None] | None]) -> None:
    """Replace all of the files that are named `stem` and a suffix, or none.

    Each suffix has a function that writes its file, or None if an older file of that name must go.
    """
    stem = os.path.join(os.path.realpath(os.path.dirname(stem)), os.path.basename(stem))
    paths = [_await_earlier_writes(stem + suffix) for suffix in writers]
    drafts: dict[str, str | None] = {}
    with ExitStack() as stack:
        for (suffix, write), path in zip(writers.items(), paths):
            if write is None:
                drafts[suffix] = None
            elif _is_special(path):
                with open(path, "wb") as file:
                    write(file)
            else:
                drafts[suffix] = draft = stack.enter_context(draft_beside(path))
                with _writing(draft, path) as file:
                    write(file)
        journal.commit(stem, drafts)
    for path in paths:
        background.forgive(path)


def settle(path: str | os.PathLike[str]) -> None:
    """Make `path` ready to read: its writes have ended, and it belongs with its group."""
    background.check(_await_earlier_writes(path))


@contextmanager
def opened_together(*paths: str) -> Iterator[list[IO[bytes] | None]]:
    """The files as one save left them, even while others go on. A missing one is None."""

    def is_current(file: IO[bytes] | None, path: str) -> bool:
        if any(map(journal.is_changing, {os.path.abspath(path), os.path.realpath(path)})):
            return False
        return not _is_file(path) if file is None else is_at(file, path)

    while True:
        for path in paths:  # With no file open, or on Windows a writer would wait for us in turn.
            settle(path)
        with ExitStack() as stack:
            files: list[IO[bytes] | None] = []
            for path in paths:
                try:
                    file = patiently(_reader, path) if _is_file(path) else None
                except FileNotFoundError:
                    file = None
                files.append(file and stack.enter_context(file))
            if all(map(is_current, files, paths)):
                yield files
                return


def _reader(path: str) -> IO[bytes]:
    return open(path, "rb")


def _is_file(path: str) -> bool:
    return os.path.exists(path) and not os.path.isdir(path)
