"""Fetching a data set's files into the folder where Paddle keeps them."""

from __future__ import annotations

from pathlib import Path


def cached_file(name: str, url: str, md5: str, download: bool, argument: str) -> Path:
    """The verified copy of `url` for the data set `name`, which is fetched first if need be."""
    from ...dataset import common  # These are slow to import.
    from ...utils._transfer import is_intact

    if download:
        return Path(common.download(url, name, md5))
    if not is_intact(path := common._place_of(url, name), md5):
        raise FileNotFoundError(
            f"{name}: download is False, and there is no intact copy. Put a copy of {url} at "
            f"{path}, or pass {argument}."
        )
    return path
