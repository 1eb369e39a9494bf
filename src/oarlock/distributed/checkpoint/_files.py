"""The files of a checkpoint.

Each rank writes the bytes of its pieces, end to end, to a file whose name no other save has used.
The index `<unique_id>.metadata` says where each piece lies. It is replaced last and in one step, so
it always names the files of one finished save.
"""

from __future__ import annotations

import math
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._core.dtypes import as_dtype
from ..._core.shapes import Shape
from ..._core.tensor import Tensor, literal
from ..._formats.checkpoint import load, save
from ...utils._files import replacing

Key: TypeAlias = tuple[Any, ...]  # The keys that lead to a value in nested dicts.

_FORMAT = "oarlock.distributed.checkpoint 1"


class Piece(NamedTuple):
    """A box of a tensor, and where its row-major bytes are."""

    corner: Shape
    shape: Shape
    file: str
    offset: int
    checksum: int


def flattened(state: Mapping[Any, Any], prefix: Key = ()) -> Iterator[tuple[Key, Any]]:
    for key, value in state.items():
        if isinstance(value, Mapping) and value:
            yield from flattened(value, (*prefix, key))
        else:
            yield (*prefix, key), value


def label(key: Key) -> str:
    return ".".join(map(str, key))


def bytes_of(x: Tensor) -> Any:
    return np.asarray(x._array(), order="C").reshape(-1).view(np.uint8)


def latest_id(folder: Path) -> int | None:
    names = (re.fullmatch(r"([0-9]+)\.metadata", each.name) for each in folder.glob("*.metadata"))
    return max((int(name[1]) for name in names if name), default=None)


def data_name(rank: int, unique_id: int, token: str) -> str:
    return f"{rank}_{unique_id}.{token}.distcp"


def write_pieces(path: Path, parts: Iterable[tuple[Shape, Tensor]]) -> list[tuple[Any, ...]]:
    """Write tensors that have these corners. Returns the fields of a `Piece` for each."""
    pieces = []
    with replacing(path) as file:
        for corner, x in parts:
            data = bytes_of(x)
            pieces.append((corner, tuple(x._shape), path.name, file.tell(), zlib.crc32(data)))
            file.write(data)
    return pieces


def commit(folder: Path, unique_id: int, names: Sequence[str], index: dict[str, Any]) -> None:
    """Make the files `names` the checkpoint, and remove those of earlier or broken-off saves."""
    if unseen := [name for name in names if not (folder / name).exists()]:
        raise FileNotFoundError(f"it cannot see {unseen[0]}. The ranks must share the folder")
    save({"format": _FORMAT, **index}, folder / f"{unique_id}.metadata")
    for path in folder.glob("*.distcp"):
        if re.fullmatch(rf"\d+_{unique_id}\.[0-9a-f]+\.distcp", path.name) and path.name not in names:
            path.unlink(missing_ok=True)


class Stored:
    """A tensor in a checkpoint. Indexing it with a slice for each axis reads only that region."""

    def __init__(self, folder: Path, shape: Shape, dtype: str, pieces: Iterable[Any]) -> None:
        self._folder, self.shape, self.dtype = folder, tuple(shape), as_dtype(dtype)
        self._pieces = [Piece(*fields) for fields in pieces]

    def _values(self, piece: Piece) -> np.ndarray:
        path = self._folder / os.path.basename(piece.file)
        size = math.prod(piece.shape) * self.dtype.itemsize
        if piece.offset + size <= path.stat().st_size:
            data = np.fromfile(path, np.uint8, size, offset=piece.offset)
            if zlib.crc32(data.data) == piece.checksum:
                return data.view(self.dtype._numpy).reshape(piece.shape)
        raise ValueError(f"The checkpoint's file {str(path)!r} is damaged.")

    def __getitem__(self, region: tuple[slice, ...]) -> Tensor:
        result = np.zeros([span.stop - span.start for span in region], self.dtype._numpy)
        for piece in self._pieces:
            lows = [max(span.start, at) for span, at in zip(region, piece.corner)]
            highs = [min(x.stop, at + n) for x, at, n in zip(region, piece.corner, piece.shape)]
            if all(low < high for low, high in zip(lows, highs)):
                target = _box(lows, highs, [span.start for span in region])
                result[target] = self._values(piece)[_box(lows, highs, piece.corner)]
        return literal(result)

    def whole(self) -> Tensor:
        return self[tuple(slice(0, size) for size in self.shape)]


def _box(lows: Sequence[int], highs: Sequence[int], origin: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(low - at, high - at) for low, high, at in zip(lows, highs, origin))


def read_index(folder: Path, unique_id: int | None) -> dict[Key, Any]:
    """A `Stored` for each tensor of a checkpoint, and its other values as they are."""
    path = folder / f"{(latest_id(folder) or 0) if unique_id is None else unique_id}.metadata"
    if not path.is_file():
        raise FileNotFoundError(f"There is no finished checkpoint: {str(path)!r} is missing.")
    problem = f"{str(path)!r} is damaged, or was not written by Oarlock's save_state_dict."
    try:
        index = load(path, return_numpy=True)
    except ValueError as error:
        raise ValueError(problem) from error
    if not isinstance(index, dict) or index.get("format") != _FORMAT:
        raise ValueError(problem)
    tensors = {tuple(key): Stored(folder, *fields) for key, *fields in index["tensors"]}
    return tensors | {tuple(key): value for key, value in index["values"]}
