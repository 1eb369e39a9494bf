"""The `.pdiparams` file of an exported model: nameless records, in the order of their names."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import IO

import numpy as np

from .._core.dtypes import BY_NUMPY
from .._core.shapes import Spec, describe
from .._core.tensor import wrap
from .records import read_record, write_record
from .source import BadFile, Source

Fits = Callable[[Spec, Spec], bool]  # Of what the file has, and what the program declares.


def fits_loosely(found: Spec, declared: Spec) -> bool:
    """Paddle 2's tools narrow weights and drop axes of size 1 without declaring it."""
    ours, theirs = ([size for size in each.shape if size != 1] for each in (found, declared))
    return ours == theirs or -1 in theirs


def read_weights(
    file: IO[bytes], specs: Mapping[str, Spec | None], fits: Fits = operator.eq
) -> dict[str, np.ndarray]:
    """A weight without a spec is of no use, and is skipped."""
    source, arrays = Source(file), {}
    for name, expected in sorted(specs.items()):
        start = source.position
        try:
            array = read_record(source)
        except (ValueError, IndexError, OverflowError):
            raise BadFile(f"is damaged, or holds no weights, at byte {start:,}") from None
        if expected is None:
            continue
        if not fits(spec := Spec(array.shape, BY_NUMPY[array.dtype]), expected):
            raise BadFile(
                f"belongs to another program: {name[:80]} must be {describe(expected)[:80]}, but "
                f"the file has {describe(spec)}"
            )
        arrays[name] = np.array(array.view(np.uint8) != 0 if array.dtype == bool else array)
    if file.read(1):
        raise BadFile(f"belongs to another program: it has more than {len(specs)} tensors")
    return arrays


def write_weights(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    for _, array in sorted(arrays.items()):
        write_record(wrap(array), file)
