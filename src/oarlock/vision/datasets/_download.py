"""Fetching a data set's files into the folder where Paddle keeps them."""

from __future__ import annotations

import os
from pathlib import Path

from ...utils._files import replacing


def cached_file(name: str, url: str, md5: str, download: bool, argument: str) -> Path:
    """The verified copy of `url` for the data set `name`, which is fetched first if need be."""
    import shutil  # These are slow to import.
    import tempfile

    from ...utils.download import _md5check, _transfer

    path = Path(os.path.expanduser("~/.cache/paddle/dataset"), name, url.rpartition("/")[2])
    if path.is_file() and _md5check(path, md5):
        return path
    advice = f"Put a copy of {url} at {path}, or pass {argument}."
    if not download:
        raise FileNotFoundError(f"{name}: download is False, and there is no intact copy. {advice}")
    with tempfile.TemporaryFile() as draft:  # A failure leaves nothing in the cache.
        if (cause := _transfer(url, draft, md5)) is not None:
            raise RuntimeError(f"{name}: the download failed ({cause}). {advice}")
        draft.seek(0)
        with replacing(path) as file:
            shutil.copyfileobj(draft, file)
    return path
