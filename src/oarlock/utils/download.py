"""Fetching files into the folders where Paddle keeps them. A copy that is there is reused."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from . import _archives, _transfer
from ._transfer import is_url as is_url

__all__ = ["get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
DOWNLOAD_RETRY_LIMIT = _transfer.ATTEMPTS

_decompress, _md5check = _archives.unpacked, _transfer.is_intact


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
    path = _fetched(url, root_dir, md5sum, method, reuse=check_exist)
    return _decompress(path) if decompress else path


def check_and_create_dir(path: str | os.PathLike[str] | None) -> None:
    """Make the folder `path`, unless it is there or None."""
    if path is not None:
        if os.path.isfile(path):
            raise NotADirectoryError(f"check_and_create_dir: {path} is a file.")
        os.makedirs(path, exist_ok=True)


def _map_path(url: str, root_dir: str | os.PathLike[str]) -> str:
    return os.path.join(root_dir, _transfer.name_in(url))


def _download(
    url: str, path: str | os.PathLike[str], md5sum: str | None = None, method: str = "get"
) -> str:
    """The path of the copy of `url` in the folder `path`, which is not unpacked."""
    return _fetched(url, path, md5sum, method, reuse=True)


def _fetched(
    url: str, folder: str | os.PathLike[str], md5sum: str | None, method: str, reuse: bool
) -> str:
    if method != "get":
        raise ValueError(f"download: the only method is 'get', but got {method!r}.")
    path = _map_path(url, folder)
    _transfer.fetch(url, Path(path), md5sum, reuse=reuse, attempts=DOWNLOAD_RETRY_LIMIT)
    return path


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """One "host:port" for each host: the ranks that download for the others."""
    by_host = {each.partition(":")[0]: each for each in sorted(trainer_endpoints, reverse=True)}
    return set(by_host.values())
