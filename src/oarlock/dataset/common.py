"""Where data sets are kept, and their checksums."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path, PurePath

from ..utils import _transfer

__all__ = ["DATA_HOME", "download", "md5file"]

_CACHE = os.path.join(".cache", "paddle", "dataset")


def _home() -> str:
    """A home that is read-only still serves if its cache was filled beforehand."""
    home = os.path.expanduser("~")
    serves = os.access(home, os.W_OK) or os.path.isdir(os.path.join(home, _CACHE))
    return home if serves else tempfile.gettempdir()


HOME = _home()
DATA_HOME = os.path.join(HOME, _CACHE)


def md5file(fname: str | os.PathLike[str]) -> str:
    """The MD5 checksum of a file, in hexadecimal."""
    return _transfer.checksum(fname)


def download(url: str, module_name: str, md5sum: str | None, save_name: str | None = None) -> str:
    """The path of the verified copy of `url`, in the folder `module_name` of `DATA_HOME`."""
    path = _place_of(url, module_name, save_name)
    _transfer.fetch(url, path, md5sum)
    return str(path)


def _place_of(url: str, module_name: str, save_name: str | None = None) -> Path:
    inner = PurePath(module_name, save_name or _transfer.name_in(url))
    if inner.anchor or ".." in inner.parts:
        raise ValueError(f"download: {inner} would lie outside {DATA_HOME}.")
    return Path(DATA_HOME, inner)


def _check_exists_and_download(
    path: str | None, url: str, md5: str, module_name: str, download: bool = True
) -> str:
    """`path` if it is there, or else the copy of `url`."""
    if path and os.path.exists(path):
        return path
    if not download:
        raise ValueError(f"{module_name}: {path} does not exist, and download is False.")
    copy = _place_of(url, module_name)
    _transfer.fetch(url, copy, md5)
    return str(copy)
