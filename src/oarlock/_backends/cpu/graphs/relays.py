"""Steps that each thread takes a slice through at once, so what lies between them stays cached."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from ...._compiler.fusion import Group
from ...._core.dims import bounds, is_open, same_shape
from ...._core.dtypes import float32
from ...._core.shapes import Shape
from ...._ir.graph import Call, Graph
from ...._primitives.convolution import Geometry, conv
from ...._primitives.matmul import matmul
from ...._primitives.normalization import softmax
from ..kernels import channelwise

Step: TypeAlias = Call | Group

_POINTWISE = Geometry((1, 1), ((0, 0), (0, 0)), (1, 1), 1)
_MOST_WEIGHTS = 1 << 14  # Each row of the image reads them all.
_FEWEST_PIXELS = 28  # In a row, or too much of its last tile is wasted.
_FEWEST_TOKENS = 4  # With fewer, a product is planned as a reduction.


class Relay(NamedTuple):
    """Each step gives one value to the next alone. A slice is a position along the first `sliced`
    axes of `order`, which is how those values are stored.
    """

    steps: list[Step]
    order: Shape
    sliced: int

    @property
    def operands(self) -> list[int]:
        return [value for step in self.steps for value in step.operands]


def calls_of(step: Step | Relay) -> list[Call]:
    if isinstance(step, Relay):
        return [call for each in step.steps for call in calls_of(each)]
    return step.members if isinstance(step, Group) else [step]


def _head(step: Step | None) -> Call | None:
    return step.product if isinstance(step, Group) else step


class _Finder:
    def __init__(self, graph: Graph, steps: Sequence[Step], threads: int) -> None:
        self.specs, self.threads = graph.specs, threads
        self._uses = Counter(value for step in steps for value in step.operands)
        self._uses.update(graph.kept)
        outputs = (each.outputs if isinstance(each, Group) else each.results for each in steps)
        self._makers = {made[0]: step for made, step in zip(outputs, steps) if len(made) == 1}

    def feeder(self, step: Step, call: Call) -> Step | None:
        """The step that makes the first operand of `call`, for that alone."""
        value, others = call.operands[0], [v for each in calls_of(step) for v in each.operands]
        found = self._makers.get(value) if self._uses[value] == others.count(value) == 1 else None
        made = [value, *head.results] if (head := _head(found)) else [value]
        return found if all(self.specs[each].dtype is float32 for each in made) else None


def _pointwise(finder: _Finder, step: Step, last: Call) -> tuple[Step | None, Call | None]:
    """What feeds a 1x1 convolution that is worth doing row by row, and the head of that."""
    if last.primitive is not conv or last.params["geometry"] != _POINTWISE:
        return None, None
    (*_, width), weight = (finder.specs[value].shape for value in last.operands[:2])
    if is_open(weight) or weight[2:] != (1, 1) or math.prod(weight) > _MOST_WEIGHTS:
        return None, None
    found = finder.feeder(step, last) if is_open(width) or width >= _FEWEST_PIXELS else None
    return found, _head(found)


def _separable(finder: _Finder, step: Step, last: Call) -> Relay | None:
    first, head = _pointwise(finder, step, last)
    if first is None or head is None or head.primitive is not conv:
        return None
    weight, groups = finder.specs[head.operands[1]].shape, head.params["geometry"].groups
    return Relay([first, step], (0, 2, 3, 1), 2) if channelwise.suits(weight, groups) else None


def _excited(finder: _Finder, step: Step, last: Call) -> Relay | None:
    """The scaling that ends a squeeze-excite block, or other elementwise work."""
    first, head = _pointwise(finder, step, last)
    if not isinstance(first, Group) or head is not None or first.reduction is not None:
        return None
    return Relay([first, step], (0, 2, 3, 1), 2)


def _attention(finder: _Finder, step: Step, last: Call) -> Relay | None:
    if last.primitive is not matmul or last.params["transpose_x"]:
        return None
    middle, scores = finder.feeder(step, last), finder.specs[last.operands[0]].shape
    if not isinstance(middle, Call) or middle.primitive is not softmax or len(scores) < 3:
        return None
    first, sliced = finder.feeder(middle, middle), len(scores) - 2
    if first is None or (head := _head(first)) is None or head.primitive is not matmul:
        return None
    right = [finder.specs[call.operands[1]].shape for call in (head, last)]
    if not all(same_shape(each[:-2], scores[:-2]) for each in right):
        return None
    has_enough = finder.threads == 1 or bounds(math.prod(scores[:-2]))[0] >= 2 * finder.threads
    if middle.params["axis"] != len(scores) - 1 or not has_enough:
        return None
    if any(size < _FEWEST_TOKENS for size in (*scores[-2:], *right[1][-2:])):
        return None
    return Relay([first, middle, step], tuple(range(len(scores))), sliced)


# Given a step and the product that heads it: the relay that ends there.
RELAYS: dict[str, Callable[[_Finder, Step, Call], Relay | None]] = {
    "separable": _separable,
    "excited": _excited,
    "attention": _attention,
}


def with_relays(graph: Graph, steps: Sequence[Step], threads: int) -> list[Step | Relay]:
    finder, found, taken = _Finder(graph, steps, threads), list[Step | Relay](), set[int]()
    for step in reversed(steps):
        if id(step) not in taken:
            last = _head(step)
            relay = last and next(
                filter(None, (f(finder, step, last) for f in RELAYS.values())), None
            )
            found.append(relay or step)
            taken.update(map(id, relay.steps if relay else ()))
    return found[::-1]
