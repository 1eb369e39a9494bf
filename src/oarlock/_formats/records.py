"""Paddle's binary form of a tensor, as in `save(use_binary_format=True)` and `.pdiparams` files.

A record is little-endian: a version, the levels of sequence offsets, another version, and a
protobuf message with the dtype (field 1) and the sizes (field 2). The row-major data follows.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from typing import IO

import numpy as np

from .._core.dtypes import as_dtype
from .._core.tensor import Tensor
from .numbering import VAR_TYPES
from .source import Source
from .stand_ins import from_buffer

_HEADER = struct.Struct("<IQII")  # Version, levels, version, and the length of the message.
_DTYPE, _SIZE = 0x08, 0x10
_CODES = {label: code for code, label in VAR_TYPES.items()}


def _encoded(numbers: list[int]) -> Iterator[int]:
    for number in numbers:
        while number >= 0x80:
            yield number & 0x7F | 0x80
            number >>= 7
        yield number


def _decoded(message: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in message:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0


def write_record(tensor: Tensor, file: IO[bytes]) -> None:
    if tensor.dtype._label not in _CODES:
        raise ValueError(f"save: the binary format cannot hold {tensor.dtype._label}.")
    sizes = [number for size in tensor._shape for number in (_SIZE, size)]
    message = bytes(_encoded([_DTYPE, _CODES[tensor.dtype._label], *sizes]))
    file.write(_HEADER.pack(0, 0, 0, len(message)) + message)
    file.write(tensor._array().tobytes())


def read_record(source: Source) -> np.ndarray:
    """The next record's values, as a read-only view."""
    *versions, length = _HEADER.unpack(source.read(_HEADER.size))
    numbers = list(_decoded(source.read(length))) if not any(versions) and length < 1024 else []
    if numbers[::2] != [_DTYPE] + [_SIZE] * (len(numbers) // 2 - 1) or numbers[1] not in VAR_TYPES:
        raise ValueError("it starts with neither a pickle nor a dense tensor")
    dtype, shape = as_dtype(VAR_TYPES[numbers[1]]), numbers[3::2]
    return from_buffer(source.read(math.prod(shape) * dtype.itemsize), dtype._numpy, shape)
