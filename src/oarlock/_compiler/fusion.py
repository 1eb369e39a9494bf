"""Putting calls in order, with the elementwise ones gathered into loops.

A group stays open, and moves later, until something outside it needs one of its values. Open
groups therefore never depend on each other, and any two of one shape can merge.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from .._core.shapes import Shape
from .._ir.graph import Call, Graph
from .._primitives.elementwise import cast

# What a back end can make of a call: part of a loop, the start of one, the end of one, or none.
Role: TypeAlias = Literal["elementwise", "product", "reduction"] | None

# What a loop begins with, and the role of a call that can then join it.
FUSIONS: dict[str, tuple[Role, Role]] = {
    "chain": ("elementwise", "elementwise"),
    "epilogue": ("product", "elementwise"),
    "reduced_chain": ("elementwise", "reduction"),
}

_MAX_CALLS, _MAX_INPUTS = 48, 24  # More would spill registers and take long to compile.
_OPEN_PRODUCTS = 2  # A layer's two gradients. More would keep their operands alive for long.


@dataclass(eq=False)
class Group:
    """One loop over `shape`: perhaps a product, elementwise calls, then perhaps a reduction."""

    shape: Shape
    product: Call | None = None
    calls: list[Call] = field(default_factory=list)
    reduction: Call | None = None
    outputs: list[int] = field(default_factory=list)

    @property
    def members(self) -> list[Call]:
        return [call for call in (self.product, *self.calls, self.reduction) if call is not None]

    def admits(self, role: Role) -> bool:
        return ("product" if self.product else "elementwise", role) in FUSIONS.values()

    @property
    def operands(self) -> list[int]:
        """The values that it reads from outside."""
        return _inputs(self.members)

    @property
    def loop_inputs(self) -> list[int]:
        """The values that the elementwise calls read and do not make."""
        return _inputs(self.calls)


def _inputs(calls: list[Call]) -> list[int]:
    made = {value for call in calls for value in call.results}
    return list({value: None for call in calls for value in call.operands if value not in made})


class _Scheduler:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.uses = Counter(value for call in graph.calls for value in call.operands)
        self.uses.update(graph.kept)
        self.steps: list[Call | Group] = []
        self.open: dict[Group, None] = {}
        self.makers: dict[int, Group] = {}  # Of the values of open groups.
        self.readers: dict[int, list[Call]] = {}  # The elementwise ones, of any value.

    def outputs_of(self, group: Group) -> list[int]:
        inside = Counter(value for call in group.members for value in call.operands)
        made = (value for call in group.members for value in call.results)
        return [value for value in made if self.uses[value] > inside[value]]

    def forget(self, group: Group) -> None:
        del self.open[group]
        for call in group.members:
            for value in call.results:
                self.makers.pop(value, None)

    def close(self, groups: Iterable[Group]) -> None:
        for group in list(groups):
            self.forget(group)
            group.outputs = self.outputs_of(group)
            self.steps.append(group if group.calls else group.members[0])

    def begin(self, group: Group) -> None:
        self.open[group] = None
        self.makers.update((value, group) for call in group.members for value in call.results)

    def feeding(self, call: Call) -> list[Group]:
        return list({self.makers[v]: None for v in call.operands if v in self.makers})

    def make_way(self, call: Call) -> None:
        """Let the readers of memory that `call` would overwrite go first."""
        for position in call.primitive.overwrites:
            readers = self.readers.get(call.operands[position], ())
            groups = {
                self.makers[v]: None for each in readers for v in each.results if v in self.makers
            }
            self.close(group for group in groups if group not in self.feeding(call))

    def add_elementwise(self, call: Call) -> None:
        merged = Group(self.graph.specs[call.results[0]].shape)
        for group in self.feeding(call):
            calls = [*merged.calls, *group.calls, call]
            fits = len(calls) <= _MAX_CALLS and len(_inputs(calls)) <= _MAX_INPUTS
            fits &= group.admits("elementwise")
            if group.shape != merged.shape or (group.product and merged.product) or not fits:
                self.close([group])
            else:
                self.forget(group)
                merged.product = merged.product or group.product
                merged.calls += group.calls
        merged.calls.append(call)
        self.begin(merged)

    def add_product(self, call: Call) -> None:
        self.close(self.feeding(call))
        products = [group for group in self.open if group.product]
        self.close(products[: max(len(products) + 1 - _OPEN_PRODUCTS, 0)])
        self.begin(Group(self.graph.specs[call.results[0]].shape, product=call))

    def add_reduction(self, call: Call) -> None:
        (operand,) = call.operands
        group = self.makers.get(operand)
        if group and group.admits("reduction") and self.uses[operand] == 1:  # noqa: SIM102
            if self.outputs_of(group) == [operand]:
                group.reduction = call
                self.close([group])
                return
        self.add_alone(call)

    def add_alone(self, call: Call) -> None:
        self.close(self.feeding(call))
        self.steps.append(call)

    def add(self, call: Call, role: Role) -> None:
        self.make_way(call)
        if call.primitive.fallible:  # What was changed before an error stays changed.
            finals = set(self.graph.writes.values())
            self.close({group: None for value, group in self.makers.items() if value in finals})
        adders = {
            "elementwise": self.add_elementwise,
            "product": self.add_product,
            "reduction": self.add_reduction,
        }
        adders.get(role or "", self.add_alone)(call)
        for value in call.operands if role in ("elementwise", "product") else ():
            self.readers.setdefault(value, []).append(call)


def _with_private_widening(graph: Graph, role_of: Callable[[Call], Role]) -> None:
    """Widening 16 bits is free as they load, so each loop does it for itself."""
    casts: dict[int, Call] = {}
    calls, graph.calls = graph.calls, []
    for call in calls:
        if casts and role_of(call) in ("elementwise", "reduction"):
            own = {
                value: graph.add(cast, *casts[value].operands, **casts[value].params)[0]
                for value in dict.fromkeys(call.operands)
                if value in casts
            }
            call = call._replace(operands=tuple(own.get(value, value) for value in call.operands))
        if call.primitive is cast and graph.specs[call.operands[0]].dtype._narrow:
            casts[call.results[0]] = call
        graph.calls.append(call)
    used = {*graph.kept, *(value for call in graph.calls for value in call.operands)}
    graph.calls = [c for c in graph.calls if c.results[0] in used or c.results[0] not in casts]


def scheduled(graph: Graph, role_of: Callable[[Call], Role]) -> list[Call | Group]:
    """The steps that compute `graph`, which may gain calls."""
    _with_private_widening(graph, role_of)
    scheduler = _Scheduler(graph)
    for call in graph.calls:
        scheduler.add(call, role_of(call))
    scheduler.close(scheduler.open)
    return scheduler.steps
