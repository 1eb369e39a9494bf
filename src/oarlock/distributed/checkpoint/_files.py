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

from ..._core.shapes import Shape
from ..._core.tensor import Tensor
from ..._formats.checkpoint import save
from ...utils._files import replacing

Key: TypeAlias = tuple[Any, ...]  # The keys that lead to a value in nested dicts.

FORMAT = "oarlock.distributed.checkpoint 1"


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
    save({"format": FORMAT, **index}, folder / f"{unique_id}.metadata")
    for path in folder.glob("*.distcp"):
        if (
            re.fullmatch(rf"\d+_{unique_id}\.[0-9a-f]+\.distcp", path.name)
            and path.name not in names
        ):
            path.unlink(missing_ok=True)


def read_piece(folder: Path, dtype: np.dtype, piece: Piece) -> np.ndarray:
    path = folder / os.path.basename(piece.file)
    size = math.prod(piece.shape) * dtype.itemsize
    if piece.offset + size <= path.stat().st_size:
        data = np.fromfile(path, np.uint8, size, offset=piece.offset)
        if zlib.crc32(data.data) == piece.checksum:
            return data.view(dtype).reshape(piece.shape)
    raise ValueError(f"The checkpoint's file {str(path)!r} is damaged.")
