"""Telling Oarlock's own stack frames from the user's."""

from __future__ import annotations

from types import FrameType

PACKAGE = __name__.partition(".")[0]


def package_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0]


def is_ours(frame: FrameType) -> bool:
    return package_of(frame) in (PACKAGE, "contextlib")
