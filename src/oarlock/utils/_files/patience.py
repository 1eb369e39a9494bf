"""Windows refuses to replace or remove a file that is open, if only to a virus scanner."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")
_SECONDS, _RETRY_SECONDS = 10.0 if sys.platform == "win32" else 0.0, 0.01


def patiently(operation: Callable[..., _T], *arguments: Any) -> _T:
    """`operation(*arguments)`, again and again for a while if a file may only be in use."""
    deadline = time.monotonic() + _SECONDS
    while True:
        try:
            return operation(*arguments)
        except PermissionError as error:
            if time.monotonic() >= deadline:
                if _SECONDS:
                    error.strerror = f"{error.strerror} (close any program that has the file open)"
                raise
        time.sleep(_RETRY_SECONDS)
