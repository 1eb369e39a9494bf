"""Fetching a data set's files into the folder where Paddle keeps them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ..._formats.atomic import replacing

_TIMEOUT_SECONDS = 60


def cached_file(name: str, url: str, md5: str, download: bool, argument: str) -> Path:
    """The verified copy of `url` for the data set `name`, which is fetched first if need be."""
    import hashlib  # These are slow to import.
    import http.client
    import shutil
    import tempfile
    import urllib.error
    import urllib.request

    def is_intact(file: Any) -> bool:
        file.seek(0)
        digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
        return digest.hexdigest() == md5

    path = Path(os.path.expanduser("~/.cache/paddle/dataset"), name, url.rpartition("/")[2])
    if path.is_file():
        with path.open("rb") as copy:
            if is_intact(copy):
                return path
    advice = f"Put a copy of {url} at {path}, or pass {argument}."
    if not download:
        raise FileNotFoundError(f"{name}: download is False, and there is no intact copy. {advice}")
    with tempfile.TemporaryFile() as draft:
        try:
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
                shutil.copyfileobj(response, draft)
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError):
                error.close()
            raise RuntimeError(f"{name}: the download failed ({error}). {advice}") from None
        if not is_intact(draft):
            raise RuntimeError(f"{name}: the download has an unexpected checksum. {advice}")
        draft.seek(0)
        with replacing(path) as file:
            shutil.copyfileobj(draft, file)
    return path
