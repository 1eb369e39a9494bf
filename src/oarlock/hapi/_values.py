"""Small helpers for arguments that may be one value or many."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, (list, tuple)) else [value]


def leaves(value: Any) -> list[Any]:
    """The contents of nested lists and dictionaries. As in Paddle, keys are taken in order."""
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, (list, tuple)):
        return [leaf for each in value for leaf in leaves(each)]
    return [value]


def first_number(value: Any) -> float:
    return float(np.ravel(leaves(value)[0])[0])
