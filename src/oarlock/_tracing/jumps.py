"""The first step of the rewrite, after which every block runs to its end."""

from __future__ import annotations

import ast
import itertools
from typing import Any

from .regions import HIDDEN, RESULT, RETURNED
from .syntax import JUMPS, LOOPS, SCOPES, expression, holds, statements


class Jumps:
    """Turns `return`, `break` and `continue` into flags, and guards whatever follows them."""

    def __init__(self) -> None:
        self._count = itertools.count()
        self.stops: dict[ast.AST, str] = {}  # The flag that ends each loop.

    def _flag(self) -> str:
        return f"{HIDDEN}jump{next(self._count)}"

    def function(self, body: list[ast.stmt]) -> list[ast.stmt]:
        if not holds((s for s in body if not isinstance(s, ast.Return)), ast.Return):
            return self.block(body, [], None)
        done, end = RETURNED, body[-1]
        lowered = self.block([*body, *statements(end, "return")], [], done)
        return statements(end, f"{done} = False\nBODY\nreturn @.load({RESULT})", BODY=lowered)

    def block(self, body: list[Any], loops: list[tuple[str, str]], done: str | None) -> list[Any]:
        """`loops` has the flags that stop each enclosing loop, and that skip the rest of it."""
        for position, statement in enumerate(body):
            if self._can_jump(statement, done):
                lowered = [*body[:position], *self._lowered(statement, loops, done)]
                rest = [] if isinstance(statement, JUMPS) else body[position + 1 :]
                return lowered + self._unless(loops[-1][1] if loops else done, rest, loops, done)
            body[position : position + 1] = [self._in_place(statement, loops, done)]
        return body

    def _in_place(self, statement: Any, loops: list[tuple[str, str]], done: str | None) -> Any:
        """A statement that no jump leaves, although loops inside it may have their own."""
        if not holds([statement], ast.Break, ast.Continue):
            return statement
        return statements(statement, "if True:\n BODY", BODY=self._lowered(statement, loops, done))[
            0
        ]

    @staticmethod
    def _can_jump(statement: Any, done: str | None) -> bool:
        def leaves(node: ast.AST) -> bool:
            if isinstance(node, SCOPES):
                return False
            inner = node.orelse if isinstance(node, LOOPS) else ast.iter_child_nodes(node)
            return isinstance(node, (ast.Break, ast.Continue)) or any(map(leaves, inner))

        return leaves(statement) or (done is not None and holds([statement], ast.Return))

    def _unless(self, flag: str | None, body: list[Any], *context: Any) -> list[Any]:
        if not body:
            return []
        return statements(body[0], f"if not {flag}:\n BODY", BODY=self.block(body, *context))

    def _lowered(self, node: Any, loops: list[tuple[str, str]], done: str | None) -> list[Any]:
        if isinstance(node, ast.Return):
            flags = " = ".join([str(done), *itertools.chain(*loops)])
            value = node.value or expression(node, "None")
            return statements(node, f"{RESULT} = VALUE\n{flags} = True", VALUE=value)
        if isinstance(node, (ast.Break, ast.Continue)):
            flags = " = ".join(loops[-1][isinstance(node, ast.Continue) :])
            return statements(node, f"{flags} = True")
        if isinstance(node, LOOPS):
            stop, skip = self._flag(), self._flag()
            self.stops[node], otherwise, node.orelse = stop, node.orelse, []
            body = self.block(node.body, [*loops, (stop, skip)], done)
            node.body = statements(node, f"{skip} = False\nBODY", BODY=body)
            start = statements(node, f"{stop} = {skip} = False")
            return [*start, node, *self._unless(stop, otherwise, loops, done)]
        jumps_first = any(self._can_jump(each, done) for each in getattr(node, "body", ()))
        for holder in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            for name in ("body", "orelse", "finalbody"):
                block = getattr(holder, name, None)
                if name == "orelse" and hasattr(node, "handlers") and jumps_first and block:
                    node.orelse = self._unless(loops[-1][1] if loops else done, block, loops, done)
                elif block:
                    setattr(holder, name, self.block(block, loops, done))
        return [node]
