"""The `.pdiparams` file of an exported model: nameless records, in the order of their names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import IO

import numpy as np

from .._core.dtypes import BY_NUMPY
from .._core.shapes import Spec, describe
from .._core.tensor import wrap
from .._ir.program import Weight
from .records import read_record, write_record
from .source import BadFile, Source


def read_weights(file: IO[bytes], weights: Iterable[Weight]) -> dict[str, np.ndarray]:
    source, arrays = Source(file), {}
    for name, expected in sorted({each.name: each.spec for each in weights}.items()):
        start = source.position
        try:
            array = read_record(source)
        except (ValueError, IndexError, OverflowError):
            raise BadFile(f"is damaged, or holds no weights, at byte {start:,}") from None
        if (spec := Spec(array.shape, BY_NUMPY[array.dtype])) != expected:
            raise BadFile(
                f"belongs to another program: {name[:80]} must be {describe(expected)[:80]}, but "
                f"the file has {describe(spec)}"
            )
        arrays[name] = np.array(array.view(np.uint8) != 0 if array.dtype == bool else array)
    if file.read(1):
        raise BadFile(f"belongs to another program: it has more than {len(arrays)} tensors")
    return arrays


def write_weights(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    for _, array in sorted(arrays.items()):
        write_record(wrap(array), file)
