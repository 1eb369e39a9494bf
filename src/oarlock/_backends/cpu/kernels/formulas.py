"""Elementwise primitives: the code for each basic one, and the tracing of formulas into those."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...._core.dtypes import BY_NUMPY, DType, widened
from ...._core.primitive import Primitive
from ...._core.shapes import Spec
from ...._core.signals import held
from ...._core.state import plainly, using
from ...._core.tensor import Tensor, wrap
from ...._ir import reference
from ...._primitives.composite import Formula
from ..buffers import Buffer
from ..codegen.ir import Type, Value
from ..codegen.memory import COMPUTED
from ..plan import Plan, Unsupported
from .arithmetic import BASIC
from .loops import common_order, elementwise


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
        if array.ndim or BY_NUMPY[array.dtype] not in COMPUTED:
            raise Unsupported("the formula holds a constant that no kernel can")
        number, type = array.item(), Type(COMPUTED[BY_NUMPY[array.dtype]])
        self._steps.append(lambda values: values[0].builder.constant(number, type))
        self._arrays.append(array)
        return len(self._arrays) - 1

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        source = BY_NUMPY[arrays[-1].dtype]
        emit, cost = BASIC.get((primitive.name, source), (None, 0))
        if isinstance(primitive, Formula) and emit is None:
            assert primitive.decomposition is not None
            with plainly():
                results = primitive.decomposition(*map(wrap, arrays), **params)
            return results._data if isinstance(results, Tensor) else tuple(x._data for x in results)
        result = widened(reference.infer(primitive, arrays, params).dtype)
        if emit is None or result not in COMPUTED:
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
        if dtype not in COMPUTED:
            raise Unsupported(f"no kernel for {dtype._label}")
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
