"""Writing a program. Each operation also runs on the samples, which gives its types."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._core.dtypes import BY_NUMPY, DType, int64
from ..._core.repeating import owner_of
from ..._core.shapes import Spec
from ..._core.tensor import Tensor, wrap
from ..._formats.programs import ABSENT, Block, Growing, Operation, Program, Tagged, Weight, walk
from ..interpreter import function_for, keywords_of

OPEN = -1
PLACE = Tagged("1.a_place", [0, 0, ""])  # Wherever the program runs.
_HOST = Tagged("1.a_place", [1, 0, ""])
_KEPT = ("array_write_", "data", "fetch", "if", "while", "yield")  # They do more than give results.


class NoCounterpart(Exception):
    """Something cannot be exported. The message says what."""


class Value:
    """A value of the program, with a tensor or a list of them for each sample."""

    def __init__(self, id: int, samples: list[Any], is_data: bool = False) -> None:
        self.id, self.samples = id, samples
        self.is_data = is_data  # It depends on the inputs' values, and not only on their sizes.
        self.constant: np.ndarray | None = None

    @property
    def dtype(self) -> DType:
        return self.samples[0].dtype

    @property
    def ndim(self) -> int:
        return self.samples[0].ndim

    def sizes(self, axis: int) -> tuple[int, ...]:
        return tuple(sample._shape[axis] for sample in self.samples)

    @property
    def shape(self) -> tuple[int, ...]:
        return spec_of(self.samples).shape


def spec_of(tensors: Sequence[Tensor]) -> Spec:
    if len({(x.ndim, x.dtype) for x in tensors}) > 1:
        raise NoCounterpart("a tensor changes its dtype or its number of axes")
    axes = zip(*(x._shape for x in tensors))
    return Spec(tuple(sizes[0] if len({*sizes}) == 1 else OPEN for sizes in axes), tensors[0].dtype)


def dtype_attribute(dtype: DType) -> Tagged:
    return Tagged("1.a_dtype", dtype._label)


def int64s(values: Sequence[int]) -> list[Tagged]:
    return [Tagged("0.a_i64", int(value)) for value in values]


def double(value: float) -> Tagged:
    return Tagged("0.a_f64", float(value))


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, Tagged):
        return attribute.data
    return list(map(_plain, attribute)) if isinstance(attribute, (list, tuple)) else attribute


class Builder:
    def __init__(self, count: int) -> None:
        self.count = count
        self.program = Program()
        self.types: dict[int, Any] = {}
        self.arrays: dict[str, np.ndarray] = {}
        self.tracked: set[int] = set()  # The values that a gradient can reach.
        self.operations = self.program.operations  # Of the block that is being written.
        self.outside_tensors: dict[int, Tensor] = {}  # Parameters and buffers, by array.
        self._ids = itertools.count(1)
        # By an array's id: the array, its value, and how often its memory had been written then.
        self._bindings: dict[int, tuple[np.ndarray, Value, int]] = {}
        self._writes: dict[int, int] = {}
        self._weights: dict[int, Value] = {}

    def bind(self, array: np.ndarray, value: Value, is_write: bool = False) -> None:
        """From now on, `value` stands for the tensors of the first sample that have this array."""
        memory = id(owner_of(array))
        if is_write and id(array) in self.outside_tensors:
            raise NoCounterpart("it changes a parameter or a buffer")
        self._writes[memory] = self._writes.get(memory, 0) + is_write
        self._bindings[id(array)] = array, value, self._writes[memory]

    def bound(self, array: np.ndarray) -> Value | None:
        if id(array) not in self._bindings:
            return None
        _, value, writes = self._bindings[id(array)]
        if writes != self._writes[id(owner_of(array))]:
            raise NoCounterpart("it uses a tensor that was changed through another view of it")
        return value

    def outside(self, array: np.ndarray) -> Value:
        """The value of an array that the program does not compute."""
        tensor = self.outside_tensors.get(id(array))
        if tensor is None:
            return self.constant(array.copy())
        if id(array) not in self._weights:
            self._weights[id(array)] = self.weight(tensor.name, array, not tensor.stop_gradient)
        return self._weights[id(array)]

    @contextlib.contextmanager
    def forgetting(self) -> Iterator[None]:
        """What is bound inside is forgotten afterwards."""
        saved = dict(self._bindings), dict(self._writes)
        yield
        self._bindings, self._writes = saved

    def new(self, samples: list[Any], is_data: bool = False, is_argument: bool = False) -> Value:
        value = Value(next(self._ids) * (-1 if is_argument else 1), samples, is_data)
        if not isinstance(samples[0], list):
            self.types[value.id] = spec_of(samples)
        elif len({*map(len, samples)}) == 1:
            self.types[value.id] = list(map(spec_of, zip(*samples)))
        else:
            raise NoCounterpart("the number of its results depends on an open size")
        return value

    def append(
        self,
        name: str,
        operands: Sequence[Value | None],
        results: Sequence[Value],
        attributes: dict[str, Any],
        blocks: Sequence[Block] = (),
    ) -> None:
        ids = tuple(ABSENT if each is None else each.id for each in operands)
        if blocks or not self.tracked.isdisjoint(ids):
            self.tracked.update(each.id for each in results if self._is_inexact(each))
        made = tuple(each.id for each in results)
        self.operations.append(Operation(name, ids, made, attributes, tuple(blocks)))

    def _is_inexact(self, value: Value) -> bool:
        kind = self.types[value.id]
        return not isinstance(kind, Spec) or kind.dtype._kind in ("float", "complex")

    def op(
        self,
        name: str,
        /,
        *operands: Value | None,
        internals: Sequence[Any] = (),
        **attributes: Any,
    ) -> Any:
        """The result of an operator, or a list of them. `internals` are the types of the rest."""
        function, keywords = function_for(name), keywords_of(attributes)
        assert function is not None
        keywords = {key: _plain(value) for key, value in keywords.items()}
        found = [
            function(*(each and each.samples[k] for each in operands), **keywords)
            for k in range(self.count)
        ]
        is_data = name != "shape64" and any(each.is_data for each in operands if each)
        columns = zip(*found) if type(found[0]) is tuple else [found]
        results = [self.new(list(column), is_data) for column in columns]
        hidden = [Value(next(self._ids), []) for _ in internals]
        self.types.update((each.id, kind) for each, kind in zip(hidden, internals))
        self.append(name, operands, [*results, *hidden], attributes)
        return results if type(found[0]) is tuple else results[0]

    def growing(self, items: Sequence[Tensor]) -> Value:
        """An empty list, for tensors like `items`."""
        value = Value(next(self._ids), [[] for _ in range(self.count)], True)
        self.types[value.id] = Growing(spec_of(items))
        self.append("create_array", [], [value], {"dtype": dtype_attribute(items[0].dtype)})
        return value

    def grow(self, items: Value, item: Value) -> None:
        length, alias = self.op("array_length", items), Value(next(self._ids), [])
        self.types[alias.id] = self.types[items.id]
        self.append("array_write_", [items, item, length], [alias], {})
        items.samples = [[*each, new] for each, new in zip(items.samples, item.samples)]

    def weight(self, name: str, array: np.ndarray, is_trainable: bool) -> Value:
        value = self.new([wrap(array)] * self.count)
        name = f"{name}_{value.id}" if name in self.arrays else name
        self.arrays[name], value.constant = array, None if is_trainable else array
        self.program.weights[value.id] = Weight(name, self.types[value.id], is_trainable)
        self.tracked.update([value.id] * is_trainable)
        return value

    def constant(self, array: np.ndarray) -> Value:
        dtype = BY_NUMPY[array.dtype]
        if dtype is int64 and array.ndim == 1:
            return self.ints(array.tolist())
        is_number = array.size == 1 and dtype._kind != "complex"
        if not is_number or (dtype is int64 and float(array.item()) != array.item()):
            return self.weight("constant", array.copy(), False)
        shape, number = Tagged("1.a_intarray", list(array.shape)), double(array.item())
        value = self.op(
            "full", shape=shape, value=number, dtype=dtype_attribute(dtype), place=PLACE
        )
        value.constant = array
        return value

    def setting(self, number: float, dtype: str = "float32") -> Value:
        """An operand that holds an axis, a scale or the like."""
        shape, kind = Tagged("1.a_intarray", [1]), Tagged("1.a_dtype", dtype)
        return self.op("full", shape=shape, value=double(number), dtype=kind, place=_HOST)

    def scalar(self, number: Value | float, dtype: DType = int64) -> Value:
        if isinstance(number, Value):
            return self.cast(number, dtype)
        return self.constant(np.array(number, dtype._numpy))

    def ints(self, numbers: Sequence[Value | int]) -> Value:
        """A vector of int64, from numbers and from values of one element."""
        if not any(isinstance(each, Value) for each in numbers):
            kind = dtype_attribute(int64)
            return self.op("full_int_array", value=int64s(numbers), dtype=kind, place=_HOST)  # type: ignore[arg-type]
        return self.vector(numbers, int64)

    def vector(self, numbers: Sequence[Value | float], dtype: DType) -> Value:
        parts = [self.scalar(each, dtype) for each in numbers]
        parts = [self.reshape(each, []) if each.ndim else each for each in parts]
        return self.op("stack", self.op("combine", *parts), axis=0)

    def size(self, x: Value, axis: int) -> Value | int:
        return x.shape[axis] if x.shape[axis] != OPEN else self.item(self.op("shape64", x), axis)

    def item(self, vector: Value, index: int) -> Value:
        bounds = self.ints([index]), self.ints([index + 1])
        first = int64s([0])
        return self.op(
            "slice", vector, *bounds, axes=first, infer_flags=int64s([1]), decrease_axis=first
        )

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self.op("cast", x, dtype=dtype_attribute(dtype))

    def reshape(self, x: Value, shape: Sequence[Value | int]) -> Value:
        return self.op("reshape", x, self.ints(shape))

    def arithmetic(self, name: str, *numbers: Value | int) -> Value:
        return self.op(name, *map(self.scalar, numbers))

    @contextlib.contextmanager
    def inside(self, operations: list[Operation]) -> Iterator[None]:
        outer, self.operations = self.operations, operations
        try:
            yield
        finally:
            self.operations = outer

    def finish(self) -> None:
        """Drop the operations and the weights that no output needs."""
        needed: set[int] = set()
        _prune(self.program.operations, needed)
        weights = self.program.weights
        self.program.weights = {value: weights[value] for value in weights if value in needed}
        self.arrays = {each.name: self.arrays[each.name] for each in self.program.weights.values()}


def _prune(operations: list[Operation], needed: set[int]) -> None:
    kept = []
    for operation in reversed(operations):
        if operation.name in _KEPT or not needed.isdisjoint(operation.results):
            for block in operation.blocks:
                _prune(block.operations, needed)
            needed.update(value for each in walk([operation]) for value in each.operands)
            kept.append(operation)
    operations[:] = kept[::-1]
