"""Fetching a published data set's files into Paddle's cache folder, and reading them."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from ..utils._transfer import is_intact
from . import common

File: TypeAlias = "str | os.PathLike[str]"


def cached_file(name: str, url: str, md5: str, download: bool, argument: str) -> Path:
    """The verified copy of `url` for the data set `name`, which is fetched first if need be."""
    if download:
        return Path(common.download(url, name, md5))
    if not is_intact(path := common._place_of(url, name), md5):
        raise FileNotFoundError(
            f"{name}: download is False, and there is no intact copy. Put a copy of {url} at "
            f"{path}, or pass {argument}."
        )
    return path


def read_members(path: File, wanted: Callable[[str], bool]) -> dict[str, bytes]:
    """The wanted files of a tar archive. In memory, they need no handle for workers to share."""
    import tarfile  # It is slow to import.

    try:
        with tarfile.open(path) as archive:
            return {
                member.name: file.read()
                for member in archive
                if member.isfile() and wanted(member.name) and (file := archive.extractfile(member))
            }
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole tar archive ({error}).") from None


def read_named(path: File, names: list[str]) -> list[bytes]:
    found = read_members(path, set(names).__contains__)
    if absent := [name for name in names if name not in found]:
        raise ValueError(f"{path} does not hold {absent[0]}.")
    return [found[name] for name in names]
