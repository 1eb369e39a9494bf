"""The table in which libraries print their own counts of operations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._probe import print_table


class Table:
    def __init__(self, table_heads: Sequence[str]) -> None:
        self.table_heads = list(table_heads)
        self.data: list[list[Any]] = []

    def add_row(self, row_str: Sequence[Any]) -> None:
        if len(row_str) != len(self.table_heads):
            raise ValueError(f"add_row: expected {len(self.table_heads)} cells, but got {row_str}.")
        self.data.append(list(row_str))

    def print_table(self) -> None:
        print_table(self.table_heads, self.data)
