"""The block inside which operators choose their precision."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterable
from typing import Any, cast

from .._core.devices import HOST
from .._core.dtypes import DType, DTypeLike, as_dtype, bfloat16, float16
from .._core.state import default_backend, state
from .._ops.arguments import Function
from .._ops.places import as_device
from ._policy import Policy
from ._tracer import amp_global_state as amp_global_state
from ._weights import cache

__all__ = [
    "amp_guard", "auto_cast", "autocast", "get_autocast_cpu_dtype", "get_autocast_dtype",
    "get_autocast_gpu_dtype", "is_autocast_enabled", "is_bfloat16_supported",
    "is_float16_supported",
]  # fmt: skip


class _Blocks(threading.local):
    def __init__(self) -> None:
        self.outer: list[tuple[Policy | None, Any]] = []  # What each open block has replaced.
        self.latest: Policy | None = None  # Of the last block that was enabled.


_blocks = _Blocks()


def _latest_policy() -> Policy | None:
    return _blocks.latest


def _low_dtype(caller: str, dtype: DTypeLike) -> DType:
    label = dtype.lower() if isinstance(dtype, str) else dtype
    if isinstance(label, str) and label not in ("float16", "bfloat16"):
        found = None
    else:
        found = as_dtype(label)
    if found is not float16 and found is not bfloat16:
        raise ValueError(f"{caller}: dtype must be 'float16' or 'bfloat16', but it is {dtype!r}.")
    return found


def _level(caller: str, level: str, *allowed: str) -> str:
    if not isinstance(level, str) or level.upper() not in allowed:
        raise ValueError(f"{caller}: level must be one of {list(allowed)}, but it is {level!r}.")
    return level.upper()


def _names(argument: str, names: Iterable[str] | None) -> frozenset[str]:
    found = frozenset(names or ())
    if isinstance(names, str) or not all(isinstance(name, str) for name in found):
        raise TypeError(f"auto_cast: {argument} must be a collection of names, but got {names!r}.")
    return found


class auto_cast:
    """Inside this block, or a function that it decorates, operators cast their operands.

    White operators (matrix products, convolution, attention) run in `dtype`, and black ones in
    float32. The rest run in float32 at level OD. At O1 and O2 they do if any operand is float32,
    except at O2 without `use_promote`, where they run in `dtype`. O2 has a shorter black list, and
    goes with `decorate`. A custom list takes precedence. The setting belongs to the thread.
    """

    def __init__(
        self,
        enable: bool = True,
        custom_white_list: Iterable[str] | None = None,
        custom_black_list: Iterable[str] | None = None,
        level: str = "O1",
        dtype: DTypeLike = "float16",
        use_promote: bool = True,
    ) -> None:
        level = _level("auto_cast", level, "O0", "OD", "O1", "O2")
        white = _names("custom_white_list", custom_white_list)
        black = _names("custom_black_list", custom_black_list)
        if both := white & black:
            raise ValueError(f"auto_cast: {sorted(both)} cannot be in both custom lists.")
        self._policy = None
        if enable and level != "O0":
            low = _low_dtype("auto_cast", dtype)
            self._policy = Policy(low, level, white, black, bool(use_promote))

    def __enter__(self) -> None:
        if self._policy is not None:
            _blocks.latest = Policy(**vars(self._policy))  # A new object for each entry.
        # No call follows, here or in `__exit__`: Ctrl-C comes at a call.
        _blocks.outer += [(state.autocast, cache.casts)]
        state.autocast = self._policy
        if self._policy is not None and cache.casts is None:
            cache.casts = {}

    def __exit__(self, *error: object) -> None:
        state.autocast, cache.casts = _blocks.outer[-1]
        del _blocks.outer[-1]

    def __call__(self, function: Function) -> Function:
        @functools.wraps(function)
        def with_casts(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return cast(Function, with_casts)


amp_guard = auto_cast


def amp_state() -> Policy | None:
    """Something true inside an enabled block, as libraries test it."""
    return state.autocast


def autocast(
    device_type: str | None,
    dtype: DTypeLike = "float16",
    enabled: bool = True,
    cache_enabled: bool = True,
) -> auto_cast:
    """`auto_cast` in PyTorch's spelling. The device and the cache are hints."""
    return auto_cast(enabled, dtype=dtype)


def is_autocast_enabled(device_type: Any = None) -> bool:
    """Whether this thread is inside an enabled `auto_cast` block."""
    return state.autocast is not None


def get_autocast_dtype(device_type: Any = None) -> str:
    """The dtype of the enclosing `auto_cast` block, or else the default one."""
    return "float16" if state.autocast is None else state.autocast.dtype._label


get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype


def is_float16_supported(device: Any = None) -> bool:
    """Whether it is worth using. A CPU computes with float16 too, but gains no speed."""
    return as_device("is_float16_supported", device) != HOST


def is_bfloat16_supported(device: Any = None) -> bool:
    """Whether it is worth using, which on a CPU takes an instruction for its products."""
    is_host = as_device("is_bfloat16_supported", device) == HOST
    return not is_host or default_backend().on_host().multiplies_bfloat16
