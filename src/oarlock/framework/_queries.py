"""What libraries ask before they choose between Paddle's modes and devices."""

from __future__ import annotations

import contextlib
from typing import Any

from .._core.devices import current_device
from .._core.dtypes import DType, DTypeLike, as_dtype
from .._framework import in_dynamic_mode
from .._ops.arguments import Function
from .._ops.flags import use_pir_api
from .._ops.places import Place, as_device, place_of
from ._layer_helper import LayerHelper

__all__ = [
    "LayerHelper",
    "_current_expected_place",
    "_current_expected_place_",
    "_dygraph_tracer",
    "_get_paddle_place",
    "_no_check_dy2st_diff",
    "_stride_in_no_check_dy2st_diff",
    "convert_np_dtype_to_dtype_",
    "dygraph_only",
    "in_dygraph_mode",
    "in_dynamic_or_pir_mode",
    "in_pir_mode",
    "use_pir_api",
]  # fmt: skip

# They switch off Paddle's check that conversion keeps the meaning of views. Here it always does.
_no_check_dy2st_diff = _stride_in_no_check_dy2st_diff = contextlib.nullcontext
in_dygraph_mode = in_dynamic_mode


def in_pir_mode() -> bool:
    """Whether operations are being recorded, and not run."""
    return not in_dynamic_mode()


def in_dynamic_or_pir_mode() -> bool:
    """Always True: the older kind of static graph does not exist."""
    return True


def dygraph_only(func: Function) -> Function:
    """`func` itself, since there is no static mode to keep it out of."""
    return func


def _current_expected_place() -> Place:
    return place_of(current_device())


_current_expected_place_ = _current_expected_place


def _get_paddle_place(place: Place | str | None) -> Place | None:
    return None if place is None else place_of(as_device("_get_paddle_place", place))


def convert_np_dtype_to_dtype_(np_dtype: DTypeLike) -> DType:
    return as_dtype(np_dtype)


def _dygraph_tracer() -> Any:
    from ..amp._tracer import Tracer  # `amp` is loaded on first use.

    return Tracer()
