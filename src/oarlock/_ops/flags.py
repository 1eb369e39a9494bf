"""Paddle's run-time flags. Most tune its allocators and libraries, so here they are only kept."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from .._core import devices

__all__ = ["get_flags", "set_flags"]

# The flags that programs read, with Paddle's defaults.
_DEFAULTS: dict[str, Any] = {
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_benchmark": False,
    "FLAGS_call_stack_level": 1,
    "FLAGS_check_nan_inf": False,
    "FLAGS_check_nan_inf_level": 0,
    "FLAGS_cublas_allow_tf32": False,
    "FLAGS_cudnn_allow_tf32": False,  # Paddle's is True.
    "FLAGS_cudnn_deterministic": False,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_embedding_deterministic": 0,
    "FLAGS_enable_pir_in_executor": True,
    "FLAGS_fraction_of_cpu_memory_to_use": 1.0,
    "FLAGS_fraction_of_gpu_memory_to_use": 0.92,
    "FLAGS_max_inplace_grad_add": 0,
    "FLAGS_paddle_num_threads": 1,
    "FLAGS_set_to_1d": False,
    "FLAGS_use_mkldnn": False,
    "FLAGS_use_onednn": False,
    "FLAGS_use_stride_kernel": True,
    "FLAGS_use_system_allocator": False,
}

# To change one of these changes what a program does, so it cannot be taken as a hint.
_FIXED = ("FLAGS_check_nan_inf", "FLAGS_set_to_1d", "FLAGS_use_stride_kernel")

# It chooses the format of exports. As in Paddle, a later change of the environment does not count.
_PIR, _OFF = "FLAGS_enable_pir_api", ("0", "f", "false", "n", "no", "off")
_chosen: dict[str, Any] = {_PIR: os.environ.get(_PIR, "").lower() not in _OFF}


def use_pir_api() -> bool:
    """Whether models are exported as Paddle 3's `.json`, and not as Paddle 2's `.pdmodel`."""
    return str(_chosen[_PIR]).lower() not in _OFF


def set_flags(flags: Mapping[str, Any]) -> None:
    """Keep values for `get_flags`. Those that would change a program's meaning are refused."""
    if not isinstance(flags, Mapping):
        raise TypeError(f"set_flags: expected a dict, but got {type(flags).__name__}.")
    for flag, value in flags.items():
        if not str(flag).startswith("FLAGS_"):
            raise ValueError(f"set_flags: {flag!r} is not a flag. Their names start with FLAGS_.")
        if flag in _FIXED and value != _DEFAULTS[flag]:
            raise NotImplementedError(f"set_flags: Oarlock does not support {flag}={value}.")
    _chosen.update(flags)
    _set_numerics()


def _set_numerics() -> None:
    def is_on(name: str) -> bool:
        return str(_value(f"FLAGS_{name}") or 0).lower() not in _OFF

    devices.numerics = devices.Numerics(
        is_on("cudnn_deterministic") or is_on("embedding_deterministic"),
        is_on("cublas_allow_tf32"),
        is_on("cudnn_allow_tf32"),
    )


def _value(flag: str) -> Any:
    if flag in _chosen:
        return _chosen[flag]
    if flag not in _DEFAULTS:
        raise ValueError(
            f"get_flags: {flag!r} has not been set, and Oarlock has no default for it."
        )
    default, text = _DEFAULTS[flag], os.environ.get(flag)
    if text is None or flag in _FIXED:
        return default
    return text.lower() in ("1", "true") if isinstance(default, bool) else type(default)(text)


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The values of one flag or several: as set, or else from the environment or by default."""
    return {flag: _value(flag) for flag in ([flags] if isinstance(flags, str) else flags)}


_set_numerics()
