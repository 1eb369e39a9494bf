from __future__ import annotations

import linecache
import re

from .._compiler.journal import user_location


class TraceError(RuntimeError, ValueError):
    """Code that `full_graph=True` cannot convert."""

    @classmethod
    def at(cls, where: str | None, problem: str) -> TraceError:
        where = where or user_location()
        found = re.fullmatch(r"(.*), line (\d+)", where)
        line = linecache.getline(found[1], int(found[2])).strip() if found else ""
        return cls(f"{where}: {problem}" + (f"\n    {line}" if line else ""))


class Stale(Exception):
    """A script has met something that its trace took for granted, and that no longer holds."""

    is_harmless = False  # Nothing had been changed yet, so the call can begin again.

    def __init__(self, where: str, problem: str) -> None:
        super().__init__(f"{problem}, at {where}")
        self.where, self.problem = where, problem

    def as_error(self) -> TraceError:
        advice = "Keep it a tensor, or convert with full_graph=False."
        return TraceError.at(self.where, f"{self.problem}. {advice}")


class FailedAssertion(AssertionError, ValueError):
    """An `assert` on a tensor. Python raises the first kind; Paddle, converted, the other."""
