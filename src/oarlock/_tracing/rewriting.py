"""Rewriting a function so that its control flow, calls and assignments go through `runtime`.

The rewrite is dull on purpose. Whether anything depends on a tensor is decided as it runs.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Sequence
from typing import Any

from .jumps import Jumps
from .regions import HIDDEN
from .syntax import (
    JUMPS,
    LOOPS,
    RUNTIME,
    SCOPES,
    assigned,
    deferred,
    expression,
    holds,
    statements,
    within,
)

_EXHAUSTS = {"list", "sum", "tuple"}  # So a list can stand for the generator that they get.
_READS_ITS_FRAME = {"locals", "globals", "vars", "eval", "exec", "dir"}


class _Rewriter(ast.NodeTransformer):
    """Functions and classes defined inside are left alone. They are rewritten when called."""

    def __init__(self, function: ast.FunctionDef, has_class: bool) -> None:
        body = function.body
        self.declared = {
            name: type(node).__name__.lower()
            for node in within(body)
            if isinstance(node, (ast.Global, ast.Nonlocal))
            for name in node.names
        }
        parameters = [*function.args.posonlyargs, *function.args.args]
        self.receiver = parameters[0].arg if parameters and has_class else None
        finals = (s for node in within(body) for s in getattr(node, "finalbody", ()))
        reads_frame = any(
            getattr(node, "id", "") in _READS_ITS_FRAME - {"vars", "dir"} for node in within(body)
        )
        self.has_regions = not (
            holds(body, ast.Yield, ast.YieldFrom) or holds(finals, *JUMPS) or reads_frame
        )
        self.jumps = Jumps()
        self.merged: set[str] = set()
        self._hoisted: list[ast.stmt] = []
        self._count = itertools.count()

    def function(self, body: list[ast.stmt]) -> list[ast.stmt]:
        first, own = body[0], set()
        if self.has_regions:
            body = self.jumps.function(body)
            regions = [node for node in within(body) if isinstance(node, (ast.If, *LOOPS))]
            own = set(assigned(regions)) - self.declared.keys()
        self.merged |= own
        # An annotation makes a name local without giving it a value.
        header = [*self._declarations(), *(f"{name}: object" for name in sorted(own))]
        body = self._block(body)
        return [*statements(first, "\n".join(header)), *self._hoisted, *body]

    def _declarations(self) -> list[str]:
        return [f"{keyword} {name}" for name, keyword in self.declared.items()]

    def _block(self, body: list[Any]) -> list[Any]:
        return self.generic_visit(ast.Module(body, [])).body  # type: ignore[attr-defined]

    def _nested(
        self, like: Any, body: list[Any], names: list[str], parameter: str = ""
    ) -> tuple[str, list[Any]]:
        """The name and the definition of a function that shares `names` and runs `body`."""
        name = f"{HIDDEN}body{next(self._count)}"
        header = [*self._declarations(), *(f"nonlocal {each}" for each in names), "BODY", "pass"]
        source = "\n ".join([f"def {name}({parameter}):", *header])
        return name, statements(like, source, BODY=body)

    def _shared(self, nodes: Sequence[ast.AST]) -> list[str]:
        return [name for name in assigned(nodes) if name not in self.declared]

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, SCOPES):
            return node
        simple = isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign))
        outer = [name for name in assigned([node]) if name in self.declared] if simple else []
        notes = [statements(node, f"@.will_assign(lambda: {name}, {name!r})")[0] for name in outer]
        return [*notes, super().visit(node)] if notes else super().visit(node)

    def visit_Global(self, node: ast.AST) -> Any:
        return statements(node, "pass")

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:
            return statements(node, "pass")[0]
        return self.generic_visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        name = getattr(node.target, "id", None)
        if name not in self.merged:
            return node
        return statements(node, f"if True:\n @.load({name}, {name!r})\n BODY", BODY=[node])[0]

    def visit_Name(self, node: ast.Name) -> Any:
        is_checked = node.id in self.merged and not node.id.startswith(HIDDEN)
        if is_checked and isinstance(node.ctx, ast.Load):
            return expression(node, f"@.load(VALUE, {node.id!r})", VALUE=node)
        return node

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> Any:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = expression(node, "@.target(VALUE)", VALUE=node.value)
        elif isinstance(node, ast.Subscript):
            node.value = expression(node, "@.indexed(VALUE)", VALUE=node.value)
        elif getattr(node.value, "id", None) != RUNTIME and not node.attr.startswith("__"):
            node.value = expression(node, f"@.source(VALUE, {node.attr!r})", VALUE=node.value)
        return node

    visit_Subscript = visit_Attribute

    def visit_match_case(self, node: ast.match_case) -> Any:
        node.body, node.guard = self._block(node.body), node.guard and self.visit(node.guard)
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        name = getattr(node.func, "id", None)
        if name == "super" and not node.args and self.receiver:
            return expression(node, f"super(__class__, {self.receiver})")
        is_ours = getattr(getattr(node.func, "value", None), "id", None) == RUNTIME
        if name == "print":
            node.args = list(map(deferred, node.args))
        elif name in _EXHAUSTS and node.args and isinstance(node.args[0], ast.GeneratorExp):
            items = node.args[0]
            node.args[0] = ast.copy_location(ast.ListComp(items.elt, items.generators), items)
        self.generic_visit(node)
        if name not in _READS_ITS_FRAME and not is_ours:
            node.func = expression(node.func, "@.callee(VALUE)", VALUE=node.func)
        return node

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        """It becomes a function with loops, defined at the top."""
        if not self._can_wait(node) or any(each.is_async for each in node.generators):
            return self.generic_visit(node)
        name, items, first = (
            f"{HIDDEN}{what}{next(self._count)}" for what in ("make", "list", "in")
        )
        iterable, node.generators[0].iter = node.generators[0].iter, expression(node, first)
        body = statements(node, f"{items} = @.appended({items}, ITEM)", ITEM=node.elt)
        for each in reversed(node.generators):
            for condition in reversed(each.ifs):
                body = statements(condition, "if TEST:\n BODY", TEST=condition, BODY=body)
            body = [ast.copy_location(ast.For(each.target, each.iter, body, []), node)]
        source = f"def {name}({first}):\n {items} = []\n BODY\n return {items}"
        (function,) = statements(node, source, BODY=body)
        inner = _Rewriter(function, has_class=False)
        inner.receiver, inner.merged = self.receiver, self.merged - set(assigned(body))
        function.body = inner.function(function.body)
        self._hoisted.append(function)
        return expression(node, f"{name}(ITEMS)", ITEMS=self.visit(iterable))

    def visit_Try(self, node: ast.Try) -> Any:
        self.generic_visit(node)
        return [*statements(node, "@.will_handle()"), node] if node.handlers else node

    def _can_wait(self, *nodes: ast.AST) -> bool:
        """Whether they mean the same inside a lambda."""
        return self.has_regions and not holds(nodes, ast.NamedExpr, ast.Await)

    def _test(self, node: ast.expr) -> Any:
        """`node` where only its truth matters."""
        if isinstance(node, ast.BoolOp) and self._can_wait(node):
            return self._chained(node, list(map(self._test, node.values)))
        return expression(node, "@.truth(VALUE)", VALUE=self.visit(node))

    def _chained(self, node: ast.BoolOp, values: list[Any]) -> Any:
        if len(values) == 1:
            return values[0]
        template = f"@.{'both' if isinstance(node.op, ast.And) else 'either'}(A, lambda: B)"
        return expression(node, template, A=values[0], B=self._chained(node, values[1:]))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if not self._can_wait(node):
            return self.generic_visit(node)
        return self._chained(node, list(map(self.visit, node.values)))

    def visit_Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) == 1 or not self._can_wait(node):
            return self.generic_visit(node)
        middle = f"{HIDDEN}middle{next(self._count)}"
        name = expression(node, middle)
        first = ast.copy_location(ast.Compare(self.visit(node.left), node.ops[:1], [name]), node)
        rest = ast.copy_location(ast.Compare(name, node.ops[1:], node.comparators[1:]), node)
        template = f"(lambda {middle}: @.both(FIRST, lambda: REST))(MIDDLE)"
        value = self.visit(node.comparators[0])
        return expression(node, template, FIRST=first, REST=self.visit(rest), MIDDLE=value)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return expression(node, "@.negation(VALUE)", VALUE=self._test(node.operand))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not self._can_wait(node):
            return self.generic_visit(node)
        parts = {
            "TEST": self._test(node.test),
            "A": self.visit(node.body),
            "B": self.visit(node.orelse),
        }
        return expression(node, "@.choose(TEST, lambda: A, lambda: B)", **parts)

    def visit_Assert(self, node: ast.Assert) -> Any:
        if not self._can_wait(node):
            return self.generic_visit(node)
        message = self.visit(deferred(node.msg)) if node.msg else expression(node, "None")
        test = self._test(node.test) if isinstance(node.test, ast.BoolOp) else self.visit(node.test)
        return statements(
            node, "if __debug__: @.check(TEST, lambda: TEXT)", TEST=test, TEXT=message
        )

    def visit_If(self, node: ast.If) -> Any:
        if not self.has_regions or isinstance(node.test, ast.Constant) or holds([node], ast.Return):
            return self.generic_visit(node)
        names = self._shared([*node.body, *node.orelse])
        first, yes = self._nested(node, self._block(node.body), names)
        second, no = self._nested(node, self._block(node.orelse), names)
        call = f"@.if_else(TEST, {first}, {second}, {names})"
        return [*yes, *no, *statements(node, call, TEST=self._test(node.test))]

    def visit_While(self, node: ast.While) -> Any:
        if not self.has_regions:
            return self.generic_visit(node)
        names, stop = self._shared([node.test, *node.body]), self.jumps.stops.get(node)
        condition = statements(node, "return TEST", TEST=self._test(node.test))
        first, test = self._nested(node, condition, names)
        second, body = self._nested(node, self._block(node.body), names)
        call = f"@.while_loop({first}, {second}, {names}, lambda: {stop or False})"
        return [*test, *body, *statements(node, call), *self._block(node.orelse)]

    def visit_For(self, node: ast.For) -> Any:
        if not self.has_regions:
            return self.generic_visit(node)
        item, stop = HIDDEN + "item", self.jumps.stops.get(node)
        names = self._shared([node.target, *node.body])
        binding = ast.copy_location(ast.Assign([node.target], expression(node, item)), node)
        name, body = self._nested(node, self._block([binding, *node.body]), names, item)
        call = f"@.for_loop(ITEMS, {name}, {names}, lambda: {stop or False})"
        return [
            *body,
            *statements(node, call, ITEMS=self.visit(node.iter)),
            *self._block(node.orelse),
        ]


def rewrite(function: ast.FunctionDef | ast.Lambda, has_class: bool) -> ast.FunctionDef:
    if isinstance(function, ast.Lambda):
        source, arguments = "def _(): return VALUE", function.args
        function = statements(function, source, VALUE=function.body)[0]
        function.args = arguments
    assert isinstance(function, ast.FunctionDef)
    function.body = _Rewriter(function, has_class).function(function.body)
    return function
