"""Slices whose offsets are data, so that one program serves wherever they lie."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core.primitive import Primitive
from .movement import Region, as_slices, select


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


def _moved(region: Region, offsets: np.ndarray) -> tuple[Any, ...]:
    """The index of what `at_origin` gave `region` and `offsets` for."""
    parts = (
        range(part.start + by, part.stop + by, part.step) if isinstance(part, range) else part + by
        for part, by in zip(region, offsets.tolist())
    )
    return as_slices(tuple(parts))


def _put_window(
    whole: np.ndarray, part: np.ndarray, offsets: np.ndarray, *, region: Region
) -> np.ndarray:
    result = whole.copy()
    result[_moved(region, offsets)] = part
    return result


window = Primitive(
    "window",
    "x offsets -> out",
    infer=lambda x, offsets, *, region: select.infer(x, region=region),
    reference=lambda x, offsets, *, region: x[_moved(region, offsets)],
    moves_only=True,
)
put_window = Primitive(
    "put_window",
    "whole part offsets -> out",
    infer=lambda whole, part, offsets, *, region: whole,
    reference=_put_window,
    moves_only=True,
)
