"""Fetching files into the folders where Paddle keeps them. A copy that is there is reused."""

from __future__ import annotations

import hashlib
import http.client
import os
import shutil
import tarfile
import tempfile
import urllib.error
import urllib.request
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

__all__ = ["get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
DOWNLOAD_RETRY_LIMIT = 3
_TIMEOUT_SECONDS = 60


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
        _fetch(url, path, md5sum)
    return _decompress(path) if decompress else str(path)


def _md5check(fullname: str | os.PathLike[str], md5sum: str | None = None) -> bool:
    return md5sum is None or _md5sum(fullname) == md5sum.lower()


def _md5sum(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """One "host:port" for each host: the ranks that download for the others."""
    by_host = {each.partition(":")[0]: each for each in sorted(trainer_endpoints, reverse=True)}
    return set(by_host.values())


def _transfer(url: str, draft: Path, md5sum: str | None) -> str | None:
    """Copy `url` into `draft`. If every attempt fails, return the last one's cause."""
    cause = ""
    for _ in range(DOWNLOAD_RETRY_LIMIT):
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                with open(draft, "wb") as file:
                    shutil.copyfileobj(response, file)
                if response.length:
                    raise OSError("the connection closed early")
            if _md5check(draft, md5sum):
                return None
            cause = "the checksum is wrong"
        except (OSError, http.client.HTTPException) as error:
            cause = str(error)
            if isinstance(error, urllib.error.HTTPError):
                error.close()
    return cause


def _fetch(url: str, path: Path, md5sum: str | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, path.name)
        if (cause := _transfer(url, draft, md5sum)) is not None:
            raise RuntimeError(
                f"download: {url} failed ({cause}). You can put a copy of it at {path}."
            )
        draft.replace(path)


def _decompress(fname: str | os.PathLike[str]) -> str:
    """Unpack an archive beside itself, and return its one entry or a folder of them all."""
    path = Path(fname)
    # By name as well, because a checkpoint's data can look like the end of a zip archive.
    if path.suffix == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            folder, result = _targets(path, archive.namelist())
            archive.extractall(folder)
    elif tarfile.is_tarfile(path):
        with tarfile.open(path) as tape:
            if not tape.getnames():  # Any file that starts with 512 zeros.
                return str(path)
            folder, result = _targets(path, tape.getnames())
            tape.extractall(folder, filter="data")
    else:
        result = path
    return str(result)


def _targets(archive: Path, names: list[str]) -> tuple[Path, Path]:
    """The folder to unpack into, and the path to return."""
    members = [PurePosixPath(name) for name in names]
    if any(member.is_absolute() or ".." in member.parts for member in members):
        raise ValueError(f"download: {archive} would unpack files outside its folder.")
    roots = {member.parts[0] for member in members if member.parts}
    if len(roots) == 1:
        return archive.parent, archive.parent / roots.pop()
    return archive.with_suffix(""), archive.with_suffix("")
