"""`paddle.pir_utils`: blocks that choose the format of exports, and perhaps static mode."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial

from .._core.state import hooked
from .._ops.flags import set_flags, use_pir_api
from ..static._building import BUILDING

__all__ = ["DygraphOldIrGuard", "DygraphPirGuard", "IrGuard", "OldIrGuard"]


@contextlib.contextmanager
def _guard(is_pir: bool, is_static: bool) -> Iterator[None]:
    before = use_pir_api()
    set_flags({"FLAGS_enable_pir_api": is_pir})
    try:
        with hooked(BUILDING) if is_static else contextlib.nullcontext():
            yield
    finally:
        set_flags({"FLAGS_enable_pir_api": before})


IrGuard, DygraphPirGuard = partial(_guard, True, True), partial(_guard, True, False)
OldIrGuard, DygraphOldIrGuard = partial(_guard, False, True), partial(_guard, False, False)
