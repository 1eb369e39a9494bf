"""The release of Paddle whose API these functions follow."""

from __future__ import annotations

import re

PADDLE_RELEASE = "3.3.1"


def release(text: str) -> list[int]:
    """The four numbers of a version such as "3.1", for comparing."""
    return [*map(int, re.findall(r"[0-9]+", text)), 0, 0, 0, 0][:4]
