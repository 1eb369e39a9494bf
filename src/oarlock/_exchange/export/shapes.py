"""Running the API on tensors that have a type and no values, to learn the types of its results."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..._compiler.backend import SMALL
from ..._compiler.open_sizes import OpenRecorder
from ..._core.dims import Real, is_open
from ..._core.dtypes import bool_, int32, int64
from ..._core.pending import Pending, Settings
from ..._core.primitive import Primitive
from ..._core.shapes import Spec
from ..._core.sizes import key_of
from ..._core.state import Backend
from ..._core.tensor import Tensor, wrap
from ..._ir.recorder import Results
from .errors import NoCounterpart
from .facts import Facts

_FEW = 64  # Elements: of a float that is computed at once, and of a tensor that Python may read.


class ShapeRecorder(OpenRecorder):
    """The same calls give the same unknowns, so code can be run again with more facts."""

    number_dtypes = (bool_, int32, int64)

    def __init__(self, host: Backend, facts: Facts) -> None:
        super().__init__(host)
        self.facts = facts
        self._found: dict[Hashable, Any] = {}

    def settle(self, reason: str) -> None:
        raise NoCounterpart(reason)

    def tensor(self, spec: Spec, numbers: np.ndarray | None = None) -> Tensor:
        """One of this type, whose elements may be known."""
        if numbers is not None:
            is_plain = numbers.dtype != object
            return wrap(self.literal(numbers) if is_plain else self.numbers(numbers, spec.dtype))
        return wrap(self._new_whole(spec, self.graph.new_value(spec)))

    def _folds(self, primitive: Primitive, results: Results) -> bool:
        return 0 <= results.size <= (SMALL if results.specs[0].dtype._kind == "int" else _FEW)

    def _depends_on_data(self, results: Results) -> bool:
        return False

    def _first_value(self, whole: Pending) -> int:
        key = (whole.spec.dtype, whole.array.shape, whole.array.tobytes())
        return self._found.setdefault(key, self.graph.new_value(whole.spec))

    def append(
        self, primitive: Primitive, settings: Settings, operands: tuple[int, ...], specs: list[Spec]
    ) -> tuple[int, ...]:
        key = (primitive, key_of(settings), operands)
        if key not in self._found:
            specs = [Spec(tuple(map(self._size, shape)), dtype) for shape, dtype in specs]
            self._found[key] = tuple(map(self.graph.new_value, specs))
        return self._found[key]

    def _size(self, size: Any) -> Any:
        return self.facts.unknown() if type(size) is int and size < 0 else size

    def read(self, array: Any) -> np.ndarray:
        """Elements that the program computes are unknowns."""
        array = self._enter(array)
        if array.whole.array is not None and not is_open(array.looks):
            return super().read(array)
        if is_open(array.shape) or math.prod(array.shape) > _FEW or array.dtype.kind == "c":
            raise NoCounterpart("it reads the values of a tensor in Python")
        return self._elements(self.value_of(array), array.spec)

    def _elements(self, value: int, spec: Spec) -> np.ndarray:
        if value not in self._found:
            self._found[value] = unknown_elements(self.facts, spec)
        return self._found[value]


def unknown_elements(facts: Facts, spec: Spec) -> np.ndarray:
    def element() -> Any:
        if spec.dtype._kind == "float":
            return Real(facts, None, (), None)
        return facts.unknown(0, 1) >= 1 if spec.dtype is bool_ else facts.unknown(-math.inf)

    return np.array([element() for _ in range(math.prod(spec.shape))], object).reshape(spec.shape)


def common_spec(specs: Sequence[Spec], keeps: Callable[[Any], bool]) -> Spec:
    """With -1 for each size in which they differ, or that `keeps` does not accept."""
    if len({(len(shape), dtype) for shape, dtype in specs}) > 1:
        raise NoCounterpart("a tensor's dtype or its number of axes depends on the input")
    shape = [
        first
        if all(
            size is first or (type(size) is type(first) is int and size == first) for size in others
        )
        and keeps(first)
        else -1
        for first, *others in zip(*(spec.shape for spec in specs))
    ]
    return Spec(tuple(shape), specs[0].dtype)
