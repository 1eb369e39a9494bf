"""safetensors files, through the `safetensors` library, and what that library asks of Paddle."""

from __future__ import annotations

import os
from typing import IO, Any

import numpy as np

from .._core.dtypes import DTypeLike, as_dtype
from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from .source import BadFile, Source
from .stand_ins import from_buffer

_DTYPES = {
    "BOOL": "bool", "U8": "uint8", "U32": "uint32", "U64": "uint64", "C64": "complex64",
    "I8": "int8", "I16": "int16", "I32": "int32", "I64": "int64",
    "F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64",
    "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2",
}  # fmt: skip
_READ_AS = _DTYPES | {"U16": "bfloat16"}  # What `Tensor.numpy()` makes of it.


def write_safetensors(state: Any, file: IO[bytes]) -> None:
    if not isinstance(state, dict):
        raise ValueError(
            f"save: safetensors holds a dict of tensors, not a {type(state).__name__}."
        )
    for key, value in state.items():
        if not isinstance(key, str) or not isinstance(value, Tensor):
            raise ValueError(
                f"save: safetensors holds only tensors under string keys, but {key!r} is a "
                f"{type(value).__name__}."
            )
        if value.dtype._label not in _DTYPES.values():
            raise ValueError(f"save: safetensors cannot hold {key!r}, of {value.dtype._label}.")
    arrays = {key: np.asarray(value._array(), order="C") for key, value in state.items()}
    from safetensors.numpy import save

    file.write(save(arrays))


def read_safetensors(source: Source) -> dict[str, np.ndarray]:
    from safetensors import deserialize

    """The arrays in the file, by key in alphabetical order."""
    arrays = {}
    for key, entry in sorted(deserialize(source.rest())):
        if entry["dtype"] not in _READ_AS:
            raise BadFile(f"holds {key!r} as {entry['dtype']}, which is not a dtype of Paddle")
        dtype = as_dtype(_READ_AS[entry["dtype"]])._numpy
        arrays[key] = from_buffer(entry["data"], dtype, entry["shape"])
    return arrays


class MmapStorage:
    """The first `nbytes` of a file, mapped into memory."""

    def __init__(self, filename: str | os.PathLike[str], nbytes: int) -> None:
        self._bytes = np.memmap(filename, np.uint8, "r", shape=nbytes)

    def get_slice(
        self, dtype: DTypeLike = "uint8", start: int = 0, stop: int = -1, step: int = 1
    ) -> Tensor:
        """A copy of `stop - start` elements from the byte `start`, or of all the rest for -1."""
        kind, rest = as_dtype(dtype)._numpy, self._bytes[start:]
        elements = rest[: len(rest) - len(rest) % kind.itemsize].view(kind)
        return to_tensor(np.array(elements[: None if stop == -1 else max(stop - start, 0) : step]))
