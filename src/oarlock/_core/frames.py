"""Telling the user's code from Oarlock's and from other libraries', and keeping its source."""

from __future__ import annotations

import linecache
import sys
from types import FrameType

PACKAGE = __name__.partition(".")[0]
_LIBRARIES = {PACKAGE, "numpy", "scipy", "PIL", "tqdm", *sys.stdlib_module_names} - {"test"}
_sources: dict[str, dict[str, None]] = {}  # By file, each text that it has had.


def package_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]


def is_ours(frame: FrameType) -> bool:
    return package_of(frame) in (PACKAGE, "contextlib")


def is_library(module: str) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def sources_of(file: str, namespace: dict[str, object] | None = None) -> list[str]:
    """The text of `file` now, and at each earlier call. It may be edited while a program runs."""
    linecache.checkcache(file)
    texts = _sources.setdefault(file, {})
    texts["".join(linecache.getlines(file, namespace))] = None
    return list(texts)


def keep_source(module: str) -> None:
    """For `sources_of`, while the file of `module` is likely to be what was imported."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if isinstance(file, str) and file not in _sources and not is_library(module):
        sources_of(file)
