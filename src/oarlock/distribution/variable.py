"""What a transform takes or gives: a set of values, and how many axes make up one of them."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.tensor import Tensor
from .._ops.joining import stack
from . import constraint as constraints


class Variable:
    def __init__(
        self,
        is_discrete: bool = False,
        event_rank: int = 0,
        constraint: constraints.Constraint | None = None,
    ) -> None:
        self.is_discrete, self.event_rank = is_discrete, event_rank
        self._constraint = constraint or constraints.Constraint()

    def constraint(self, value: Tensor) -> Tensor:
        """Where `value` lies in the set."""
        return self._constraint(value)


class Real(Variable):
    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraints.real)


class Positive(Variable):
    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, constraints.positive)


class Independent(Variable):
    """`base`, with `reinterpreted_batch_rank` more axes in each value."""

    def __init__(self, base: Variable, reinterpreted_batch_rank: int) -> None:
        self._base, self._rank = base, reinterpreted_batch_rank
        super().__init__(base.is_discrete, base.event_rank + self._rank)

    def constraint(self, value: Tensor) -> Tensor:
        holds = self._base.constraint(value)
        return holds.all(list(range(-self._rank, 0))) if self._rank else holds


class Stack(Variable):
    """One of `vars` for each position along `axis`."""

    def __init__(self, vars: Sequence[Variable], axis: int = 0) -> None:
        self._vars, self._axis = vars, axis
        rank = max(each.event_rank for each in vars)
        super().__init__(any(each.is_discrete for each in vars), rank + (axis + rank < 0))

    def constraint(self, value: Tensor) -> Tensor:
        parts = zip(self._vars, value.unbind(self._axis), strict=True)
        return stack([each.constraint(part) for each, part in parts], self._axis)


real, positive = Real(), Positive()
