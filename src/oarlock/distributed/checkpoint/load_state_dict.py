"""Loading: each rank reads from the files what it needs, however it was divided when saved."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from pathlib import Path
from typing import Any

from ..._core.shapes import Spec, describe
from ..._core.tensor import Tensor
from ...nn import Layer
from ...nn._state import load
from ...utils._unsupported import refusals
from .._absence import is_elsewhere
from .._converted import needs_python
from ..collective import Group
from ..fleet._parts import part_of
from ._files import Key, flattened, label
from ._stored import Stored, read_index

Change = Callable[[], object]

globals().update(
    refusals(
        "the inner workings of distributed checkpoints", "_load_state_dict get_rank_to_read_files"
    )
)


def _read(value: Any) -> Any:
    return value.whole() if isinstance(value, Stored) else value


def _nested(saved: Mapping[Key, Any], prefix: Key, read: Callable[[Any], Any]) -> dict[Any, Any]:
    """All that was saved under `prefix`."""
    state: dict[Any, Any] = {}
    for key, value in saved.items():
        if key[: len(prefix)] == prefix and key != prefix:
            *path, last = key[len(prefix) :]
            functools.reduce(lambda held, k: held.setdefault(k, {}), path, state)[last] = read(
                value
            )
    return state


def _own_values(key: Key, target: Tensor, stored: Any) -> Tensor | None:
    part = part_of(target)
    wanted = Spec(part.whole_shape(target._shape) if part else target._shape, target.dtype)
    found = Spec(stored.shape, stored.dtype) if isinstance(stored, Stored) else None
    if found != wanted:
        raise ValueError(
            f"load_state_dict: {label(key)} is {describe(wanted)}, but the checkpoint has "
            f"{describe(found) if found else 'no tensor there'}."
        )
    if is_elsewhere(target):
        return None
    values: Tensor = stored[part.region(stored.shape)] if part else stored.whole()
    return values


def _changes(
    state: MutableMapping[Any, Any], prefix: Key, saved: Mapping[Key, Any], missing: list[Key]
) -> Iterator[tuple[bool, Change]]:
    """What loading does to `state`, and for each change, whether it may yet be refused."""
    if not any(isinstance(x, Tensor) or hasattr(x, "state_dict") for _, x in flattened(state)):
        yield False, functools.partial(state.update, _nested(saved, prefix, _read))
        return
    for name, value in state.items():
        key = (*prefix, name)
        if isinstance(value, Layer):
            yield from _changes(value.state_dict(use_hook=False), key, saved, missing)
        elif isinstance(value, MutableMapping):
            yield from _changes(value, key, saved, missing)
        elif hasattr(value, "state_dict"):
            is_divided = hasattr(value, "_param2rank")  # Then it reads only its own share.
            entries = _nested(saved, key, (lambda x: x) if is_divided else _read)
            restore = getattr(value, "set_state_dict", None) or value.load_state_dict
            if entries:
                yield True, functools.partial(restore, entries)
            elif value.state_dict():
                missing.append(key)
        elif key not in saved:
            missing.append(key)
        elif not isinstance(value, Tensor):
            yield False, functools.partial(state.__setitem__, name, _read(saved[key]))
        elif (own := _own_values(key, value, saved[key])) is not None:
            yield False, functools.partial(load, {name: value}, {name: own})


def _refuse(name: str, safetensors: bool, aoa_config: Any) -> None:
    if safetensors or aoa_config:
        raise NotImplementedError(f"{name}: safetensors and aoa_config are not supported.")


@needs_python
def load_state_dict(
    state_dict: MutableMapping[Any, Any],
    path: str | os.PathLike[str],
    process_group: Group | None = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    offload: bool = False,
    mw_name_compatibility: bool = True,
    aoa_config: Any = None,
    safetensors: bool = False,
    worker_groups: Any = None,
    comm_method: str = "broadcast",
) -> None:
    """Fill `state_dict` in place from the checkpoint `unique_id` in `path`, by default the highest.

    A layer or an optimizer in it is restored too. A dict that has no tensor yet, like the state of
    a new optimizer, gets all that was saved there, whole. No tensor travels between the ranks, so
    the other arguments are hints.
    """
    _refuse("load_state_dict", safetensors, aoa_config)
    if not isinstance(state_dict, MutableMapping):
        raise TypeError(f"load_state_dict: expected a dict, but got {type(state_dict).__name__}.")
    missing: list[Key] = []
    changes = list(_changes(state_dict, (), read_index(Path(path), unique_id), missing))
    if missing:
        warnings.warn(
            f"load_state_dict: the checkpoint lacks {[*map(label, missing)]}.", stacklevel=3
        )
    for _, change in sorted(changes, key=lambda each: not each[0]):
        change()


def load_merged_state_dict(
    path: str | os.PathLike[str],
    prefix: str | None = None,
    unique_id: int | None = None,
    offload: bool = False,
    aoa_config: Any = None,
    safetensors: bool = False,
) -> dict[str, Any]:
    """The whole values whose keys begin with `prefix`. Those of nested dicts are joined by dots."""
    _refuse("load_merged_state_dict", safetensors, aoa_config)
    saved = {label(key): value for key, value in read_index(Path(path), unique_id).items()}
    return {key: _read(value) for key, value in saved.items() if key.startswith(prefix or "")}
