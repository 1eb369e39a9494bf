"""The table from primitives to the functions that plan their kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from ..._core import dtypes
from ..._core.primitive import Primitive
from .buffers import Buffer
from .plan import Unsupported

# `lower(plan, results, *operands, **settings)`, where `results` are the specs from the shape rule,
# or None if the results are to overwrite operands.
Lowering = TypeVar("Lowering", bound=Callable[..., None])

LOWERINGS: dict[Primitive, Callable[..., None]] = {}
WIDENED: set[Primitive] = set()  # Their kernels see float32 in place of 16-bit floats.

FLOATS = (dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64)
REALS = (*FLOATS, dtypes.int32, dtypes.int64, dtypes.bool_)


def lowers(*primitives: Primitive, widened: bool = False) -> Callable[[Lowering], Lowering]:
    def register(lower: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(primitives, lower))
        WIDENED.update(primitives if widened else ())
        return lower

    return register


def needs_widening(primitive: Primitive, operands: Sequence[dtypes.DType]) -> bool:
    return primitive in WIDENED and any(dtype._narrow for dtype in operands)


def expect(buffer: Buffer, supported: Sequence[dtypes.DType] = FLOATS) -> None:
    if buffer.dtype not in supported:
        raise Unsupported(f"no kernel for {buffer.dtype._label}")
