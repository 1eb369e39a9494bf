"""Programs: calls of Paddle's operators on numbered values, with `if` and `while` as regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._core.shapes import Spec
from .graph import brief

ABSENT = 0  # As an operand: an optional one that is left out.
STRUCTURAL = {"data": 0, "fetch": 0, "yield": 0, "if": 2, "while": 1}  # With their blocks.


class Malformed(ValueError):
    """A program is put together wrongly."""


class Block(NamedTuple):
    arguments: tuple[int, ...]
    operations: list[Operation]  # Inside another operation, the last is a `yield`.


class Operation(NamedTuple):
    name: str
    operands: tuple[int, ...]
    results: tuple[int, ...]
    attributes: dict[str, Any]
    blocks: tuple[Block, ...] = ()


class Weight(NamedTuple):
    name: str
    spec: Spec
    is_trainable: bool


@dataclass
class Program:
    """Inputs are `data` operations, and outputs `fetch` operations."""

    operations: list[Operation] = field(default_factory=list)
    weights: dict[int, Weight] = field(default_factory=dict)

    def named(self, name: str) -> list[Operation]:
        return [operation for operation in self.operations if operation.name == name]

    def verify(self) -> None:
        """Raise unless each value is defined once, where its uses see it, and regions are whole."""
        _verify(Block(tuple(self.weights), self.operations), {ABSENT}, set())
        if self.named("yield") or not self.named("fetch"):
            raise Malformed("it has no outputs")

    def __str__(self) -> str:
        weights = (
            f"%{value}: {spec.dtype._label}{list(spec.shape)} = weight({name!r})"
            for value, (name, spec, _) in self.weights.items()
        )
        return "\n  ".join(["program", *weights, *_lines(self.operations)])


def walk(operations: list[Operation]) -> Iterator[Operation]:
    """All of them, with those that they contain."""
    for operation in operations:
        yield operation
        for block in operation.blocks:
            yield from walk(block.operations)


def _verify(block: Block, visible: set[int], defined: set[int]) -> None:
    own: set[int] = set()

    def define(values: Iterable[int]) -> None:
        for value in filter(None, values):  # A result may be absent too.
            if value in defined:
                raise Malformed(f"it defines the value {value} twice")
            for known in (defined, visible, own):
                known.add(value)

    define(block.arguments)
    for name, operands, results, _, blocks in block.operations:
        if unseen := [value for value in operands if value not in visible]:
            raise Malformed(f"{name[:40]} uses the value {unseen[0]}, which is undefined")
        if len(blocks) != STRUCTURAL.get(name, 0):
            raise Malformed(f"{name[:40]} has {len(blocks)} blocks")
        if len({"fetch": operands, "data": results}.get(name, [None])) != 1:
            raise Malformed(f"{name} must have one value")
        for inner in blocks:
            names = [each.name for each in inner.operations]
            if {"data", "fetch"} & {*names} or "yield" in names[:-1] or not operands:
                raise Malformed(f"the blocks of {name} are malformed")
            _verify(inner, visible, defined)
        define(results)
    visible -= own


def _values(values: Iterable[int]) -> list[str]:
    return ["None" if value == ABSENT else f"%{value}" for value in values]


def _lines(operations: list[Operation]) -> Iterator[str]:
    for name, operands, results, attributes, blocks in operations:
        settings = (f"{key}={brief(value)}" for key, value in attributes.items())
        call = f"{name}({', '.join([*_values(operands), *settings])})"
        yield f"{', '.join(_values(results))} = {call}" if results else call
        for block in blocks:
            yield f"  block({', '.join(_values(block.arguments))})"
            yield from (f"    {line}" for line in _lines(block.operations))
