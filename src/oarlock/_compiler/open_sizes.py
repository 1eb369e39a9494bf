"""Recording with open sizes. Small tensors that hold sizes are computed as expressions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.dims import OPEN_TYPES, Real, chosen, is_open, larger, negated, smaller
from .._core.dtypes import DType, bool_, float32, float64, int32, int64
from .._core.pending import Pending, Settings
from .._core.primitive import Primitive
from .._core.shapes import Spec
from .._core.state import open_to
from .._ir.recorder import Results
from .backend import RecordingBackend

_MOST_NUMBERS = 64
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "divide": operator.truediv, "floor_divide": operator.floordiv, "remainder": operator.mod,
    "negative": operator.neg, "abs": abs, "minimum": smaller, "maximum": larger,
    "floor": math.floor, "ceil": math.ceil, "equal": operator.eq, "not_equal": operator.ne,
    "less_than": operator.lt, "less_equal": operator.le, "greater_than": operator.gt,
    "greater_equal": operator.ge, "cast": operator.pos, "copy": operator.pos,
}  # fmt: skip


def _single(number: float) -> float:
    return float(np.float32(number))


def _as_element(number: Any, dtype: DType) -> Any:
    """`number` as a tensor of `dtype` holds it."""
    if dtype is bool_:
        return number if isinstance(number, bool) else negated(number == 0)
    if dtype._kind == "int":
        return math.trunc(number + 0)
    if dtype is float32 and type(number) in OPEN_TYPES:
        return number.sizes.node(Real, _single, (number,))
    return _single(number) if dtype is float32 else number * 1.0


def _holds_open(array: Any) -> bool:
    return array.dtype == object and is_open(array.ravel().tolist())


class OpenRecorder(RecordingBackend):
    """A literal may hold expressions, in an array of objects."""

    number_dtypes: tuple[DType, ...] = (bool_, int32, int64, float32, float64)

    def numbers(self, values: np.ndarray, dtype: DType) -> Pending:
        """A literal from an array of objects."""
        if not _holds_open(values):
            return self.literal(values.astype(dtype._numpy))
        whole = self._new_whole(Spec(values.shape, dtype), None)
        whole.array = values
        self._literals.add(whole)
        return whole

    def _results(self, primitive: Primitive, settings: Settings, *operands: Spec) -> Results:
        if not is_open((settings, operands)):
            return super()._results(primitive, settings, *operands)
        found = primitive.check(operands, dict(settings))
        specs = found if isinstance(found, list) else [found]
        sizes = [size for spec in specs for size in spec.shape]
        if any(type(size) is int and size < 0 for size in sizes):
            return Results(specs, specs is found, -1)
        counts = (math.inf if is_open(each.shape) else math.prod(each.shape) for each in specs)
        return Results(specs, specs is found, max(counts))

    def _folded(
        self, primitive: Primitive, operands: list[Pending], params: Any, results: Results
    ) -> Any:
        if is_open([[*params.values()], [each.looks for each in operands]]):
            return None
        if any(each.whole.array.dtype == object for each in operands):
            arrays = list(map(self.read, operands))
            if any(map(_holds_open, arrays)):
                return self._as_expressions(primitive, operands, arrays, params, results)
            operands = list(map(self.literal, arrays))
        with open_to(None):
            return super()._folded(primitive, operands, params, results)

    def _as_expressions(
        self,
        primitive: Primitive,
        operands: list[Pending],
        arrays: Any,
        params: Any,
        results: Results,
    ) -> Pending | None:
        dtypes = {each.dtype for each in (*results.specs, *(x.spec for x in operands))}
        if not 0 <= results.size <= _MOST_NUMBERS or not dtypes <= {*self.number_dtypes}:
            return None
        values = self._computed(primitive.name, [x.astype(object) for x in arrays], params)
        if values is None:
            return None
        dtype = results.specs[0].dtype
        return self.numbers(_each(lambda number: _as_element(number, dtype), values), dtype)

    def _computed(self, name: str, arrays: list[np.ndarray], params: Any) -> np.ndarray | None:
        if name == "concat":
            return np.concatenate(arrays, params["axis"])
        if name in ("prod", "sum"):
            return np.asarray(getattr(arrays[0], name)(params["axes"], keepdims=True), object)
        if name == "where" and all(isinstance(n, int) for x in arrays for n in x.flat):
            return _each(chosen, *arrays)
        return _each(_ON_NUMBERS[name], *arrays) if name in _ON_NUMBERS else None

    def read(self, array: Any) -> np.ndarray:
        """An array of objects, if it holds expressions."""
        values = super().read(array)
        is_plain = values.dtype != object or _holds_open(values)
        return values if is_plain else values.astype(array.dtype)


def _each(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    together = np.broadcast(*arrays)
    return np.array([function(*numbers) for numbers in together], object).reshape(together.shape)
