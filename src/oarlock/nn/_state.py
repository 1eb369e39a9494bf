"""Changing the tensors that a layer holds: loading values into them, and converting them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .._autograd.backward import in_dtype
from .._autograd.writes import update
from .._core.devices import Device, beside, placed
from .._core.dtypes import DType
from .._core.state import recording
from .._core.tensor import Tensor
from .._primitives.assignment import store
from .._primitives.elementwise import as_operand, astype
from .._primitives.indexing import SelectedRows

_HINTS = 5  # Searching for a near name is slow, and a few show the pattern.


def match(
    targets: Mapping[str, Tensor], state: Mapping[str, Any]
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The values in `state` that fit their targets, and for every other target, the reason."""
    if not hasattr(state, "keys"):
        advice = " Read the file with paddle.load first." if isinstance(state, str) else ""
        raise TypeError(f"set_state_dict: expected a dict, but got {type(state).__name__}.{advice}")
    found, problems = {}, {}
    for key, target in targets.items():
        if key not in state:
            problems[key] = "it is not found in the provided dict"  # Programs filter on this.
            continue
        given = state[key]
        value = given if isinstance(given, Tensor) else as_operand(np.asarray(given))
        assert isinstance(value, Tensor)
        if value._shape != target._shape:
            problems[key] = f"it has shape {list(target._shape)}, but got {list(value._shape)}"
        elif value is given and value.dtype not in _accepted(target):
            raise AssertionError(  # The type that Paddle raises.
                f"set_state_dict: {key} has dtype {target.dtype._label}, but got "
                f"{value.dtype._label}. Cast the value, or the layer."
            )
        else:
            found[key] = value
    return found, problems


def _accepted(target: Tensor) -> tuple[DType | None, ...]:
    return target.dtype, getattr(target, "_saved_dtype", None)  # `amp.decorate` sets that.


def report(
    targets: Collection[str], state: Collection[Any], problems: Mapping[str, str]
) -> list[str]:
    """Warnings for the targets that are skipped: one each, or a single one if no key matches."""
    if not targets or any(key in state for key in targets):
        unused = [key for key in state if isinstance(key, str) and key not in targets]
        hinted = list(problems)[:_HINTS]
        return [
            f"Skip loading for {key}: {problem}."
            + (_nearest(key, unused) if key in hinted and key not in state else "")
            for key, problem in problems.items()
        ]
    keys = [key for key in state if isinstance(key, str)]
    lines = [f"\n  {key} is missing.{_nearest(key, keys)}" for key in list(targets)[:_HINTS]]
    return [
        f"set_state_dict: NOTHING WAS LOADED. None of the layer's {len(targets)} keys is among the "
        f"{len(state)} given, which begin {list(state)[:3]}.{_advice(targets, state)}"
        + "".join(lines)
    ]


def _nearest(key: str, candidates: Sequence[str]) -> str:
    import difflib  # Slow to import.

    found = difflib.get_close_matches(key, candidates, 1, 0.5)
    return f" The nearest name given is {found[0]}." if found else ""


def _advice(targets: Collection[str], state: Any) -> str:
    """The usual reasons why no key matches."""
    first = next(iter(targets))
    for key, value in state.items():
        if isinstance(value, Mapping) and first in value:
            return f" Pass state[{key!r}] instead."
        if isinstance(key, str) and key.endswith(f".{first}"):
            return f" Remove the prefix {key.removesuffix(first)!r} from the keys."
        if isinstance(key, str) and first.endswith(f".{key}"):
            return f" Load it into the sublayer {first.removesuffix(f'.{key}')!r}."
    return ""


def load(targets: Mapping[str, Tensor], values: Mapping[str, Tensor]) -> None:
    with recording(False):
        for key, value in values.items():
            update(store, targets[key], beside(astype(value, targets[key].dtype), targets[key]))


def convert(tensor: Tensor, dtype: DType) -> None:
    """Give `tensor` and its gradient another dtype. It keeps its identity and its hooks."""
    if tensor.dtype is dtype:
        return
    tensor = tensor._stored
    leaf = tensor._leaf()
    with recording(False):
        converted = astype(tensor, dtype)
        if leaf is not None and not dtype._narrow:
            leaf.dtype = None
        if leaf is not None and leaf.grad is not None:
            leaf.grad, leaf.exposed = in_dtype(leaf.grad, leaf.dtype or dtype), False
    if leaf is not None and leaf is not tensor._retained:
        converted._edge = tensor._edge
    tensor._become(converted)


def move(tensor: Tensor, device: Device) -> None:
    """Put `tensor` and its gradient on `device`. It keeps its identity and its hooks."""
    tensor = tensor._stored
    leaf = tensor._leaf()
    with recording(False):
        if (moved := placed(tensor, device)) is tensor:
            return
        if leaf is not None and (grad := leaf.grad) is not None:
            leaf.grad, leaf.exposed = placed(grad, device), False
            if isinstance(grad, SelectedRows):
                leaf.grad = SelectedRows._of(leaf.grad, placed(grad._rows, device), grad._height)
    if leaf is not None and leaf is not tensor._retained:
        moved._edge = tensor._edge
    tensor._become(moved)
