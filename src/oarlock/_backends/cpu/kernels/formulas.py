"""Elementwise primitives: the code for each basic one, and the tracing of formulas into those."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._core import dtypes
from ...._core.dtypes import BY_NUMPY, DType, widened
from ...._core.primitive import Primitive
from ...._core.shapes import Spec
from ...._core.signals import held
from ...._core.state import plainly, using
from ...._core.tensor import Tensor, wrap
from ...._ir import reference
from ...._primitives.composite import Formula
from ...._primitives.levels import HIGHEST, to_levels
from ..buffers import Buffer
from ..codegen import vector_math
from ..codegen.ir import Type, Value
from ..codegen.memory import COMPUTED
from ..lowering import FLOATS
from ..plan import Plan, Unsupported
from .loops import common_order, elementwise

_NUMBERS = (dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64)
_EVERY = (*_NUMBERS, dtypes.bool_)


def maximum(x: Value, y: Value) -> Value:
    return ((x > y) | x.differs(x)).select(x, y)


def minimum(x: Value, y: Value) -> Value:
    return ((x < y) | x.differs(x)).select(x, y)


def _sign(x: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(-1, abs(x)))


def _rounded(x: Value) -> Value:
    """To the nearest whole number, and to the even one of two."""
    whole = 2.0 ** (52 if x.type.bits == 64 else 23)  # From here on there are no fractions.
    return (abs(x) < whole).select((abs(x) + whole - whole).intrinsic("copysign", x), x)


def _to_levels(x: Value) -> Value:
    inside = x.equals(x).select(x, 0.0).at_least(-HIGHEST).at_most(HIGHEST)
    return (inside + 1.5 * 2**23).bits_as("i32").to("i16")  # The sum ends in the nearest integer.


def _code(
    supported: Sequence[DType], cost: float, **emitters: Callable[..., Value]
) -> dict[str, Any]:
    return {name: (emit, supported, cost) for name, emit in emitters.items()}


# By the primitive's name: its code, the dtypes of its last operand, and a rough cost.
_BASIC = {
    **_code(_NUMBERS, 0.1, add=operator.add, subtract=operator.sub, multiply=operator.mul),
    **_code(_NUMBERS, 0.1, negative=operator.neg, abs=abs, sign=_sign),
    **_code(_NUMBERS, 0.1, maximum=maximum, minimum=minimum),
    **_code(_NUMBERS, 0.1, less_than=operator.lt, less_equal=operator.le),
    **_code(_NUMBERS, 0.1, greater_than=operator.gt, greater_equal=operator.ge),
    **_code(_EVERY, 0.1, equal=Value.equals, not_equal=Value.differs, where=Value.select),
    **_code(_EVERY, 0.1, cast=lambda x, dtype: x.to(COMPUTED[dtype]), copy=lambda x: x),
    **_code(_EVERY[2:], 0.1, bitwise_and=operator.and_, bitwise_or=operator.or_),
    **_code(_EVERY[2:], 0.1, bitwise_xor=operator.xor, bitwise_not=operator.invert),
    **_code(FLOATS, 1, divide=operator.truediv, sqrt=lambda x: x.intrinsic("sqrt")),
    **_code(FLOATS, 0.2, saturate=lambda x, low, high: x.at_least(low).at_most(high)),
    **_code(FLOATS, 0.3, round=_rounded),
    **_code([dtypes.float32], 0.3, to_levels=_to_levels),
    **{
        name: (getattr(vector_math, name), [dtypes.float32], 3)
        for name in ("exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "erfinv")
    },
}


class Trace(reference.NumpyBackend):
    """A function of tensors, recorded as basic primitives and replayed on a kernel's values.

    While it records, it is the back end. Values are 0-d arrays known by their address, and an
    unknown one is a constant.
    """

    def __init__(self, function: Callable[..., Any], operands: Sequence[DType]) -> None:
        self.cost = 1.0
        self._steps: list[Callable[[list[Value]], Value]] = []
        self._arrays = [np.zeros((), widened(dtype)._numpy) for dtype in operands]
        with held, using(self), plainly():
            results = function(*map(wrap, self._arrays))
        results = [results] if isinstance(results, Tensor) else results
        self._results = [self._position(result._data) for result in results]

    def __call__(self, *inputs: Value) -> list[Value]:
        values = list(inputs)
        for step in self._steps:
            values.append(step(values))
        return [values[position] for position in self._results]

    def _position(self, array: np.ndarray) -> int:
        for position, known in enumerate(self._arrays):
            if known.ctypes.data == array.ctypes.data:
                return position
        if array.ndim or BY_NUMPY[array.dtype] not in _EVERY:
            raise Unsupported("the formula holds a constant that no kernel can")
        number, type = array.item(), Type(COMPUTED[BY_NUMPY[array.dtype]])
        self._steps.append(lambda values: values[0].builder.constant(number, type))
        self._arrays.append(array)
        return len(self._arrays) - 1

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        if isinstance(primitive, Formula) and primitive.name not in _BASIC:
            assert primitive.decomposition is not None
            with plainly():
                results = primitive.decomposition(*map(wrap, arrays), **params)
            return results._data if isinstance(results, Tensor) else tuple(x._data for x in results)
        source = BY_NUMPY[arrays[-1].dtype]
        emit, supported, cost = _BASIC.get(primitive.name, (None, (), 0))
        result = widened(reference.infer(primitive, arrays, params).dtype)
        undefined = source._kind == "float" and result._kind == "int"  # When out of range.
        fits = primitive is to_levels or (result in _EVERY and not undefined)
        if emit is None or source not in supported or not fits:
            raise Unsupported(f"no kernel for {primitive.name} of {source._label}")
        positions = [self._position(array) for array in arrays]
        self._steps.append(lambda values: emit(*(values[i] for i in positions), **params))
        self._arrays.append(np.zeros((), result._numpy))
        self.cost += cost
        return self._arrays[-1]

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        raise Unsupported("the formula changes a tensor in place")


@functools.cache
def traced(function: Callable[..., Any], operands: tuple[DType, ...], **params: Any) -> Trace:
    return Trace(functools.partial(function, **params), operands)


def trace_for(
    primitive: Primitive,
    operands: Sequence[DType],
    results: Sequence[DType],
    params: dict[str, Any],
) -> Trace:
    for dtype in (*operands, *results):
        if dtype not in (*FLOATS, *_EVERY) and primitive is not to_levels:
            raise Unsupported(f"no kernel for {dtype._label}")
    if results[0]._narrow and any(dtype in _NUMBERS[1:] for dtype in operands):
        raise Unsupported("passing through float32 would round twice")
    return traced(primitive, tuple(map(widened, operands)), **params)


def lower(
    primitive: Primitive, plan: Plan, results: list[Spec] | None, *operands: Buffer, **params: Any
) -> None:
    outputs = [operands[position] for position in primitive.overwrites]
    wanted = [each.dtype for each in results or outputs]
    trace = trace_for(primitive, [operand.dtype for operand in operands], wanted, params)
    if results is not None:
        outputs = [plan.result(spec, common_order(operands, spec.shape)) for spec in results]
    elementwise(plan, trace, operands, outputs, trace.cost)
