"""The numbers of dtypes, which Paddle 3 changed. A pickle does not say which version wrote it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.dtypes import DType, as_dtype
from .._ops.sampling import GeneratorState

VAR_TYPES = {  # Of Paddle 2, and of the binary format in every version.
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64",
    20: "uint8", 21: "int8", 22: "bfloat16", 23: "complex64", 24: "complex128",
}  # fmt: skip
VAR_CODES = {label: code for code, label in VAR_TYPES.items()}
DATA_TYPES = {  # Of Paddle 3.
    1: "bool", 2: "uint8", 3: "int8", 5: "int16", 6: "uint32", 7: "int32", 8: "uint64",
    9: "int64", 10: "float32", 11: "float64", 12: "complex64", 13: "complex128",
    15: "float16", 16: "bfloat16", 17: "float8_e4m3fn", 18: "float8_e5m2",
}  # fmt: skip
_OLD_FLOATS = {5, 6}  # What Paddle 3 means by these is rare as a setting.


@dataclass(frozen=True)
class NumberedDType:
    """A pickled `paddle.dtype`, until the rest of its file is known."""

    number: int

    def resolved(self, numbering: dict[int, str]) -> DType:
        return as_dtype((VAR_TYPES | DATA_TYPES | numbering)[self.number])


class OldGeneratorState(GeneratorState):
    """A random state in the form that only Paddle 2 writes."""


def numbering_of(contents: Iterable[Any], modules: set[str]) -> dict[int, str]:
    """The table for a file with these contents, which names these modules."""
    contents = list(contents)
    numbers = {each.number for each in contents if isinstance(each, NumberedDType)}
    states = {type(each) for each in contents if isinstance(each, GeneratorState)}
    if numbers - VAR_TYPES.keys():
        return DATA_TYPES
    if numbers - DATA_TYPES.keys() or OldGeneratorState in states:
        return VAR_TYPES
    if any(module.startswith("paddle.fluid.") for module in modules):
        return VAR_TYPES
    # Nothing is certain now. But in a file of NumPy 1's time, a float32 beside float32 arrays is
    # far likelier than an int16 beside none.
    if not states and any(module.startswith("numpy.core.") for module in modules):
        held = {each.dtype.name for each in contents if isinstance(each, np.ndarray)}
        if any(VAR_TYPES[n] in held and DATA_TYPES[n] not in held for n in numbers & _OLD_FLOATS):
            return VAR_TYPES
    return DATA_TYPES
