"""Fetching a file over HTTP, once for all the processes that ask for it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from ._files import replacing
from ._files.drafts import hidden_beside
from ._files.locks import locked

ATTEMPTS = 3
_PAUSE_SECONDS = 1.0
_TIMEOUT_SECONDS = 60  # Of silence, however long the whole takes.
_CHUNK_BYTES = 2**20


def is_url(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def name_in(url: str) -> str:
    """The name under which `url` is kept."""
    name = url.rpartition("/")[2]
    if not is_url(url) or name in ("", ".", "..") or name != Path(name).name:
        raise ValueError(f"download: {url!r} is not the http or https address of a file.")
    return name


def checksum(path: str | os.PathLike[str]) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def is_intact(fullname: str | os.PathLike[str], md5sum: str | None = None) -> bool:
    return os.path.isfile(fullname) and (md5sum is None or checksum(fullname) == md5sum.lower())


def fetch(
    url: str, path: Path, md5sum: str | None, *, reuse: bool = True, attempts: int = ATTEMPTS
) -> None:
    """Have a copy of `url` at `path`. A failure leaves what was there."""
    if reuse and is_intact(path, md5sum):  # This needs no right to write.
        return None
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(hidden_beside(str(path), "download")):
        if reuse and is_intact(path, md5sum):  # Another process was first.
            return None
        print(f"Downloading {path.name}", file=sys.stderr)
        cause = "no attempt is allowed"
        for attempt in range(attempts):
            time.sleep(_PAUSE_SECONDS * bool(attempt))
            try:
                with replacing(path) as file:
                    return _copy(url, file, md5sum)
            except _Failure as failure:
                cause = str(failure)
    raise RuntimeError(f"download: {url} failed ({cause}). You can put a copy of it at {path}.")


class _Failure(Exception):
    """Of the network or the server, so another attempt may succeed."""


def _copy(url: str, file: IO[bytes], md5sum: str | None) -> None:
    import httpx  # It is slow to import.

    digest = hashlib.md5(usedforsecurity=False)
    try:
        with httpx.stream("GET", url, timeout=_TIMEOUT_SECONDS, follow_redirects=True) as response:
            if response.status_code != httpx.codes.OK:
                raise _Failure(f"status {response.status_code}")
            length = response.headers.get("content-length", "")
            with _progress(int(length) if length.isdecimal() else None) as show:
                for chunk in response.iter_bytes():
                    digest.update(chunk)
                    file.write(chunk)
                    show(response.num_bytes_downloaded)
    except httpx.InvalidURL as error:
        raise ValueError(f"download: {url!r} is not a valid address: {error}") from None
    except httpx.HTTPError as error:
        raise _Failure(str(error) or type(error).__name__) from None
    if md5sum is not None and digest.hexdigest() != md5sum.lower():
        raise _Failure(f"the checksum is {digest.hexdigest()}, not {md5sum}")


@contextlib.contextmanager
def _progress(total: int | None) -> Iterator[Callable[[int], object]]:
    """A function that shows how many bytes have come: with tqdm, or else on a plain bar."""
    try:
        from tqdm import tqdm
    except ImportError:
        shown = ""

        def show(done: int) -> None:
            nonlocal shown
            percent = 100 * done // (total or 1)
            line = f"[{'=' * (percent // 4):25}] {percent}%" if total else f"{done >> 20} MiB"
            if line != shown:
                print(f"\r{line}", end="", file=sys.stderr, flush=True)
            shown = line

        try:
            yield show
        finally:
            print(file=sys.stderr)
    else:
        with tqdm(total=total, unit="B", unit_scale=True) as bar:
            yield lambda done: bar.update(done - bar.n)
