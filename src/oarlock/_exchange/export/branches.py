"""Writing `if`: for a branch in the model, and for a decision that Python makes on the way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..._compiler.trees import opened
from ..._core.dims import chosen, negated
from ..._core.dtypes import bool_
from ..._core.pending import Pending
from ..._core.shapes import Spec
from ..._core.tensor import Tensor, wrap
from ..._ir.program import Block
from ..._tracing.script import UNBOUND
from .arms import Arm, Place, arm_of, at_end_of, redo
from .builder import Value, int64s
from .errors import NoCounterpart, Undecided
from .lists import Items, array_for, array_of, filled
from .numbers import can_fail
from .translator import Translator

_MOST_COURSES, _MOST_WHOLE_COURSES = 200, 24  # Through one call, and through the whole model.


def check(t: Translator, condition: Any) -> None:
    """Let the program fail unless `condition` holds."""
    if t.facts.truth(condition) is None:
        test = t.b.scalar(condition, bool_)
        t.b.op("assert", test, t.b.combined([test]), gives=(), summarize=int64s([-1])[0])
        t.facts.assume(condition)


def branch(t: Translator, condition: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    """Both give a list of variables. One that cannot be joined is an error only once it is used."""
    if (truth := t.facts.truth(condition)) is not None:
        return (yes if truth else no)()
    arms = [arm_of(t, condition, yes), arm_of(t, negated(condition), no)]
    if any(arm.error for arm in arms):
        return _survivor(t, condition, arms, is_checked=True)
    join = _Join(t, condition, arms)
    return join.finished(list(map(join.variable, zip(*(arm.result for arm in arms)))))


def explored(
    t: Translator, run: Callable[[], Any], handles: Sequence[Tensor] = (), is_whole: bool = False
) -> Any:
    """`run()`, along every course that its decisions can take. It may rebind `handles`.

    Courses whose results cannot be joined are left to an outer call, and lastly to the one for the
    whole model, which then has what follows once for each.
    """
    left = [_MOST_WHOLE_COURSES if is_whole else _MOST_COURSES]

    def attempt() -> Any:
        mark = t.mark()
        try:
            return run()
        except Undecided as undecided:
            question, reason = undecided.condition, undecided.otherwise
        t.undo(mark)
        left[0] -= 2
        if left[0] < 0 or not t.b.can_compute(question):
            raise reason or NoCounterpart("what it does depends on an open size", t.where)
        return fork(question)

    def fork(question: Any) -> Any:
        ends: list[list[tuple[Any, ...]]] = []

        def course() -> Any:
            _rebind(handles, start)
            result = attempt()
            ends.append(_bindings(handles))
            return result

        arms = [arm_of(t, answer, course) for answer in (question, negated(question))]
        _rebind(handles, ends[0] if len(ends) == 1 else start)
        if len(ends) < 2:
            return _survivor(t, question, arms, is_checked=is_whole)
        try:
            if any(now[0] is not was[0] for end in ends for now, was in zip(end, start)):
                raise NoCounterpart("an open size decides how it reshapes a tensor in place")
            join = _Join(t, question, arms, is_whole, keeps_axes=True)
            return join.finished(join.nest([arm.result for arm in arms]))
        except NoCounterpart as mismatch:
            raise (mismatch if is_whole else Undecided(question, mismatch)) from None

    start = _bindings(handles)
    return attempt()


def _bindings(handles: Sequence[Tensor]) -> list[tuple[Any, ...]]:
    return [(x._data, x._storage, x._view) for x in handles]


def _rebind(handles: Sequence[Tensor], bindings: Sequence[tuple[Any, ...]]) -> None:
    for x, binding in zip(handles, bindings):
        x._data, x._storage, x._view = binding


def _survivor(t: Translator, condition: Any, arms: Sequence[Arm], is_checked: bool) -> Any:
    """The arm that raises no error. Without a check, its operators are left to fail."""
    first, second = arms
    if first.error and second.error:
        raise first.error
    if is_checked:
        check(t, negated(condition) if first.error else condition)
    arm = second if first.error else first
    t.b.adopt(arm.scope)
    redo(t, arm)
    return arm.result


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (bool, int, float, str) and a == b)


class _Join:
    """What two arms have in place of each other. Outputs may differ in their number of axes."""

    def __init__(
        self,
        t: Translator,
        condition: Any,
        arms: Sequence[Arm],
        of_outputs: bool = False,
        keeps_axes: bool = False,
    ) -> None:
        self.keeps_axes = keeps_axes  # Even for a tensor of one element.
        self.t, self.condition, self.arms, self.of_outputs = t, condition, arms, of_outputs
        self._yields: list[list[Value]] = [[], []]
        self._results: list[Value] = []
        self._lists: list[Items] = []

    def variable(self, items: Sequence[Any]) -> Any:
        try:
            return self.nest(items)
        except NoCounterpart as mismatch:
            if not all(isinstance(x, Tensor) for x in items):
                raise
            return self.t.ambiguous(items[0]._spec, Undecided(self.condition, mismatch))

    def nest(self, items: Sequence[Any]) -> Any:
        first, second = items
        if type(first) is type(second) is list and (
            len(first) != len(second) or array_of(first) or array_of(second)
        ):
            return self._list(items)
        if _is_same(first, second):
            return first
        parts = [opened(x) for x in items if x is not UNBOUND]
        if not any(parts):
            return self._leaf(items)
        if len({each and (each[0], len(each[1])) for each in parts}) > 1:
            raise NoCounterpart("the number of its results depends on an open size")
        kind, count = parts[0][0], len(parts[0][1])  # type: ignore[index]
        columns = [[x] * count if x is UNBOUND else opened(x)[1] for x in items]  # type: ignore[index]
        if Items in (type(x) for column in columns for x in column):
            return UNBOUND
        return kind.build(list(map(self.nest, zip(*columns))))

    def _leaf(self, items: Sequence[Any]) -> Any:
        t, (first, second) = self.t, items
        if all(isinstance(x, int) and t.b.can_compute(x) and not can_fail(x) for x in items):
            if all(isinstance(x, bool) for x in items):
                return (self.condition & first) | (negated(self.condition) & second)
            return chosen(self.condition, first + 0, second + 0)
        if all(isinstance(x, Tensor) for x in items) and first.ndim != second.ndim:
            if self.of_outputs and first.dtype is second.dtype:
                places = [Place(Spec((-1,) * x.ndim, x.dtype), True) for x in items]
                return self._placed(items, places)
            if self.keeps_axes:
                raise NoCounterpart("the number of axes of its result depends on an open size")
        return self._placed(items, [Place.holding(t, items)] * 2)

    def _placed(self, items: Sequence[Any], places: Sequence[Place]) -> Any:
        t, values = self.t, []
        for arm, item, place in zip(self.arms, items, places):
            with at_end_of(t, arm):
                values.append(place.given(t, item))
        for yields, value in zip(self._yields, values):
            yields.append(value)
        self._results.append(t.b.new(places[0].spec))
        return places[0].held(t, self._results[-1], items)

    def _list(self, lists: Sequence[list[Any]]) -> list[Any]:
        """One array, which both arms fill."""
        t, (first, second) = self.t, map(array_of, lists)
        array = first if first and first is second else array_for(t, [])
        for arm, items in zip(self.arms, lists):
            with at_end_of(t, arm):
                own: Any = array_of(items)
                if own in (None, array) or not array.take_over(filled(t, own, items), arm.scope):
                    filled(t, array, items)
        self._lists.append(Items(array))
        return self._lists[-1:]

    def _after_writes(self, whole: Pending) -> Value:
        try:
            self._placed([wrap(whole)] * 2, [Place(whole.spec, True)] * 2)
        except NoCounterpart as problem:
            return Value(0, whole.spec, problem=problem.reason)
        return self._results[-1]

    def finished(self, result: Any) -> Any:
        t, b = self.t, self.t.b
        changed = {whole: None for arm in self.arms for whole in arm.written}
        finals = {whole: self._after_writes(whole) for whole in changed}
        for arm, values in zip(self.arms, self._yields):
            with b.inside(arm.scope):
                b.append("yield", values, [], {})
        blocks = [Block((), arm.scope.operations) for arm in self.arms]
        ids = [each.id for each in self._results]
        b.append("if", [b.scalar(self.condition, bool_)], ids, {}, blocks)
        for whole, value in finals.items():
            t.assign(whole, value)
        for items in [*(Items(array) for arm in self.arms for array in arm.grown), *self._lists]:
            items.array.latest = items
        return result
