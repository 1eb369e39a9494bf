"""The list of Paddle's passes, which programs edit to work round its optimiser."""

from __future__ import annotations

from collections.abc import Iterable


class PassBuilder:
    """It remembers names. The lists start empty, because Oarlock runs none of Paddle's passes."""

    def __init__(self) -> None:
        self._passes: list[str] = []
        self._analyses: list[str] = []

    def all_passes(self) -> list[str]:
        return list(self._passes)

    def set_passes(self, names: Iterable[str]) -> None:
        self._passes = list(names)

    def append_pass(self, name: str) -> None:
        self._passes.append(name)

    def insert_pass(self, index: int, name: str) -> None:
        self._passes.insert(index, name)

    def delete_pass(self, name: str) -> None:
        self._passes = [each for each in self._passes if each != name]

    def analysis_passes(self) -> list[str]:
        return list(self._analyses)

    def append_analysis_pass(self, name: str) -> None:
        self._analyses.append(name)

    def turn_on_debug(self) -> None:
        """There is no graph to draw between passes. `oarlock model --program` prints the model."""

    def debug_string(self) -> str:
        return "Passes to apply:\n" + "".join(f"  - {name}\n" for name in self._passes)
