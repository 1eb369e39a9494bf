"""Writing `while`. The body is translated until the types that it takes are those it gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..._core.dims import negated
from ..._core.dtypes import bool_
from ..._core.pending import Pending
from ..._core.shapes import Spec
from ..._core.sizes import key_of
from ..._core.tensor import wrap
from ..._ir.program import Block
from ..._tracing.script import UNBOUND
from .arms import Arm, Place, at_end_of, tentatively
from .branches import check
from .builder import Value
from .errors import NoCounterpart, is_refusal_of_sizes
from .lists import Items, array_for, array_of, filled
from .translator import Translator

_MOST_PASSES = 12
_CONDITION = Place(Spec((), bool_), False)


def loop(
    t: Translator, initial: Sequence[Any], step: Callable[[list[Any]], list[Any]]
) -> list[Any]:
    """`values = step(values)` while `values[0]` holds. Each is a tensor, a number or a list."""
    if (truth := t.facts.truth(initial[0])) is False:
        return list(initial)
    try:
        return _Loop(t, initial, step).written()
    except Exception as error:
        if truth or not is_refusal_of_sizes(error):
            raise
    check(t, negated(initial[0]))  # The body always fails, so it must not run.
    return list(initial)


class _Loop:
    def __init__(
        self, t: Translator, initial: Sequence[Any], step: Callable[[list[Any]], list[Any]]
    ) -> None:
        self.t, self.initial, self.step, self.start = t, initial, step, t.mark()
        self.arrays = {i: array_for(t, x) for i, x in enumerate(initial) if type(x) is list}
        # What each other variable has held, at the start and after each pass.
        self.held = {i: [x] for i, x in enumerate(initial) if i and i not in self.arrays}
        self.places: dict[int, Place] = {}
        self.wholes: dict[Pending, None] = {}  # Earlier tensors that the body changes in place.
        self.spoilt: dict[Pending, Value] = {}  # And those that it may or may not change.

    def _types(self) -> Any:
        self.places = {}
        for position, items in self.held.items():
            try:
                if any(item is not UNBOUND for item in items):
                    self.places[position] = Place.holding(self.t, items)
            except NoCounterpart:
                if items[0] is not UNBOUND:  # Or else the body never reads it.
                    raise
        items = [(array.item, array.problem) for array in self.arrays.values()]
        counts = len(self.wholes), len(self.spoilt)
        return key_of([[*self.places.items()], items, counts, self._sharing()])

    def _sharing(self) -> list[Any]:
        """Which variables may show the same memory, and how many earlier tensors each may show."""
        t = self.t
        memories = [
            *map(t.memory_of, self.held.values()),
            *(x.memory for x in self.arrays.values()),
        ]
        return [
            [sum(t.is_before(whole, self.start) for whole in own)]
            + [own.isdisjoint(other) for other in (*memories, t.strided)]
            for own in memories
        ]

    def _pass(self) -> tuple[Arm, list[Value]]:
        t, values, arguments = self.t, [True, *[UNBOUND] * (len(self.initial) - 1)], list[Value]()
        with t.looping(self.arrays.values()), tentatively(t, t.b.inner()) as arm:
            for position, array in self.arrays.items():
                array.latest = Items(array)
                values[position] = [array.latest]
            for position, place in self.places.items():
                arguments.append(t.b.new(place.spec, is_argument=True))
                values[position] = place.held(t, arguments[-1], self.held[position])
            for whole in self.wholes:
                arguments.append(t.b.new(whole.spec, is_argument=True))
                t.assign(whole, arguments[-1])
            for whole, value in self.spoilt.items():
                t.assign(whole, value)
            t.b.tracked.update(each.id for each in arguments)
            arm.result = self.step(values)
            for position, array in self.arrays.items():
                if array_of(arm.result[position]) is not array:
                    raise NoCounterpart("its loop replaces a list")
                filled(t, array, arm.result[position])
        for position, items in self.held.items():
            items.append(arm.result[position])
        with at_end_of(t, arm):
            for whole in (each for each in arm.written if t.is_before(each, self.start)):
                if (value := t.value(whole)).problem is None:
                    self.wholes[whole] = None
                else:
                    self.spoilt[whole] = value
        self.wholes = {whole: None for whole in self.wholes if whole not in self.spoilt}
        return arm, arguments

    def _values(self, variables: Sequence[Any]) -> list[Value]:
        t = self.t
        carried = [place.given(t, variables[position]) for position, place in self.places.items()]
        changed = [Place(whole.spec, True).given(t, wrap(whole)) for whole in self.wholes]
        return [_CONDITION.given(t, variables[0]), *carried, *changed]

    def written(self) -> list[Any]:
        t, b, types = self.t, self.t.b, self._types()
        for _ in range(_MOST_PASSES):
            arm, arguments = self._pass()
            if (types, types := self._types())[0] == types:
                break
        else:
            raise NoCounterpart("the variables of its loop keep changing their types")
        with at_end_of(t, arm):
            b.append("yield", self._values(arm.result), [], {})
        operands = self._values(self.initial)
        specs = [*(place.spec for place in self.places.values()), *(x.spec for x in self.wholes)]
        results = list(map(b.new, specs))
        block = Block(tuple(each.id for each in arguments), arm.scope.operations)
        b.append("while", operands, [each.id for each in results], {}, [block])
        finals = [False, *[UNBOUND] * (len(self.initial) - 1)]
        for (position, place), value in zip(self.places.items(), results):
            finals[position] = place.held(t, value, self.held[position])
        for whole, value in [*zip(self.wholes, results[len(self.places) :]), *self.spoilt.items()]:
            t.assign(whole, value)
        for position, array in self.arrays.items():
            array.latest = Items(array)
            finals[position] = [array.latest]
        return finals
