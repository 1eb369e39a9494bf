"""Changing the tensors that a layer holds: loading values into them, and converting them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.backward import dense
from .._core.dtypes import DType
from .._core.primitives.elementwise import as_operand, astype
from .._core.state import recording
from .._core.tensor import Tensor
from .._core.writes import store, update


def match(
    targets: Mapping[str, Tensor], state: Mapping[str, Any]
) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The values in `state` that fit their targets, and for every other target, the reason."""
    found, problems = {}, {}
    for key, target in targets.items():
        if key not in state:
            problems[key] = "it is not in the given state"
            continue
        given = state[key]
        value = given if isinstance(given, Tensor) else as_operand(np.asarray(given))
        assert isinstance(value, Tensor)
        if value._shape != target._shape:
            problems[key] = f"it has shape {list(target._shape)}, but got {list(value._shape)}"
        elif value is given and value.dtype is not target.dtype:
            raise AssertionError(  # The type that Paddle raises.
                f"set_state_dict: {key} has dtype {target.dtype._label}, but got "
                f"{value.dtype._label}. Cast the value, or the layer."
            )
        else:
            found[key] = value
    return found, problems


def load(targets: Mapping[str, Tensor], values: Mapping[str, Tensor]) -> None:
    with recording(False):
        for key, value in values.items():
            update(store, targets[key], astype(value, targets[key].dtype))


def convert(tensor: Tensor, dtype: DType) -> None:
    """Give `tensor` and its gradient another dtype. It keeps its identity and its hooks."""
    if tensor.dtype is dtype:
        return
    leaf = tensor._leaf()
    with recording(False):
        converted = astype(tensor, dtype)
        if leaf is not None and leaf.grad is not None:
            leaf.grad, leaf.exposed = astype(dense(leaf.grad), dtype), False
    if leaf is not None and leaf is not tensor._retained:
        converted._edge = tensor._edge
    tensor._become(converted)
