"""Writing a program. The type of each result comes from running its operator on types alone."""

from __future__ import annotations

import contextlib
import itertools
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from ..._compiler.trees import mapped
from ..._core.dims import OPEN_TYPES, Dim, is_open, negated
from ..._core.dtypes import BY_NUMPY, DType, int64
from ..._core.shapes import Spec
from ..._core.sizes import key_of
from ..._core.state import Backend, hooked, using
from ..._core.tensor import Tensor
from ..._formats.programs import Tagged
from ..._ir.program import ABSENT, STRUCTURAL, Block, Operation, Program, Weight, walk
from ..._operators import Definition, Effect, effect_of, keywords_of, operator_for
from . import numbers
from .errors import NoCounterpart, Undecided, is_refusal_of_sizes
from .facts import Facts, Knowledge
from .shapes import ShapeRecorder, common_spec

OPEN = -1
PLACE = Tagged("1.a_place", [0, 0, ""])  # Wherever the program runs.
_HOST = Tagged("1.a_place", [1, 0, ""])
_MOST_COURSES = 256


class Value:
    """A tensor of the program, or a fixed list of `items`. `numbers` are its elements, if known."""

    def __init__(
        self,
        id: int,
        spec: Any,
        numbers: np.ndarray | None = None,
        items: tuple[Value, ...] | None = None,
        problem: str | None = None,
    ) -> None:
        self.id, self.spec, self.numbers, self.items = id, spec, numbers, items
        self.problem = problem  # Why nothing may use it.

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.spec.shape

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        return len(self.spec.shape)

    @property
    def constant(self) -> np.ndarray | None:
        return None if self.numbers is None or self.numbers.dtype == object else self.numbers


@dataclass
class Scope:
    """A block that is being written, and what can be used in it."""

    known: Knowledge
    operations: list[Operation] = field(default_factory=list)
    made: ChainMap[Hashable, Any] = field(default_factory=ChainMap)  # Results, by how.
    # By an expression's index: a value, and which of its sizes or elements the expression is.
    origins: ChainMap[int, tuple[Value, str, int]] = field(default_factory=ChainMap)


def dtype_attribute(dtype: DType) -> Tagged:
    return Tagged("1.a_dtype", dtype._label)


def int64s(values: Sequence[int]) -> list[Tagged]:
    return [Tagged("0.a_i64", int(value)) for value in values]


def double(value: float) -> Tagged:
    return Tagged("0.a_f64", float(value))


def declared(spec: Spec) -> Spec:
    return Spec(tuple(OPEN if type(size) is Dim else size for size in spec.shape), spec.dtype)


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, Tagged):
        return attribute.data
    return list(map(_plain, attribute)) if isinstance(attribute, (list, tuple)) else attribute


class Builder:
    def __init__(self, host: Backend) -> None:
        self.host, self.facts = host, Facts()
        self.scope = Scope(self.facts.known)
        self.program = Program(self.scope.operations)
        self.types: dict[int, Any] = {}  # As the file declares them.
        self.arrays: dict[str, np.ndarray] = {}
        self.tracked: set[int] = set()  # The values that a gradient can reach.
        self._ids = itertools.count(1)

    # Scopes.

    def inner(self, condition: Any = True) -> Scope:
        """A scope inside the present one, for where `condition` holds."""
        outer = self.scope
        scope = Scope(outer.known.copy(), [], outer.made.new_child(), outer.origins.new_child())
        with self.inside(scope):
            self.facts.assume(condition)
        return scope

    @contextlib.contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, self.scope, self.facts.known = self.scope, scope, scope.known
        try:
            yield
        finally:
            self.scope, self.facts.known = outer, outer.known

    def adopt(self, scope: Scope) -> None:
        """Go on as `scope` ended, with its operations in the present block."""
        self.scope.operations += scope.operations
        self.scope.made.update(scope.made.maps[0])
        self.scope.origins.update(scope.origins.maps[0])
        self.scope.known = self.facts.known = scope.known

    # Values.

    def new(self, spec: Spec, is_argument: bool = False, known: np.ndarray | None = None) -> Value:
        """A size of -1 becomes an unknown, which is measured on this value.

        No other size is, since what a region takes or gives may only stand in for a tensor.
        """
        shape: Any = [self.facts.unknown() if type(n) is int and n < 0 else n for n in spec.shape]
        number = self.new_id(declared(spec), is_argument)
        value = Value(number, Spec(tuple(shape), spec.dtype), known)
        for axis, size in enumerate(shape):
            if size is not spec.shape[axis]:
                self.scope.origins[size.index] = value, "size", axis
        return value

    def new_id(self, kind: Any, is_argument: bool = False) -> int:
        number = next(self._ids) * (-1 if is_argument else 1)
        self.types[number] = kind
        return number

    def _noted(self, value: Value) -> Value:
        for axis, size in enumerate(value.shape):
            if type(size) is Dim:
                self.scope.origins.setdefault(size.index, (value, "size", axis))
        return value

    def refined(self, value: Value, spec: Spec, first_new: int) -> Value:
        """`value` with the sizes of `spec`, which says what eager mode would give."""
        if value.problem is not None:
            return Value(value.id, spec, problem=value.problem)
        differs = any(
            type(a) is type(b) is int and a != b >= 0 for a, b in zip(value.shape, spec.shape)
        )
        if differs or (value.ndim, value.dtype) != (len(spec.shape), spec.dtype):
            raise NoCounterpart("Paddle's operator would give another shape or dtype")
        shape = tuple(
            b if (b >= 0 if type(b) is int else self.can_compute(b)) else a
            for a, b in zip(value.shape, spec.shape)
        )
        result = Value(value.id, Spec(shape, spec.dtype), value.numbers)
        if value.id >= first_new:
            self.types[value.id] = declared(result.spec)
        return self._noted(result)

    def can_compute(self, number: Any) -> bool:
        return numbers.can_compute(self, number)

    # Operations.

    def append(
        self,
        name: str,
        operands: Sequence[Value | None],
        results: Sequence[int],
        attributes: dict[str, Any],
        blocks: Sequence[Block] = (),
    ) -> None:
        _require_usable(operands)
        ids = tuple(ABSENT if each is None else each.id for each in operands)
        if blocks or not self.tracked.isdisjoint(ids):
            self.tracked.update(filter(self._is_inexact, results))
        self.scope.operations.append(
            Operation(name, ids, tuple(results), attributes, tuple(blocks))
        )

    def _is_inexact(self, value: int) -> bool:
        kind = self.types[value]
        return not isinstance(kind, Spec) or kind.dtype._kind in ("float", "complex")

    def op(
        self,
        name: str,
        /,
        *operands: Value | None,
        gives: Any = None,
        known: Any = None,
        internals: Any = (),
        **attributes: Any,
    ) -> Any:
        """The result of an operator, or a list of them. `internals` are the specs of the rest.

        Its spec, or a tuple of them, is worked out unless `gives` has it. `known` are its elements.
        """
        _require_usable(operands)
        if is_open([*attributes.values()]):
            raise NoCounterpart(f"Paddle's {name} cannot take this setting from an open size")
        key = (name, *(each and each.id for each in operands), repr(attributes))
        # Paddle wants a value of its own for each `assign`.
        if key in self.scope.made and not effect_of(name) and name not in ("assign", *STRUCTURAL):
            return self.scope.made[key]
        found: Any = gives
        if found is None:
            keywords = {word: _plain(value) for word, value in keywords_of(attributes).items()}
            found = self.types_of(cast(Definition, operator_for(name)).body, operands, keywords)
        is_several = isinstance(found, tuple) and not isinstance(found, Spec)
        results = [self._result(each, known) for each in (found if is_several else [found])]
        hidden = [self.new_id(declared(spec)) for spec in internals]
        self.append(name, operands, [*(each.id for each in results), *hidden], attributes)
        self.scope.made[key] = results if is_several else results[0]
        return self.scope.made[key]

    def _result(self, kind: Spec | list[Spec], known: np.ndarray | None) -> Value:
        if isinstance(kind, Spec):
            return self._noted(self.new(kind, known=known))
        items = tuple(Value(ABSENT, spec) for spec in kind)
        return Value(self.new_id(list(map(declared, kind))), None, None, items)

    def combined(self, parts: Sequence[Value]) -> Value:
        _require_usable(parts)
        key = ("combine", *(part.id for part in parts))
        if key in self.scope.made:
            return Value(self.scope.made[key], None, None, tuple(parts))
        number = self.scope.made[key] = self.new_id([self.types[part.id] for part in parts])
        self.append("combine", parts, [number], {})
        return Value(number, None, None, tuple(parts))

    def unpacked(self, whole: Value) -> list[Value]:
        parts = [self._noted(self.new(item.spec)) for item in whole.items or ()]
        self.append("unpack", [whole], [part.id for part in parts], {})
        return parts

    def types_of(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """What `function` returns for these values, with specs for its tensors."""
        recorder = ShapeRecorder(self.host, self.facts)

        def tensor(value: Any) -> Any:
            if type(value) is not Value:
                return value
            if value.items is not None:
                return list(map(tensor, value.items))
            return recorder.tensor(value.spec, value.numbers)

        args, kwargs = mapped(tensor, (list(args), kwargs))
        with using(recorder), hooked(None):
            return self._common(self._outcomes(lambda: function(*args, **kwargs), [_MOST_COURSES]))

    def _outcomes(self, run: Callable[[], Any], budget: list[int], condition: Any = True) -> Any:
        budget[0] -= 1
        if budget[0] < 0:
            raise NoCounterpart("it depends on its sizes in too many ways")
        with self.inside(self.inner(condition)):
            try:
                return [run()]
            except Undecided as undecided:
                question = undecided.condition
            found, errors = [], []
            for answer in (question, negated(question)):
                try:
                    found += self._outcomes(run, budget, answer)
                except Exception as error:
                    if not is_refusal_of_sizes(error):
                        raise
                    errors.append(error)
            if not found:
                raise errors[0]
            return found

    def _common(self, outcomes: Sequence[Any]) -> Any:
        first = outcomes[0]
        if isinstance(first, Tensor):
            return common_spec([x._spec for x in outcomes], self.can_compute)
        if not isinstance(first, (list, tuple)):
            return first
        if len({*map(len, outcomes)}) > 1:
            raise NoCounterpart("the number of its results depends on an open size")
        return getattr(first, "_make", type(first))(map(self._common, zip(*outcomes)))

    # Constants and numbers.

    def weight(self, name: str, array: np.ndarray, is_trainable: bool) -> Value:
        spec = Spec(array.shape, BY_NUMPY[array.dtype])
        value = Value(self.new_id(spec), spec, None if is_trainable else array)
        name = f"{name}_{value.id}" if name in self.arrays else name
        self.arrays[name] = array
        self.program.weights[value.id] = Weight(name, spec, is_trainable)
        self.tracked.update([value.id] * is_trainable)
        return value

    def constant(self, array: np.ndarray, dtype: DType | None = None) -> Value:
        """An array of objects may hold expressions, and needs its `dtype`."""
        dtype = dtype or BY_NUMPY[array.dtype]
        if array.dtype == object:
            if not array.ndim:
                return self.scalar(array.item(), dtype)
            return self.reshape(self.vector(array.ravel().tolist(), dtype), array.shape)
        if dtype is int64 and array.ndim == 1 and array.size:
            return self.ints(array.tolist())
        number = array.flat[0].item() if array.size else 0
        is_uniform = (
            dtype._kind != "complex" and array.tobytes() == array.flat[:1].tobytes() * array.size
        )
        if not is_uniform or (dtype is int64 and float(number) != number):
            key = ("constant", dtype, array.shape, array.tobytes())
            if key not in self.scope.made:
                self.scope.made[key] = self.weight("constant", array.copy(), False)
            return self.scope.made[key]
        return self._full(np.array(array), number, PLACE)

    def _full(self, array: np.ndarray, number: float, place: Tagged) -> Value:
        spec, shape = (
            Spec(array.shape, BY_NUMPY[array.dtype]),
            Tagged("1.a_intarray", [*array.shape]),
        )
        kind = dtype_attribute(spec.dtype)
        return self.op(
            "full",
            gives=spec,
            known=array,
            shape=shape,
            value=double(number),
            dtype=kind,
            place=place,
        )

    def setting(self, number: float, dtype: DType) -> Value:
        """An operand that holds an axis, a scale or the like."""
        if type(number) in OPEN_TYPES:
            return self.vector([number], dtype)
        return self._full(np.array([number], dtype._numpy), number, _HOST)

    def scalar(self, number: Any, dtype: DType = int64) -> Value:
        if type(number) is Value:
            return self.cast(number, dtype)
        if type(number) not in OPEN_TYPES:
            with np.errstate(all="ignore"):
                return self.constant(np.array(number).astype(dtype._numpy))
        value = self.cast(numbers.computed(self, number), dtype)
        return Value(value.id, value.spec, np.array(number, object))

    def ints(self, items: Sequence[Any]) -> Value:
        """A vector of int64, from numbers and from values of one element."""
        if any(type(each) is Value or type(each) in OPEN_TYPES for each in items):
            return self.vector(items, int64)
        array, kind = np.array(items, np.int64), dtype_attribute(int64)
        settings: Any = {"value": int64s(items), "dtype": kind, "place": _HOST}
        return self.op("full_int_array", gives=Spec(array.shape, int64), known=array, **settings)

    def vector(self, items: Sequence[Any], dtype: DType) -> Value:
        parts = [self.reshape(self.scalar(each, dtype), []) for each in items]
        known = None if Value in map(type, items) else np.array(items, object)
        spec = Spec((len(parts),), dtype)
        return self.op("stack", self.combined(parts), gives=spec, known=known, axis=0)

    def item(self, vector: Value, index: int) -> Value:
        bounds, first = (self.ints([index]), self.ints([index + 1])), int64s([0])
        settings: Any = {"axes": first, "infer_flags": int64s([1]), "decrease_axis": first}
        return self.op("slice", vector, *bounds, gives=Spec((), vector.dtype), **settings)

    def cast(self, x: Value, dtype: DType) -> Value:
        if x.dtype is dtype:
            return x
        known = x.numbers if x.constant is None and dtype._kind == x.dtype._kind == "int" else None
        spec, kind = Spec(x.shape, dtype), dtype_attribute(dtype)
        return self.op("cast", x, gives=spec, known=known, dtype=kind)

    def reshape(self, x: Value, shape: Sequence[Any]) -> Value:
        """`shape` has no -1, and a 0 in it is a size."""
        if key_of([*shape]) == key_of([*x.shape]):
            return x
        open_axes = [axis for axis, size in enumerate(shape) if type(size) is Dim]
        is_implied = len(open_axes) == 1 and all(type(n) is Dim or n for n in shape)
        sizes = [-1 if is_implied and type(size) is Dim else size for size in shape]
        return self.op("reshape", x, self.ints(sizes), gives=Spec(tuple(shape), x.dtype))

    def finish(self) -> None:
        """Drop the operations and the weights that no output needs."""
        needed: set[int] = set()
        _prune(self.program.operations, needed)
        weights = self.program.weights
        self.program.weights = {value: weights[value] for value in weights if value in needed}
        self.arrays = {each.name: self.arrays[each.name] for each in self.program.weights.values()}


def _require_usable(values: Sequence[Value | None]) -> None:
    for value in values:
        if value is not None and value.problem is not None:
            raise NoCounterpart(value.problem)


def _prune(operations: list[Operation], needed: set[int]) -> None:
    kept = []
    for operation in reversed(operations):
        acts = any(Effect.ACTS in effect_of(each.name) for each in walk([operation]))
        if (
            acts
            or operation.name in ("data", "fetch", "yield")
            or not needed.isdisjoint(operation.results)
        ):
            for block in operation.blocks:
                _prune(block.operations, needed)
            needed.update(value for each in walk([operation]) for value in each.operands)
            kept.append(operation)
    operations[:] = kept[::-1]
