"""Unpacking an archive that nobody vouches for."""

from __future__ import annotations

import functools
import os
import tarfile
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePath

from ._files import draft_beside


def unpacked(fname: str | os.PathLike[str]) -> str:
    """Unpack an archive beside itself, and return its one entry or a folder of them all.

    Any other file is its own result.
    """
    path = Path(fname)
    with path.open("rb") as file:  # A checkpoint's data can look like the end of a zip archive.
        is_zip = file.read(2) == b"PK" and zipfile.is_zipfile(file)
    if is_zip:
        with zipfile.ZipFile(path) as archive:
            return _unpack(path, archive.namelist(), archive.extractall)
    if tarfile.is_tarfile(path):
        with tarfile.open(path) as tape:
            if names := tape.getnames():  # Any file that starts with 512 zeros has none.
                return _unpack(path, names, functools.partial(_extract, tape))
    return str(path)


def _extract(tape: tarfile.TarFile, folder: str) -> None:
    plain = []
    for member in tape:
        if member.isfile() or member.isdir():
            plain.append(member)
        else:
            warnings.warn(f"download: skipped the link or device {member.name}.", stacklevel=2)
    # The last installers of Python 3.10 came before the filter, which also drops odd permissions.
    if hasattr(tarfile, "data_filter"):
        tape.extractall(folder, plain, filter="data")
    else:
        tape.extractall(folder, plain)


def _unpack(archive: Path, names: list[str], extract: Callable[[str], None]) -> str:
    """Nothing takes its name until all is unpacked, so no reader finds a file half written."""
    members = [PurePath(name) for name in names]
    if any(member.anchor or ".." in member.parts for member in members):
        raise ValueError(f"download: {archive} would unpack files outside its folder.")
    roots = {member.parts[0] for member in members if member.parts}
    root = roots.pop() if len(roots) == 1 else ""
    result = archive.parent / root if root else archive.with_suffix("")
    if result == archive:  # It must stay, for its checksum.
        result = archive.with_name(f"{archive.name}_unpacked")
    with draft_beside(str(result)) as draft:
        os.mkdir(draft)
        extract(draft)
        _move(Path(draft, root), result)
    return str(result)


def _move(source: Path, target: Path) -> None:
    """Rename `source`, or its contents if `target` is a folder, which may hold a user's files."""
    try:
        os.replace(source, target)
    except OSError:
        if source.is_symlink() or not (source.is_dir() and target.is_dir()):
            raise
        for entry in list(source.iterdir()):
            _move(entry, target / entry.name)
