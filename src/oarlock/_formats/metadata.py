"""The records in the `.metadata` file of a distributed checkpoint that Paddle wrote."""

from __future__ import annotations

from typing import NamedTuple

from .._core.shapes import Shape


class LocalTensorMetadata(NamedTuple):
    """A box of a tensor."""

    global_offset: Shape
    local_shape: Shape
    dtype: str
    global_shape: Shape | None = None
    is_flattened: bool = False
    flattened_range: Shape | None = None


class LocalTensorIndex(NamedTuple):
    """Which box of which tensor."""

    tensor_key: str
    global_offset: Shape
    is_flattened: bool = False
    flattened_range: Shape | None = None
    replica_id: int | None = None
    local_shape: Shape | None = None


class Metadata(NamedTuple):
    """Each tensor's boxes, each box's file, and the nested keys that each tensor had."""

    state_dict_metadata: dict[str, list[LocalTensorMetadata]]
    storage_metadata: dict[LocalTensorIndex, str]
    flat_mapping: dict[str, tuple[str, ...]] | None = None
