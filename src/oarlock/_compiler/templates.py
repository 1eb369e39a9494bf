"""The part of the tape that captured code made, kept so that it can be laid down again."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.claims import Saved
from .._core.node import Edge, Identity, Leaf, Node, next_order
from .._core.pending import Looks
from .._core.shapes import Shape
from .._core.state import recording
from .._core.tensor import Storage, Tensor, literal
from .._primitives.differentiation import contributions
from .._primitives.movement import Patch

# One of the template's nodes and which of its outputs, or a negative `~position` on the border.
_Link: TypeAlias = tuple[int, int] | None


class Location(NamedTuple):
    """A saved tensor, as a view of a residual or of a constant."""

    whole: int | np.ndarray
    looks: Looks


def looked(x: Tensor, looks: Looks) -> Tensor:
    for primitive, settings in looks:
        x = primitive(x, **dict(settings))
    return x


def nodes_since(start: int, edges: Iterable[Edge]) -> list[Node]:
    """The nodes behind `edges` that are newer than `start`, newest first."""
    found: dict[Node, None] = {}
    waiting: list[Edge | None] = list(edges)
    while waiting:
        edge = waiting.pop()
        if edge is not None and edge[0].order < start and edge[0] not in found:
            found[edge[0]] = None
            waiting += edge[0].edges
    return sorted((node for node in found if type(node) is not Leaf), key=lambda node: node.order)


class Template:
    """Its *border* lists the older edges that it leads to, each with the shape of its gradient.

    If `exact`, an edge is listed once for each use, so that its terms add up in eager's order.
    """

    def __init__(
        self,
        outputs: Sequence[tuple[Edge, Shape]],
        start: int,
        describe: Callable[[Any, Storage], Location],
        exact: bool,
    ) -> None:
        nodes = nodes_since(start, (edge for edge, _ in outputs))
        positions = {node: position for position, node in enumerate(nodes)}
        self.border: list[Edge] = []
        self.shapes: list[Shape] = []
        known: dict[Edge, int] = {}

        def link(edge: Edge | None, shape: Shape) -> _Link:
            if edge is None or edge[0].order < start:
                return (positions[edge[0]], edge[1]) if edge and edge[0] in positions else None
            if exact or edge not in known:
                known[edge] = len(self.border)
                self.border.append(edge)
                self.shapes.append(shape)
            return ~known[edge], 0

        def placeholder(saved: Saved) -> Saved:
            return Saved(describe(saved.data, saved.storage), Storage(), saved.behind)

        self._outputs = [link(*output) for output in outputs]
        self._links = [list(map(link, node.edges, node.shapes)) for node in nodes]
        self._nodes = list(map(copy.copy, nodes))
        for node in self._nodes:
            node.edges = ()
            node.replace_saved(placeholder)
        self.runs_user_code = any(node.runs_user_code for node in nodes)
        self.has_hooks = any(any(node.hooks.values()) for node in nodes if node.hooks)

    def pull_back(
        self,
        residuals: Sequence[Tensor],
        changed: Collection[int],
        grads: dict[int, Tensor],
        edges: Sequence[Edge | None],
        needs: Sequence[bool],
    ) -> list[Tensor | Patch | None]:
        """The gradient for each needed place on the border, which leads on to `edges`.

        The residuals at `changed` were written to after they were saved.
        """

        def actual(placeholder: Saved) -> Saved:
            whole, looks = placeholder.data
            with recording(False):
                x = looked(residuals[whole] if type(whole) is int else literal(whole.copy()), looks)
            stale = type(whole) is int and whole in changed
            return Saved(x._data, x._storage, placeholder.behind + stale)

        border = [Identity([edge], [shape]) for edge, shape in zip(edges, self.shapes)]
        nodes = list(map(copy.copy, self._nodes))

        def edge_of(link: _Link) -> Edge | None:
            return link and (border[~link[0]] if link[0] < 0 else nodes[link[0]], link[1])

        for node, links in zip(reversed(nodes), reversed(self._links)):
            node.edges, node.order = list(map(edge_of, links)), next_order()
            node.replace_saved(actual)
        seeds = [(edge_of(self._outputs[index]), grad) for index, grad in grads.items()]
        wanted = [node for node, need in zip(border, needs) if need]
        found = iter(contributions([(edge, grad) for edge, grad in seeds if edge], wanted))
        return [next(found) if need else None for need in needs]
