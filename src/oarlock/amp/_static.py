"""The part of `paddle.static.amp` that models also call in dynamic mode."""

from __future__ import annotations

import contextlib


def fp16_guard() -> contextlib.nullcontext[None]:
    """A mark for a pass over static programs. In dynamic mode, `auto_cast` alone decides."""
    return contextlib.nullcontext()
