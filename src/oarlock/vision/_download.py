"""Fetching a data set's files into the folder where Paddle keeps them."""

from __future__ import annotations

import os
from pathlib import Path

from .._formats.atomic import replacing

_TIMEOUT_SECONDS = 60


def cached_file(name: str, url: str, md5: str, download: bool) -> Path:
    """The verified copy of `url` for the data set `name`, which is fetched first if need be."""
    import hashlib  # These are slow to import.
    import http.client
    import urllib.error
    import urllib.request

    def is_intact(data: bytes) -> bool:
        return hashlib.md5(data, usedforsecurity=False).hexdigest() == md5

    path = Path(os.path.expanduser("~/.cache/paddle/dataset"), name, url.rpartition("/")[2])
    if path.is_file() and is_intact(path.read_bytes()):
        return path
    advice = f"Put a copy of {url} at {path}, or pass image_path and label_path."
    if not download:
        raise FileNotFoundError(f"{name}: download is False, and there is no intact copy. {advice}")
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            data = response.read()
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
        raise RuntimeError(f"{name}: the download failed ({error}). {advice}") from None
    if not is_intact(data):
        raise RuntimeError(f"{name}: the download does not have the expected checksum. {advice}")
    with replacing(path) as file:
        file.write(data)
    return path
