"""Saving: each distinct piece of each tensor is written by one of the ranks that have it."""

from __future__ import annotations

import math
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._core.shapes import Shape
from ..._core.tensor import Tensor
from .._absence import is_elsewhere
from .._communicator import Communicator
from .._converted import needs_python
from ..collective import Group, communicator_of, position_in
from ..fleet._parts import part_of
from ..fleet._topology import model_group
from . import _files
from ._files import Key, label


def _together(ranks: Communicator, action: Callable[[], Any]) -> list[Any]:
    """Each rank's result of `action`. If it fails on one, it fails on all."""
    outcome: tuple[Any, Any]
    try:
        outcome = action(), None
    except (OSError, TypeError, ValueError) as error:
        outcome = None, (isinstance(error, OSError), str(error))
    results, failures = zip(*ranks.all_gather_object(outcome))
    for member, failure in zip(ranks.members, failures):
        if failure is not None:
            kind = OSError if failure[0] else ValueError
            raise kind(f"save_state_dict failed on rank {member}: {failure[1]}")
    return list(results)


def _outline(x: Tensor) -> dict[str, Any]:
    """Where `x` lies in its whole. A whole one must be equal on the ranks that split the model."""
    shape, part, group = tuple(x._shape), part_of(x), model_group()
    outline = {"dtype": x.dtype._label, "shape": shape, "whole": shape, "corner": (0,) * x.ndim}
    if part is not None:
        whole = part.whole_shape(shape)
        return outline | {
            "whole": whole,
            "corner": tuple(span.start for span in part.region(whole)),
        }
    if group.nranks > 1:
        return outline | {"checksum": (group.ranks[0], zlib.crc32(_files.bytes_of(x)))}
    return outline


def _check(key: Key, outlines: Sequence[Mapping[str, Any]]) -> None:
    if len({(each["dtype"], each["whole"], each["shape"]) for each in outlines}) > 1:
        raise ValueError(f"save_state_dict: the ranks have different kinds of {label(key)}.")
    checksums = {each["checksum"] for each in outlines if "checksum" in each}
    if len(checksums) > len(dict(checksums)):
        raise ValueError(
            f"save_state_dict: {label(key)} differs among the ranks that split the model, but has "
            "no is_distributed and split_axis. An optimizer must come from distributed_optimizer."
        )
    corners, first = {each["corner"] for each in outlines}, outlines[0]
    if len(corners) * math.prod(first["shape"]) != math.prod(first["whole"]):
        raise ValueError(f"save_state_dict: no rank has some parts of {label(key)}.")


def _plan(outlines: Sequence[Mapping[Key, Any]]) -> list[list[tuple[Key, Shape]]]:
    """The pieces that each rank writes. One that several have goes to the least busy of them."""
    plan: list[list[tuple[Key, Shape]]] = [[] for _ in outlines]
    loads = [0] * len(outlines)
    for key in dict.fromkeys(key for own in outlines for key in own):
        held = {rank: own[key] for rank, own in enumerate(outlines) if key in own}
        _check(key, list(held.values()))
        for corner in dict.fromkeys(each["corner"] for each in held.values()):
            writer = min((r for r in held if held[r]["corner"] == corner), key=loads.__getitem__)
            plan[writer].append((key, corner))
            loads[writer] += math.prod(held[writer]["shape"])
    return plan


def _expanded(state: Mapping[Any, Any]) -> dict[Key, Any]:
    """Each value by its key. A layer or an optimizer stands for its state."""
    entries: dict[Key, Any] = {}
    for key, value in _files.flattened(state):
        is_holder = hasattr(value, "state_dict")
        entries.update(_files.flattened(value.state_dict(), key) if is_holder else {key: value})
    return entries


@needs_python
def save_state_dict(
    state_dict: Mapping[Any, Any],
    path: str | os.PathLike[str],
    process_group: Group | None = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    async_save: bool = False,
    safetensors: bool = False,
    save_replicas: bool = False,
) -> None:
    """Write what the ranks have of one state to the folder `path`. Every rank must call this.

    It takes the place of the checkpoint `unique_id`, by default the highest, and if it fails or is
    killed, that one stays whole. Nested dicts may hold tensors, plain data, and layers and
    optimizers. The save is over on return, even with `async_save`. `save_replicas` is a hint.
    """
    if safetensors:
        raise NotImplementedError("save_state_dict: safetensors=True is not supported.")
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"save_state_dict: expected a dict, but got {type(state_dict).__name__}.")
    if unique_id is not None and not (isinstance(unique_id, int) and unique_id >= 0):
        raise ValueError(f"save_state_dict: unique_id must be 0 or more, but it is {unique_id!r}.")
    if (ranks := communicator_of("save_state_dict", process_group)) is None:
        return
    root, folder = position_in("save_state_dict", ranks, coordinator_rank), Path(path)
    entries = _expanded(state_dict)
    tensors = {k: x for k, x in entries.items() if isinstance(x, Tensor) and not is_elsewhere(x)}
    plain = {key: value for key, value in entries.items() if not isinstance(value, Tensor)}

    def offer() -> tuple[Any, ...]:
        number = (_files.latest_id(folder) or 0) if unique_id is None else unique_id
        return {k: _outline(x) for k, x in tensors.items()}, plain, number, os.urandom(8).hex()

    outlines, values, numbers, tokens = zip(*_together(ranks, offer))
    plan, number = _plan(outlines), numbers[root]
    names = [_files.data_name(member, number, tokens[root]) for member in ranks.members]
    own = [(corner, tensors[key]) for key, corner in plan[ranks.rank]]
    written = _together(ranks, lambda: _files.write_pieces(folder / names[ranks.rank], own))

    def commit() -> None:
        found: dict[Key, list[Any]] = {}
        for outline, pieces, planned in zip(outlines, written, plan):
            for (key, _), piece in zip(planned, pieces):
                entry: list[Any] = [key, outline[key]["whole"], outline[key]["dtype"], []]
                found.setdefault(key, entry)[-1].append(piece)
        first = {key: value for each in reversed(values) for key, value in each.items()}
        kept = [[key, value] for key, value in first.items() if not isinstance(value, Mapping)]
        _files.commit(folder, number, names, {"tensors": list(found.values()), "values": kept})

    _together(ranks, commit if ranks.rank == root else lambda: None)
