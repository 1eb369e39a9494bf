"""Where data sets are kept, and their checksums."""

from __future__ import annotations

import os

from ..utils.download import _md5sum

__all__ = ["DATA_HOME", "md5file"]

DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")


def md5file(fname: str | os.PathLike[str]) -> str:
    """The MD5 checksum of a file, in hexadecimal."""
    return _md5sum(fname)
