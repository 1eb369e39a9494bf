"""The `.pdiparams` file of an exported model: nameless tensors, in the order of their names."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import IO

import numpy as np

from .._core.dtypes import BY_NUMPY, as_dtype
from .._core.shapes import Spec, describe
from .programs import MAX_RANK, Weight
from .source import BadFile, Source

_NAMES = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64",
    20: "uint8", 21: "int8", 22: "bfloat16", 23: "complex64", 24: "complex128",
}  # fmt: skip
_CODES = {name: code for code, name in _NAMES.items()}
_HEADER = struct.Struct("<IQIi")  # A version, levels of detail, a version, the description's bytes.
_DTYPE_FIELD, _SIZE_FIELD = 0x08, 0x10  # Of the description, a protocol buffer.
_LONGEST_VARINT = 10


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0


def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def _read_spec(source: Source) -> Spec:
    first, levels, second, length = _HEADER.unpack(source.read(_HEADER.size))
    if not (first or levels or second) and 2 <= length <= (MAX_RANK + 1) * (_LONGEST_VARINT + 1):
        numbers = list(_varints(source.read(length)))
        fields, values = numbers[::2], numbers[1::2]
        is_known = len(fields) == len(values) and values[:1] and values[0] in _NAMES
        if is_known and fields == [_DTYPE_FIELD] + [_SIZE_FIELD] * (len(fields) - 1):
            return Spec(tuple(values[1:]), as_dtype(_NAMES[values[0]]))
    raise BadFile(f"is damaged, or holds no weights: no tensor ends at byte {source.position:,}")


def read_weights(file: IO[bytes], weights: Iterable[Weight]) -> dict[str, np.ndarray]:
    source, arrays = Source(file), {}
    for name, expected in sorted({each.name: each.spec for each in weights}.items()):
        spec = _read_spec(source)
        if spec != expected:
            raise BadFile(
                f"belongs to another program: {name[:80]} must be {describe(expected)[:80]}, but "
                f"the file has {describe(spec)}"
            )
        data = source.read(math.prod(spec.shape) * spec.dtype.itemsize)
        try:
            array = np.frombuffer(data, spec.dtype._numpy).reshape(spec.shape)
        except ValueError:  # No elements, but sizes that no array can have.
            raise BadFile(f"is damaged: {name[:80]} has an impossible shape") from None
        arrays[name] = array.view(np.uint8) != 0 if array.dtype == bool else array.copy()
    if file.read(1):
        raise BadFile(f"belongs to another program: it has more than {len(arrays)} tensors")
    return {name: np.asarray(array) for name, array in arrays.items()}


def write_weights(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    for _, array in sorted(arrays.items()):
        numbers = [_DTYPE_FIELD, _CODES[BY_NUMPY[array.dtype]._label]]
        numbers += [number for size in array.shape for number in (_SIZE_FIELD, size)]
        description = b"".join(map(_varint, numbers))
        file.write(_HEADER.pack(0, 0, 0, len(description)) + description)
        file.write(array.tobytes())
