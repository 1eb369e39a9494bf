"""Control flow: Python's own where the condition is the same in every call, and else a region."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .._compiler.trees import mapped
from .._core.errors import ShapeError
from .._core.tensor import Tensor
from .._primitives.checks import ensure_none
from . import regions
from .errors import FailedAssertion, TraceError
from .slots import Slot, Variable
from .symbols import Number, Text, Unusable, has_spread
from .tracer import Tracer, Traits, active_tracer, concrete

_MOST_UNROLLED = 64  # Passes of a `for` over a range, once a tensor may end it.
_MOST_GUARDED = 10_000  # Passes over anything else.


def truth(value: Any) -> Any:
    """A bool, or a traced number that is one and is expected to vary."""
    tracer = active_tracer()
    if tracer is None or not (
        isinstance(value, Tensor) or type(value) is Number or has_spread(value)
    ):
        return bool(value)
    if type(value) is not Number or value.value.__class__ is not bool:
        value = python_value(tracer, bool, value)
    return value if type(value) is Number and value.symbol.is_open else bool(value)


def python_value(tracer: Tracer, convert: Callable[[Any], Any], value: Any) -> Any:
    """`convert(value)`, a number, which is traced unless it is the same in every call."""
    if type(value) is Number:
        return tracer.call(convert, [value])
    is_known = tracer.is_from_sizes(value) and not has_spread(value)
    return tracer.call(convert, [value], kind=Traits.OPEN if is_known else Traits.READS)


def negation(condition: Any) -> Any:
    if type(condition) is Number:
        return condition.tracer.call(operator.not_, [condition])
    return not condition


def slots_of(function: Any, names: Sequence[str]) -> list[Slot]:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    return [Variable(cells[name], name) for name in names if name in cells]


def if_else(
    condition: Any, yes: Callable[[], None], no: Callable[[], None], names: list[str]
) -> None:
    if type(condition) is Number:
        regions.branch(condition.tracer, condition, [yes, no], slots_of(yes, names))
    else:
        (yes if condition else no)()


def choose(condition: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    if type(condition) is not Number:
        return (yes if condition else no)()
    result = Variable(types.CellType(), regions.HIDDEN + "choice")
    arms = [lambda: result.set(yes()), lambda: result.set(no())]
    regions.branch(condition.tracer, condition, arms, [result])
    value = result.get()
    return value.refuse() if type(value) is Unusable else value


def both(first: Any, second: Callable[[], Any]) -> Any:
    return choose(truth(first), second, lambda: first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    return choose(truth(first), lambda: first, second)


def any_is(wanted: bool, items: Iterable[Any]) -> Any:
    """Whether the truth of any item is `wanted`. Each is asked for only if none before it was."""
    iterator, ends = iter(items), []

    def is_next_wanted() -> Any:
        for item in iterator:
            return truth(item) if wanted else negation(truth(item))
        ends.append(True)
        return False

    found = False
    while found is not True and not ends:
        found = either(found, is_next_wanted)
    return found


def assert_that(condition: Any, message: str) -> None:
    if not isinstance(condition, Tensor):
        if not condition:
            raise FailedAssertion(message)
        return
    if condition.size != 1:
        raise ShapeError(
            f"assert: the tensor must have one element, but has shape {condition.shape}."
        )
    ensure_none(~condition.astype("bool"), message, FailedAssertion)


def check(condition: Any, message: Callable[[], Any]) -> None:
    tracer = active_tracer()
    if tracer is None or not (isinstance(condition, Tensor) or type(condition) is Number):
        if not condition:
            text = message()
            raise AssertionError(
                *([] if text is None else [str(text) if type(text) is Text else text])
            )
        return
    try:
        text = None if tracer.machine.is_symbolic else message()
    except (TraceError, LookupError, AttributeError):  # It may make sense only after a failure.
        text = None
    text = "An assertion failed." if text is None else str(mapped(concrete, text))
    tracer.call(assert_that, [condition, text])


def repeat(test: Callable[[], Any], body: Callable[[], Any], slots: Sequence[Slot]) -> None:
    """`while test(): body()`, where `test` returns what `truth` does."""

    def step() -> Any:
        body()
        return test()

    condition = test()
    while condition is True:
        condition = step()
    if condition is not False:
        regions.loop(condition.tracer, condition, step, slots)


def while_loop(
    test: Callable[[], Any], body: Callable[[], None], names: list[str], stopped: Callable[[], Any]
) -> None:
    repeat(lambda: both(negation(stopped()), test), body, slots_of(body, names))


class Counted:
    """A sequence whose length is traced. Python can iterate over it too, under a guard."""

    def __init__(self, length: Any, item: Callable[[Any], Any]) -> None:
        self.length, self.item = length, item

    def __len__(self) -> int:
        return operator.index(self.length)

    def __iter__(self) -> Iterator[Any]:
        return map(self.item, range(len(self)))

    def __reversed__(self) -> Any:
        return Counted(self.length, lambda index: self.item(self.length - 1 - index))


def is_open(size: Any) -> bool:
    """Whether a length is expected to vary. A size that equals an open one probably is that one."""
    if type(size) is not Number:
        return False
    return size.symbol.is_open or size.value in size.tracer.open_sizes


def length_of(tracer: Tracer, items: Any) -> Any:
    symbol = tracer.symbol_of(items)
    if has_spread(items):
        return python_value(tracer, len, items)
    return (
        items.shape[0]
        if symbol is not None and isinstance(items, Tensor) and items.ndim
        else len(items)
    )


def counted(tracer: Tracer, items: Any) -> Counted | None:
    """`items`, if their number is expected to vary."""
    if type(items) is Counted:
        return items
    if has_spread(items):
        return Counted(
            length_of(tracer, items), lambda i: tracer.call(operator.getitem, [items, i])
        )
    if isinstance(items, Tensor) and is_open(length := length_of(tracer, items)):
        return rows_of(tracer, items, length)
    return None


def rows_of(tracer: Tracer, x: Tensor, length: Any) -> Counted:
    return Counted(length, lambda index: tracer.call(operator.getitem, [x, index]))


def _count_through(
    items: Counted, body: Callable[[Any], None], slots: list[Slot], stopped: Callable[[], Any]
) -> None:
    position = Variable(types.CellType(0), regions.HIDDEN + "position")

    def step() -> None:
        body(items.item(position.get()))
        position.set(position.get() + 1)

    def test() -> Any:
        within = position.get() < items.length
        if type(within) is Number:
            within.symbol.is_open = True
        return both(negation(stopped()), lambda: within)

    repeat(test, step, [*slots, position])


def for_loop(
    items: Iterable[Any], body: Callable[[Any], None], names: list[str], stopped: Callable[[], Any]
) -> None:
    tracer = active_tracer()
    varying = None if tracer is None else counted(tracer, items)
    if varying is not None:
        _count_through(varying, body, slots_of(body, names), stopped)
        return
    guarded = 0
    for done, item in enumerate(items, 1):
        going = negation(stopped())
        if going is False:
            return
        if going is True:
            body(item)
        else:
            arms: list[Any] = [functools.partial(body, item), lambda: None]
            regions.branch(going.tracer, going, arms, slots_of(body, names), may_skip=True)
        if stopped() is True:
            return
        if type(stopped()) is not Number:
            continue
        if type(items) is range and len(rest := items[done:]) > _MOST_UNROLLED:
            remaining = Counted(len(rest), lambda index: rest.start + index * rest.step)
            _count_through(remaining, body, slots_of(body, names), stopped)
            return
        guarded += 1
        if guarded > _MOST_GUARDED:
            raise TraceError.at(None, "only a tensor ends this loop. Write it as a `while` loop.")
