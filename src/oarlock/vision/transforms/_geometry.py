"""Matrices that take a point `(x, y, 1)` of a result to its source. (0, 0) is a corner."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np


def shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def affine(
    center: Sequence[float],
    angle: float,
    translate: Sequence[float] = (0, 0),
    scale: float = 1,
    shear: Sequence[float] = (0, 0),
) -> np.ndarray:
    """Undoes a shear, a scaling and a clockwise turn about `center`, and then a translation."""
    # Rounded, so that right angles are exact.
    cos, sin = (round(function(math.radians(angle)), 15) for function in (math.cos, math.sin))
    along_x, along_y = (math.tan(math.radians(degrees)) for degrees in shear)
    matrix = np.eye(3)
    unsheared = np.array([[1, along_x], [0, 1]]) @ [[1, 0], [along_y, 1]]
    matrix[:2, :2] = unsheared @ [[cos, sin], [-sin, cos]] / scale
    x, y = center
    return shift(x, y) @ matrix @ shift(-x - translate[0], -y - translate[1])


def expanded(matrix: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, tuple[int, int]]:
    """The matrix and the shape of a result that holds the whole of a turned image."""
    height, width = shape
    corners = matrix[:2] @ [[0, width, width, 0], [0, 0, height, height], [1, 1, 1, 1]]
    if np.array_equal(matrix[:2, :2], matrix[:2, :2].round()):  # A right angle keeps the sides.
        wide, high = np.ptp(corners, axis=1).round().astype(int).tolist()
    else:
        wide, high = (np.ceil(corners.max(1)) - np.floor(corners.min(1))).astype(int).tolist()
    return matrix @ shift((width - wide) / 2, (height - high) / 2), (high, wide)


def projective(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The matrix that takes each of four `targets` to its source."""
    rows = []
    for (u, v), (x, y) in zip(sources, targets):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.append(np.linalg.lstsq(np.array(rows), sources.ravel(), None)[0], 1).reshape(3, 3)
