"""Plans for sizes that keep changing. A primitive is planned once with those sizes open, as a
*template*, and each new size then only binds numbers into that.

Nothing says which sizes will change, so a call is compared with the earlier ones that had no plan.
The guess bears on speed alone: a template computes the same bits as a plan for known sizes.
"""

from __future__ import annotations

import collections
import itertools
import logging
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._core.dims import Condition, is_open
from ..._core.layouts import Layout
from ..._core.signals import holding
from ..._core.spans import Span
from ..._core.state import open_to
from ..._ir.binding import GuardedSizes, binder
from .program import Program

Planner: TypeAlias = Callable[[list[Any], dict[str, Any]], Program]
_Numbers: TypeAlias = tuple[int, ...]  # Of a call: sizes in its settings, shapes, then strides.
_Template: TypeAlias = Callable[..., Program | None]

_SIZED = frozenset({"regions", "shape", "size", "taps"})  # The settings that hold sizes.
_MOST_TEMPLATES = 6  # That differ only in their guards.
_MOST_CALLS, _MOST_FAMILIES = 256, 4096
_LONGEST_ROUND = 1024  # New sizes.
_log = logging.getLogger("oarlock.cpu")


class _FaithfulSizes(GuardedSizes):
    """Takes every shortcut that known sizes would, since one may change the order of a sum."""

    is_faithful = True

    def implies(self, condition: Condition) -> bool:
        return condition.function is operator.eq and bool(condition)


def _without_sizes(setting: Any, sizes: list[int]) -> Hashable:
    kind = type(setting)
    if kind is int:
        sizes.append(setting)
        return int
    if kind is range:
        sizes += setting.start, len(setting)
        return range, setting.step
    if issubclass(kind, tuple):
        return kind, *[_without_sizes(each, sizes) for each in setting]
    return setting


def _with_sizes(setting: Any, sizes: Iterator[Any]) -> Any:
    kind = type(setting)
    if kind is int:
        return next(sizes)
    if kind is range:
        part = Span(next(sizes), next(sizes), setting.step)
        return part if is_open(part) else setting
    if issubclass(kind, tuple):
        return tuple.__new__(kind, [_with_sizes(each, sizes) for each in setting])
    return setting


class _Call(NamedTuple):
    """One that was planned, and the positions of the numbers that were left open for it."""

    round: int
    numbers: _Numbers
    open: frozenset[int]


class _Family:
    """Calls that differ only in their numbers."""

    def __init__(self, sizes: int) -> None:
        self.sizes = sizes  # How many of the numbers are not strides.
        self.calls: collections.deque[_Call] = collections.deque(maxlen=_MOST_CALLS)
        # By the positions of the numbers that are open, and then by the other numbers.
        self.templates: dict[_Numbers, dict[_Numbers, list[_Template]]] = {}

    def bound(self, numbers: _Numbers) -> Program | None:
        for positions, known in list(self.templates.items()):
            given, others = _parted(numbers, positions)
            for template in known.get(others, ()) if min(given) > 1 else ():
                try:
                    if (program := template(*given)) is not None:
                        return program
                except (ArithmeticError, ValueError):  # Known sizes make a better message.
                    return None
        return None

    def changing(self, numbers: _Numbers, now: int) -> frozenset[int]:
        """The fewest positions that tell `numbers` from a template, or from two other rounds."""
        rounds: dict[frozenset[int], set[int]] = collections.defaultdict(set)
        positions = range(len(numbers))
        for call in list(self.calls):
            if call.round != now or call.open:
                differs = map(operator.ne, numbers, call.numbers)
                differing = call.open.union(itertools.compress(positions, differs))
                rounds[differing] |= {-1, -2} if differing == call.open else {call.round}
        repeated = (each for each in rounds if each and len(rounds[each]) > 1)
        fewest: Any = min(repeated, key=self._distance, default=())
        return frozenset(position for position in fewest if numbers[position] > 1)

    def _distance(self, positions: frozenset[int]) -> tuple[int, int]:
        return sum(position < self.sizes for position in positions), len(positions)


def _parted(numbers: _Numbers, positions: _Numbers) -> tuple[list[int], _Numbers]:
    others = list(numbers)
    for position in positions:
        others[position] = 0
    return [numbers[position] for position in positions], tuple(others)


class _Opening:
    """Expressions for the numbers of one call. Those that are open become a template's inputs."""

    def __init__(self, numbers: _Numbers, changing: frozenset[int], count: int) -> None:
        self.sizes, self.positions, self._numbers = _FaithfulSizes(), list[int](), numbers
        self._changing, alike = changing, dict[int, Any]()
        self.extents = [
            self._tied(position, alike) if position in changing else numbers[position]
            for position in range(count)
        ]

    def _input(self, position: int) -> Any:
        self.positions.append(position)
        return self.sizes.input(self._numbers[position], 2, math.inf)

    def _tied(self, position: int, alike: dict[int, Any]) -> Any:
        given = self._input(position)
        return _guarded(given, alike.setdefault(given.example, given))

    def layout(self, array: np.ndarray, shape: Sequence[Any], first: int) -> Layout:
        """Outside an open axis, a stride follows from the axes inside it, or is open itself."""
        strides: list[Any] = list(array.strides)
        extent: Any = array.itemsize
        for stride, _, axis in sorted(zip(array.strides, array.shape, range(array.ndim))):
            if stride > 1 and (is_open(extent) or first + axis in self._changing):
                given = self._input(first + axis)
                whole = given // array.itemsize * array.itemsize
                follows = is_open(extent) and stride == extent.example
                strides[axis] = _guarded(given, extent if follows else whole)
            extent = strides[axis] * shape[axis] if stride > 0 else extent
        return Layout(tuple(shape), tuple(strides), array.dtype)


def _guarded(given: Any, value: Any) -> Any:
    bool(given == value)  # It holds for the example, and asking makes it a guard.
    return value


class Templates:
    """A `round` ends where the program reads a value, as most do once in a step."""

    def __init__(self) -> None:
        self.round = self._misses = 0
        self._families: dict[Hashable, _Family] = {}

    def program(
        self, operation: Hashable, arrays: list[np.ndarray], params: dict[str, Any], plan: Planner
    ) -> Program:
        """What `plan(arrays, params)` gives, or one that computes the same."""
        found: list[int] = []
        key = [operation]
        for name, setting in params.items():
            key += name, _without_sizes(setting, found) if name in _SIZED else setting
        for array in arrays:
            key += array.dtype, array.ndim
            found += array.shape
        family = self._family(tuple(key), len(found))
        for array in arrays:
            found += array.strides
        numbers = tuple(found)
        if (program := family.bound(numbers)) is not None:
            return program
        self._misses += 1
        now = self.round + self._misses // _LONGEST_ROUND
        if changing := family.changing(numbers, now):
            program = _from_new_template(family, numbers, changing, arrays, params, plan)
        program = program or plan(arrays, params)
        family.calls.append(_Call(now, numbers, changing))
        return program

    def _family(self, key: Hashable, sizes: int) -> _Family:
        if (family := self._families.get(key)) is None:
            if len(self._families) >= _MOST_FAMILIES:
                self._families.clear()
            family = self._families[key] = _Family(sizes)
        return family


@holding
def _from_new_template(
    family: _Family,
    numbers: _Numbers,
    changing: frozenset[int],
    arrays: list[np.ndarray],
    params: dict[str, Any],
    plan: Planner,
) -> Program | None:
    first = family.sizes
    if any(stride % array.itemsize for array in arrays for stride in array.strides):
        return None
    opening, layouts = _Opening(numbers, changing, first), []
    extents = iter(opening.extents)
    params = {k: _with_sizes(each, extents) if k in _SIZED else each for k, each in params.items()}
    for array in arrays:
        layouts.append(opening.layout(array, [next(extents) for _ in array.shape], first))
        first += array.ndim
    given, others = _parted(numbers, positions := tuple(opening.positions))
    templates = family.templates.setdefault(positions, {}).setdefault(others, [])
    if len(templates) >= _MOST_TEMPLATES:
        return None
    try:
        with open_to(opening.sizes):
            template = binder(opening.sizes, plan(layouts, params))
        program = template(*given)
    except Exception:  # Known sizes make a better message, or may be all that is supported.
        _log.debug("A primitive cannot be planned for open sizes.", exc_info=True)
        templates += [lambda *numbers: None] * _MOST_TEMPLATES
        return None
    templates.append(template)
    return program
