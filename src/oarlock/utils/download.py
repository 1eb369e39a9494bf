"""Fetching files into the folders where Paddle keeps them. A copy that is there is reused."""

from __future__ import annotations

import functools
import hashlib
import http.client
import os
import tarfile
import urllib.error
import urllib.request
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path, PurePath
from typing import IO

from ._files import draft_beside, replacing

__all__ = ["get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
DOWNLOAD_RETRY_LIMIT = 3
_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**20


def is_url(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """The path of the copy of `url` under `WEIGHTS_HOME`."""
    return get_path_from_url(url, WEIGHTS_HOME, md5sum)


def get_path_from_url(
    url: str,
    root_dir: str | os.PathLike[str],
    md5sum: str | None = None,
    check_exist: bool = True,
    decompress: bool = True,
    method: str = "get",
) -> str:
    """The path of the copy of `url` in `root_dir`, or of its contents if it is an archive."""
    name = url.rpartition("/")[2]
    if not is_url(url) or name in ("", ".", ".."):
        raise ValueError(f"download: {url!r} is not the http or https address of a file.")
    if method != "get":
        raise ValueError(f"download: the only method is 'get', but got {method!r}.")
    path = Path(root_dir, name)
    if not (check_exist and path.is_file() and _md5check(path, md5sum)):
        with replacing(path) as file:
            if (cause := _transfer(url, file, md5sum)) is not None:
                raise RuntimeError(
                    f"download: {url} failed ({cause}). You can put a copy of it at {path}."
                )
    return _decompress(path) if decompress else str(path)


def _md5check(fullname: str | os.PathLike[str], md5sum: str | None = None) -> bool:
    return md5sum is None or _md5sum(fullname) == md5sum.lower()


def _md5sum(path: str | os.PathLike[str]) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """One "host:port" for each host: the ranks that download for the others."""
    by_host = {each.partition(":")[0]: each for each in sorted(trainer_endpoints, reverse=True)}
    return set(by_host.values())


def _transfer(url: str, file: IO[bytes], md5sum: str | None) -> str | None:
    """Copy `url` into `file`. If every attempt fails, return the last one's cause."""
    cause = ""
    for _ in range(DOWNLOAD_RETRY_LIMIT):
        digest = hashlib.md5(usedforsecurity=False)
        file.seek(0)
        file.truncate()
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                while chunk := response.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    file.write(chunk)
                if response.length:
                    raise OSError("the connection closed early")
            if md5sum is None or digest.hexdigest() == md5sum.lower():
                return None
            cause = "the checksum is wrong"
        except (OSError, http.client.HTTPException) as error:
            cause = str(error)
            if isinstance(error, urllib.error.HTTPError):
                error.close()
    return cause


def _decompress(fname: str | os.PathLike[str]) -> str:
    """Unpack an archive beside itself, and return its one entry or a folder of them all."""
    path = Path(fname)
    # By name as well, because a checkpoint's data can look like the end of a zip archive.
    if path.suffix == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return _unpack(path, archive.namelist(), archive.extractall)
    if tarfile.is_tarfile(path):
        with tarfile.open(path) as tape:
            if names := tape.getnames():  # Any file that starts with 512 zeros has none.
                return _unpack(path, names, functools.partial(_extract, tape))
    return str(path)


def _extract(tape: tarfile.TarFile, folder: str) -> None:
    if hasattr(tarfile, "data_filter"):
        tape.extractall(folder, filter="data")
    elif all(member.isfile() or member.isdir() for member in tape):
        tape.extractall(folder)  # The last installers of Python 3.10 came before the filter.
    else:
        raise ValueError(f"download: {tape.name!s} has links, which this Python cannot check.")


def _unpack(archive: Path, names: list[str], extract: Callable[[str], None]) -> str:
    """Nothing takes its name until all is unpacked, so no reader finds a file half written."""
    members = [PurePath(name) for name in names]
    if any(member.anchor or ".." in member.parts for member in members):
        raise ValueError(f"download: {archive} would unpack files outside its folder.")
    roots = {member.parts[0] for member in members if member.parts}
    root = roots.pop() if len(roots) == 1 else ""
    result = archive.parent / root if root else archive.with_suffix("")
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
