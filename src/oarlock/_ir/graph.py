"""The graph IR: primitives applied to numbered values, each of which is defined once.

It is functional. A primitive that overwrites an operand only yields new values here, and a write
through a view is a `put`. What the code did to memory outside the graph is listed in `writes`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._core.dtypes import BY_NUMPY, DType
from .._core.pending import Looks, Settings
from .._core.primitive import Primitive
from .._core.shapes import Spec
from .._core.views import ViewPrimitive


class Call(NamedTuple):
    primitive: Primitive
    settings: Settings
    operands: tuple[int, ...]
    results: tuple[int, ...]

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.settings)

    @property
    def is_view(self) -> bool:
        return isinstance(self.primitive, ViewPrimitive)


class Output(NamedTuple):
    """A value that gets memory of its own, laid out so that each of `views` needs no copy."""

    value: int
    views: tuple[Looks, ...] = ()


@dataclass
class Graph:
    specs: list[Spec] = field(default_factory=list)  # By value.
    inputs: list[int] = field(default_factory=list)
    constants: dict[int, np.ndarray] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    writes: dict[int, int] = field(default_factory=dict)  # The final value of an input's memory.
    layers: dict[int, str | None] = field(default_factory=dict)  # Who made each value, if known.

    def new_value(self, spec: Spec) -> int:
        self.specs.append(spec)
        return len(self.specs) - 1

    def constant(self, array: np.ndarray, dtype: DType | None = None) -> int:
        """An array of objects, which holds open sizes, needs its `dtype`."""
        value = self.new_value(Spec(array.shape, dtype or BY_NUMPY[array.dtype]))
        self.constants[value] = array
        return value

    def new_input(self, spec: Spec) -> int:
        self.inputs.append(value := self.new_value(spec))
        return value

    def add(self, primitive: Primitive, *operands: int, **params: Any) -> tuple[int, ...]:
        """Append a call, and return its results."""
        specs = self._infer(primitive, operands, params)
        return self.append(primitive, tuple(params.items()), operands, specs)

    def append(
        self, primitive: Primitive, settings: Settings, operands: tuple[int, ...], specs: list[Spec]
    ) -> tuple[int, ...]:
        """`add`, where the shape rule has given `specs` already."""
        results = tuple(range(len(self.specs), len(self.specs) + len(specs)))
        self.specs += specs
        self.calls.append(Call(primitive, settings, operands, results))
        return results

    def _infer(
        self, primitive: Primitive, operands: Sequence[int], params: dict[str, Any]
    ) -> list[Spec]:
        specs = primitive.check([self.specs[value] for value in operands], params)
        return specs if isinstance(specs, list) else [specs]

    @property
    def kept(self) -> list[int]:
        """The values that outlive the graph."""
        return [*(output.value for output in self.outputs), *self.writes.values()]

    @property
    def tentative(self) -> set[int]:
        """The values made before the last guess is checked. See `_core/guessing.py`."""
        ends = (i for i, call in enumerate(self.calls, 1) if call.params.get("guess") is not None)
        return {value for call in self.calls[: max(ends, default=0)] for value in call.results}

    def verify(self) -> None:
        """Raise unless each value is defined once, before its uses, and as its shape rule says."""
        defined = {*self.inputs, *self.constants}
        problems = []
        for call in self.calls:
            if not defined.issuperset(call.operands) or not defined.isdisjoint(call.results):
                problems.append(f"{self.show(call)} is out of order")
            expected = self._infer(call.primitive, call.operands, call.params)
            if expected != [self.specs[value] for value in call.results]:
                problems.append(f"{self.show(call)} has the wrong type")
            defined.update(call.results)
        problems += [f"%{value} is never defined" for value in self.kept if value not in defined]
        for target, value in self.writes.items():
            if target not in self.inputs or self.specs[target] != self.specs[value]:
                problems.append(f"%{value} does not fit %{target}")
        if problems:
            raise RuntimeError(f"Oarlock built a faulty graph: {'; '.join(problems)}.")

    def _typed(self, values: Iterable[int]) -> str:
        specs = ((value, self.specs[value]) for value in values)
        return ", ".join(f"%{v}: {spec.dtype._label}{list(spec.shape)}" for v, spec in specs)

    def _named(self, value: int) -> str:
        array = self.constants.get(value)
        if array is None:
            return f"%{value}"
        return f"constant{list(array.shape)}" if array.ndim else str(array)

    def show(self, call: Call) -> str:
        settings = (f"{name}={brief(value)}" for name, value in call.settings)
        arguments = ", ".join([*map(self._named, call.operands), *settings])
        return f"{self._typed(call.results)} = {call.primitive.name}({arguments})"

    def __str__(self) -> str:
        lines = [
            *map(self.show, self.calls),
            *(f"%{target} <- {self._named(value)}" for target, value in self.writes.items()),
            f"return {', '.join(self._named(output.value) for output in self.outputs)}",
        ]
        return "\n  ".join([f"graph({self._typed(self.inputs)})", *lines])


def brief(setting: Any) -> str:
    text = repr(setting)
    return text if len(text) <= 80 else f"{text[:77]}..."
