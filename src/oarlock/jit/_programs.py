"""The programs of converted functions and loaded models, for code that looks through them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._ir.program import Operation, Program, walk

_DIALECTS = {"combine": "builtin.combine", "pick": "builtin.slice", "unpack": "builtin.split"}


class Value(NamedTuple):
    """An input or an output. It belongs to one view, and not to that view's clones."""

    owner: ProgramView
    number: int
    name: str


@dataclass(frozen=True)
class OperationView:
    _operation: Operation

    @property
    def type(self) -> str:
        return self._operation.name

    def name(self) -> str:
        return _DIALECTS.get(self.type, f"pd_op.{self.type}")

    def attrs(self) -> dict[str, Any]:
        return dict(self._operation.attributes)


class BlockView(NamedTuple):
    ops: list[OperationView]


class ProgramView:
    """A program that can be read and pruned, and not run or extended."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def __str__(self) -> str:
        return str(self._program)

    @property
    def blocks(self) -> list[BlockView]:
        outermost = self._program.operations
        inner = (block.operations for each in walk(outermost) for block in each.blocks)
        return [BlockView(list(map(OperationView, each))) for each in (outermost, *inner)]

    @property
    def num_blocks(self) -> int:
        return len(self.blocks)

    def global_block(self) -> BlockView:
        return self.blocks[0]

    def clone(self) -> ProgramView:
        return ProgramView(self._program)

    def _prune(self, targets: Sequence[Value]) -> ProgramView:
        """The operations that compute those of `targets` that are this program's own."""
        needed, kept = {each.number for each in targets if each.owner is self}, []
        for operation in reversed(self._program.operations):
            if not needed.isdisjoint(operation.results):
                needed.update(value for each in walk([operation]) for value in each.operands)
                kept.append(operation)
        weights = {value: each for value, each in self._program.weights.items() if value in needed}
        return ProgramView(Program(kept[::-1], weights))


class ConcreteProgram:
    """What `jit.save` would write for a converted function."""

    def __init__(self, program: Program) -> None:
        self.main_program = view = ProgramView(program)
        self.inputs = [
            Value(view, each.results[0], each.attributes["name"]) for each in program.named("data")
        ]
        self.outputs = [
            Value(view, each.operands[0], each.attributes["name"])
            for each in program.named("fetch")
        ]
