"""Slices whose offsets are data, so that one program serves wherever they lie."""

from __future__ import annotations

import numpy as np

from ..._core.primitive import Primitive
from ..._core.primitives.movement import Region, select


def at_origin(region: Region) -> tuple[Region, np.ndarray]:
    """`region`, moved as near to the origin as it goes, and how far that was along each axis."""
    moved: list[int | range] = []
    offsets = []
    for part in region:
        if isinstance(part, range):
            offsets.append(offset := min(part[0], part[-1]) if part else 0)
            moved.append(range(part.start - offset, part.stop - offset, part.step))
        else:
            offsets.append(part)
            moved.append(0)
    return tuple(moved), np.array(offsets, np.int64)


window = Primitive(
    "window",
    "x offsets -> out",
    infer=lambda x, offsets, *, region: select.infer(x, region=region),
    moves_only=True,
)
put_window = Primitive(
    "put_window",
    "whole part offsets -> out",
    infer=lambda whole, part, offsets, *, region: whole,
    moves_only=True,
)
