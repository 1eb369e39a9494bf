"""Putting exported programs and their weights on disk."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import IO, Any

from ..._formats.weights import write_weights
from ...utils._files import replace_together, settle
from ..models import NOTES_SUFFIX, OLD_SUFFIX, PROGRAM_SUFFIX, WEIGHTS_SUFFIX, is_json_program
from .exporter import Exported


def _write_bytes(data: bytes, file: IO[bytes]) -> None:
    file.write(data)


def _notes(exports: Iterable[Exported], keys: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    return {
        name: {"stop_gradient": name not in each.trainable, "trainable": name in each.trainable}
        | ({"structured_name": keys[name]} if name in keys else {})
        for each in exports
        if each.suffix == OLD_SUFFIX
        for name in each.arrays
    }


def write_files(prefix: str, exports: Mapping[str, Exported], keys: Mapping[str, str]) -> None:
    """`exports` are by what follows `prefix` in their names, which is "" for the main one.

    `keys` has the key in a state dict of each weight's name. It goes into a `.pdmodel`'s notes on
    its weights. An earlier program in the other format is removed, since its weights are replaced.
    """
    writers: dict[str, Callable[[IO[bytes]], None] | None] = {}
    for infix, (program, arrays, suffix, *_) in exports.items():
        writers[infix + suffix] = partial(_write_bytes, program)
        # Paddle cannot load a program beside weights that are of no use.
        writers[infix + WEIGHTS_SUFFIX] = partial(write_weights, arrays=arrays) if arrays else None
        settle(newer := prefix + infix + PROGRAM_SUFFIX)
        if suffix == PROGRAM_SUFFIX:
            writers[infix + OLD_SUFFIX] = None
        elif is_json_program(newer):
            writers[infix + PROGRAM_SUFFIX] = None
    notes = _notes(exports.values(), keys)
    write_notes = partial(_write_bytes, pickle.dumps(notes, protocol=2))
    writers[WEIGHTS_SUFFIX + NOTES_SUFFIX] = write_notes if notes else None
    replace_together(prefix, writers)
