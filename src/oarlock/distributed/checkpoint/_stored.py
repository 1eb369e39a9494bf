"""The contents of a checkpoint, ours or Paddle's. A tensor is read when a region is asked for."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._core.dtypes import DType, as_dtype
from ..._core.shapes import Shape
from ..._core.tensor import Tensor, literal
from ..._formats.checkpoint import load
from ..._formats.metadata import Metadata
from ._files import FORMAT, Key, Piece, latest_id, read_piece


class Box(NamedTuple):
    corner: Shape
    shape: Shape
    read: Callable[[], np.ndarray]


class Stored:
    """A tensor in a checkpoint. Indexing it with a slice for each axis reads only that region."""

    def __init__(self, shape: Shape, dtype: DType, boxes: Sequence[Box]) -> None:
        if sum(math.prod(box.shape) for box in boxes) != math.prod(shape):
            raise ValueError("a tensor's pieces do not make it up")
        self.shape, self.dtype, self._boxes = tuple(shape), dtype, boxes

    def __getitem__(self, region: tuple[slice, ...]) -> Tensor:
        result = np.zeros([span.stop - span.start for span in region], self.dtype._numpy)
        for corner, shape, read in self._boxes:
            lows = [max(span.start, at) for span, at in zip(region, corner)]
            highs = [min(span.stop, at + size) for span, at, size in zip(region, corner, shape)]
            if all(low < high for low, high in zip(lows, highs)):
                target = _slices(lows, highs, [span.start for span in region])
                result[target] = read()[_slices(lows, highs, corner)]
        return literal(result)

    def whole(self) -> Tensor:
        return self[tuple(slice(0, size) for size in self.shape)]


def _slices(lows: Sequence[int], highs: Sequence[int], origin: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(low - at, high - at) for low, high, at in zip(lows, highs, origin))


def _ours(folder: Path, index: dict[str, Any]) -> Iterator[tuple[Key, Any]]:
    for key, shape, name, fields in index["tensors"]:
        dtype, pieces = as_dtype(name), map(Piece._make, fields)
        read = functools.partial(read_piece, folder, dtype._numpy)
        boxes = [Box(each.corner, each.shape, functools.partial(read, each)) for each in pieces]
        yield tuple(key), Stored(shape, dtype, boxes)
    for key, value in index["values"]:
        yield tuple(key), value


def _paddles(folder: Path, index: Metadata) -> Iterator[tuple[Key, Any]]:
    """Its files are pickled state dicts, so each that is needed is read whole."""
    opened = functools.cache(functools.partial(load, return_numpy=True))
    files = {(at.tensor_key, at.global_offset): name for at, name in index.storage_metadata.items()}

    def read(path: Path, key: str, shape: Shape, dtype: DType) -> np.ndarray:
        found = opened(path, safetensors=path.suffix == ".safetensors").get(key)
        if np.shape(found) != shape or getattr(found, "itemsize", 0) != dtype.itemsize:
            raise ValueError(f"The checkpoint's file {str(path)!r} does not belong to its index.")
        return found.view(dtype._numpy)

    for key, pieces in index.state_dict_metadata.items():
        if any(piece.is_flattened for piece in pieces):
            raise NotImplementedError(f"{key} was saved in flattened pieces, which are not read.")
        dtype, boxes = as_dtype(pieces[0].dtype), []
        for corner, shape in {each.global_offset: each.local_shape for each in pieces}.items():
            path = folder / os.path.basename(files[key, corner])
            boxes.append(Box(corner, shape, functools.partial(read, path, key, shape, dtype)))
        ends = zip(*(map(sum, zip(box.corner, box.shape)) for box in boxes))
        whole = pieces[0].global_shape or tuple(map(max, ends))
        yield (index.flat_mapping or {}).get(key, (key,)), Stored(whole, dtype, boxes)


def read_index(folder: Path, unique_id: int | None) -> dict[Key, Any]:
    """A `Stored` for each tensor of a checkpoint, and its other values as they are."""
    path = folder / f"{(latest_id(folder) or 0) if unique_id is None else unique_id}.metadata"
    if not path.is_file():
        raise FileNotFoundError(f"There is no finished checkpoint: {str(path)!r} is missing.")
    problem = f"{str(path)!r} is damaged, or was not written by save_state_dict."
    try:
        index = load(path, return_numpy=True, allow_pickle=False)
        if isinstance(index, Metadata):
            return dict(_paddles(folder, index))
        if index["format"] == FORMAT:
            return dict(_ours(folder, index))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(problem) from error
    raise ValueError(problem)
