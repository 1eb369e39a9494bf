"""The back end that writes each primitive into a program, as Paddle's operators."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._compiler.trees import leaves_of, mapped
from ..._core.dims import same_shape, unknowns_in
from ..._core.pending import Pending, Settings
from ..._core.primitive import Primitive
from ..._core.shapes import Spec
from ..._core.sizes import key_of
from ..._core.tensor import Tensor, wrap
from ..._core.views import ViewPrimitive
from . import convolution, matrices, movement  # noqa: F401  They add to LOWERINGS.
from .builder import Builder, Value
from .errors import NoCounterpart, Undecided
from .primitives import LOWERINGS
from .shapes import ShapeRecorder, unknown_elements

Contents = tuple[int | None, Any]  # Of a whole: its value, and its array while it is a literal.


class Translator(ShapeRecorder):
    """`state` are the parameters and buffers, which keep their names in the program."""

    def __init__(self, builder: Builder, state: Iterable[Tensor]) -> None:
        super().__init__(builder.host, builder.facts)
        self.b = builder
        self.lists: list[Any] = []  # Every `TensorArray`.
        self.where = ""  # The latest call in the user's code.
        self.loops = 0  # Around the present point.
        self._state = {id(x._fresh()._data): x for x in state}
        self._values: dict[int, Value] = {}  # By their numbers in the recorder.
        self._overwritten: list[tuple[Pending, Contents]] = []  # With what each held before.
        self._ages: dict[Pending, int] = {}
        self._sources: dict[Pending, set[Pending]] = {}  # Of a region's result: all that it may be.
        self.strided: set[Pending] = set()  # Those of them of which it may be a view.
        self._ambiguous: dict[Pending, Undecided] = {}

    def _numbered(self, value: Value) -> int:
        number = self.graph.new_value(value.spec)
        self._values[number] = value
        return number

    def _new_whole(self, spec: Spec, value: int | None) -> Pending:
        whole = super()._new_whole(spec, value)
        self._ages[whole] = len(self._ages)
        return whole

    def tensor_of(self, value: Value, sources: Collection[Pending] = ()) -> Tensor:
        """In eager mode, it would share its memory with one of `sources`."""
        whole = self._new_whole(value.spec, self._numbered(value))
        if sources:
            self._sources[whole] = {whole, *sources}
        return wrap(whole)

    def memory_of(self, items: Iterable[Any]) -> set[Pending]:
        """All that the tensors among `items` may show in eager mode."""
        arrays = [self._enter(x._data) for x in items if isinstance(x, Tensor)]
        self.strided.update(array.whole for array in arrays if array.looks)
        return {each for array in arrays for each in self._sources.get(array.whole, [array.whole])}

    def is_before(self, whole: Pending, mark: tuple[int, int]) -> bool:
        return self._ages.get(whole, -1) < mark[1]

    def value(self, x: Tensor | Pending) -> Value:
        """What `x` holds now."""
        array = x._fresh()._data if isinstance(x, Tensor) else x
        return self._values[self.value_of(self._enter(array))]

    def draw(self, example: np.ndarray) -> Pending:
        """In place of a generator's state, which only an operator that ignores it may get."""
        problem = "it takes something from Python at each call"
        return self.tensor_of(Value(0, self.literal(example).spec, problem=problem))._data

    def ambiguous(self, spec: Spec, question: Undecided) -> Tensor:
        """A tensor whose type depends on the answer to `question`."""
        assert question.otherwise is not None
        x = self.tensor_of(Value(0, spec, problem=question.otherwise.reason))
        self._ambiguous[x._data] = question
        return x

    def require_unambiguous(self, tensors: Iterable[Tensor]) -> None:
        for x in tensors if self._ambiguous else ():
            if type(x._data) is Pending and x._data in self._ambiguous:
                raise self._ambiguous[x._data]

    @contextlib.contextmanager
    def looping(self, carried: Collection[Any]) -> Iterator[None]:
        """Inside a loop's body, which may make the lists that are `carried` longer."""
        self.loops += 1
        for array in carried:
            array.loops += 1
        try:
            yield
        finally:
            self.loops -= 1
            for array in carried:
                array.loops -= 1

    # Writes.

    def _contents(self, whole: Pending) -> Contents:
        return (None, whole.array) if whole in self._literals else (whole.value, None)

    def _restore(self, whole: Pending, contents: Contents) -> None:
        whole.value, whole.array = contents
        (self._literals.discard if whole.array is None else self._literals.add)(whole)

    def _will_write(self, whole: Pending) -> None:
        if self.is_outside(whole):
            raise NoCounterpart("it changes a parameter, a buffer or another lasting tensor")
        self._overwritten.append((whole, self._contents(whole)))

    def assign(self, whole: Pending, contents: Contents | Value) -> None:
        self._will_write(whole)
        self._restore(
            whole, (self._numbered(contents), None) if isinstance(contents, Value) else contents
        )

    def _spoil_aliases(self, written: Pending) -> None:
        own = self._sources.get(written, {written})
        others = {w for w, sources in self._sources.items() if not own.isdisjoint(sources)} | own
        problem = (
            f"it uses a tensor that a write may have changed, at {self.where}, as a branch or a "
            "loop decides. Write into a clone"
        )
        for array in self.lists:
            if not own.isdisjoint(array.memory):
                array.problem = problem
        for whole in sorted(others - {written}, key=lambda each: self._ages.get(each, 0)):
            self.assign(whole, Value(0, whole.spec, problem=problem))

    def mark(self) -> tuple[int, int]:
        return len(self._overwritten), len(self._ages)

    def undo(self, mark: tuple[int, int]) -> dict[Pending, Contents]:
        """Take back the writes since `mark` to tensors from before it. Returns what they left."""
        count, age = mark
        writes = [pair for pair in self._overwritten[count:] if self._ages[pair[0]] < age]
        del self._overwritten[count:]
        finals = {whole: self._contents(whole) for whole, _ in writes}
        for whole, contents in reversed(writes):
            self._restore(whole, contents)
        return finals

    # As a recorder.

    def _new_input(self, spec: Spec, array: Any) -> int:
        x, array = self._state.get(id(array)), self.inner.read(array)
        if x is None:
            return self._numbered(self.b.weight("constant", array.copy(), False))
        return self._numbered(self.b.weight(x.name, array, x._edge is not None))

    def _first_value(self, whole: Pending) -> int:
        return self._numbered(self.b.constant(whole.array, whole.spec.dtype))

    def value_of(self, array: Pending) -> int:
        if array.whole in self._literals:
            array.whole.value = None  # It may have been written into another block.
        return super().value_of(array)

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        if primitive.name in LOWERINGS or primitive.decomposition is None:
            return super().run(primitive, arrays, params)
        primitive.check([self._enter(array).spec for array in arrays], params)
        found = primitive.decomposition(*map(wrap, arrays), **params)
        own = [self.tensor_of(self.value(x))._data for x in leaves_of(found)]  # None is a view.
        return own[0] if isinstance(found, Tensor) else tuple(own)

    def view(self, primitive: ViewPrimitive, array: Any, params: dict[str, Any]) -> Pending:
        result = super().view(primitive, array, params)
        value = self.value(result)  # If it cannot be written, this is the call to name.
        sources = self._sources.get(result.whole, ())
        if primitive.shows and not self.strided.isdisjoint(sources):
            old, new = ([n for n in x.shape if key_of(n) != (int, 1)] for x in (array, result))
            if not same_shape(old, new):  # In eager mode, it is a copy on some paths.
                return self.tensor_of(value, sources)._data
        return result

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        for position in primitive.overwrites:
            whole = self._enter(arrays[position]).whole
            self._will_write(whole)
        super().update(primitive, arrays, params)
        for position in primitive.overwrites:
            self._spoil_aliases(self._enter(arrays[position]).whole)

    def append(
        self, primitive: Primitive, settings: Settings, operands: tuple[int, ...], specs: list[Spec]
    ) -> tuple[int, ...]:
        if primitive.name not in LOWERINGS:
            raise NoCounterpart(f"its step {primitive.name} has no counterpart")
        values = [self._values[operand] for operand in operands]
        made = self._as_specified(
            lambda: LOWERINGS[primitive.name](self.b, *values, **dict(settings)), specs
        )
        return tuple(map(self._numbered, made))

    def _as_specified(self, write: Callable[[], Any], specs: Sequence[Spec]) -> list[Value]:
        first, made = self.b.new_id(None), write()
        made = [each for each in leaves_of(made) if each is not None]
        return [self.b.refined(*pair, first) for pair in zip(made, specs, strict=True)]

    def _elements(self, value: int, spec: Spec) -> np.ndarray:
        x, scope = self._values[value], self.b.scope
        if x.problem is not None:
            raise NoCounterpart(x.problem)
        if x.numbers is not None:
            return x.numbers
        if ("elements", x.id) not in scope.made:
            scope.made["elements", x.id] = elements = unknown_elements(self.facts, spec)
            for position, element in enumerate(elements.flat):
                for each in (element, *unknowns_in(element)):
                    scope.origins[each.index] = x, "element", position
        return scope.made["elements", x.id]

    def as_a_whole(self, function: Any, rule: Any, arguments: dict[str, Any]) -> Any:
        """What `function` would return, from the values that `rule` makes of its arguments."""
        values = {name: self._with_values(each) for name, each in arguments.items()}
        try:
            expected = self.b.types_of(function, (), values)
        except NoCounterpart:  # The function needs values, which the operator may not.
            return mapped(
                lambda x: self.tensor_of(x) if type(x) is Value else x, rule(self.b, **values)
            )
        specs: list[Spec] = []
        _with_specs(specs.append, expected)
        made = iter(self._as_specified(lambda: rule(self.b, **values), specs))
        return _with_specs(lambda _: self.tensor_of(next(made)), expected)

    def _with_values(self, nest: Any) -> Any:
        return mapped(lambda x: self.value(x) if isinstance(x, Tensor) else x, nest)


def _with_specs(function: Callable[[Spec], Any], nest: Any) -> Any:
    if isinstance(nest, Spec):
        return function(nest)
    if not isinstance(nest, (list, tuple)):
        return nest
    return getattr(nest, "_make", type(nest))(_with_specs(function, item) for item in nest)
