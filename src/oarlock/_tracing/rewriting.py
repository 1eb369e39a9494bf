"""Rewriting a function so that its control flow, calls and assignments go through `runtime`.

The rewrite is dull on purpose. Whether anything depends on a tensor is decided as it runs.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .regions import HIDDEN, RESULT, RETURNED

RUNTIME = HIDDEN + "runtime"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOPS = (ast.For, ast.While)
_JUMPS = (ast.Return, ast.Break, ast.Continue)
_READS_ITS_FRAME = {"locals", "globals", "vars", "eval", "exec", "dir"}


def _within(nodes: Iterable[ast.AST], opaque: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """`nodes` and what they hold, without entering other scopes or the classes in `opaque`."""
    for node in nodes:
        yield node
        if not isinstance(node, (*_SCOPES, *opaque)):
            yield from _within(ast.iter_child_nodes(node), opaque)


def _holds(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in _within(nodes))


def _assigned(nodes: Sequence[ast.AST]) -> list[str]:
    names = [node.target.id for node in _within(nodes) if isinstance(node, ast.NamedExpr)]
    for node in _within(nodes, _COMPREHENSIONS):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping):
            names += filter(None, [node.rest])
        elif isinstance(node, (*_SCOPES, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
            names += filter(None, [getattr(node, "name", None)])
    return list(dict.fromkeys(names))


class _Substitute(ast.NodeTransformer):
    def __init__(self, parts: dict[str, Any]) -> None:
        self.parts = parts

    def visit_Name(self, node: ast.Name) -> Any:
        return self.parts.get(node.id, node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        part = self.parts.get(getattr(node.value, "id", ""))
        return part if isinstance(part, list) else self.generic_visit(node)


def _statements(like: ast.AST, template: str, **parts: Any) -> list[Any]:
    """`template` at the place of `like`, with nodes or lists of statements for some names."""
    tree = ast.parse(template.replace("@.", f"{RUNTIME}."))
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            node.lineno = node.end_lineno = like.lineno  # type: ignore[attr-defined]
            node.col_offset = node.end_col_offset = 0  # type: ignore[attr-defined]
    return _Substitute(parts).visit(tree).body


def _expression(like: ast.AST, template: str, **parts: Any) -> Any:
    return _statements(like, template, **parts)[0].value


class _Jumps:
    """Turns `return`, `break` and `continue` into flags, and guards whatever follows them."""

    def __init__(self) -> None:
        self._count = itertools.count()
        self.stops: dict[ast.AST, str] = {}  # The flag that ends each loop.

    def _flag(self) -> str:
        return f"{HIDDEN}jump{next(self._count)}"

    def function(self, body: list[ast.stmt]) -> list[ast.stmt]:
        if not _holds((s for s in body if not isinstance(s, ast.Return)), ast.Return):
            return self.block(body, [], None)
        done, end = RETURNED, body[-1]
        lowered = self.block([*body, *_statements(end, "return")], [], done)
        return _statements(end, f"{done} = False\nBODY\nreturn @.load({RESULT})", BODY=lowered)

    def block(self, body: list[Any], loops: list[tuple[str, str]], done: str | None) -> list[Any]:
        """`loops` has the flags that stop each enclosing loop, and skip the rest of its body."""
        for position, statement in enumerate(body):
            if self._can_jump(statement, done):
                lowered = [*body[:position], *self._lowered(statement, loops, done)]
                rest = [] if isinstance(statement, _JUMPS) else body[position + 1 :]
                return lowered + self._unless(loops[-1][1] if loops else done, rest, loops, done)
            body[position : position + 1] = [self._in_place(statement, loops, done)]
        return body

    def _in_place(self, statement: Any, loops: list[tuple[str, str]], done: str | None) -> Any:
        """A statement that no jump leaves, although loops inside it may have their own."""
        if not _holds([statement], ast.Break, ast.Continue):
            return statement
        return _statements(
            statement, "if True:\n BODY", BODY=self._lowered(statement, loops, done)
        )[0]

    @staticmethod
    def _can_jump(statement: Any, done: str | None) -> bool:
        def leaves(node: ast.AST) -> bool:
            if isinstance(node, _SCOPES):
                return False
            inner = node.orelse if isinstance(node, _LOOPS) else ast.iter_child_nodes(node)
            return isinstance(node, (ast.Break, ast.Continue)) or any(map(leaves, inner))

        return leaves(statement) or (done is not None and _holds([statement], ast.Return))

    def _unless(self, flag: str | None, body: list[Any], *context: Any) -> list[Any]:
        if not body:
            return []
        return _statements(body[0], f"if not {flag}:\n BODY", BODY=self.block(body, *context))

    def _lowered(self, node: Any, loops: list[tuple[str, str]], done: str | None) -> list[Any]:
        if isinstance(node, ast.Return):
            flags = " = ".join([str(done), *itertools.chain(*loops)])
            value = node.value or _expression(node, "None")
            return _statements(node, f"{RESULT} = VALUE\n{flags} = True", VALUE=value)
        if isinstance(node, (ast.Break, ast.Continue)):
            flags = " = ".join(loops[-1][isinstance(node, ast.Continue) :])
            return _statements(node, f"{flags} = True")
        if isinstance(node, _LOOPS):
            stop, skip = self._flag(), self._flag()
            self.stops[node], otherwise, node.orelse = stop, node.orelse, []
            body = self.block(node.body, [*loops, (stop, skip)], done)
            node.body = _statements(node, f"{skip} = False\nBODY", BODY=body)
            start = _statements(node, f"{stop} = {skip} = False")
            return [*start, node, *self._unless(stop, otherwise, loops, done)]
        jumps_first = any(self._can_jump(each, done) for each in getattr(node, "body", ()))
        for holder in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            for name in ("body", "orelse", "finalbody"):
                statements = getattr(holder, name, None)
                if name == "orelse" and hasattr(node, "handlers") and jumps_first and statements:
                    node.orelse = self._unless(
                        loops[-1][1] if loops else done, statements, loops, done
                    )
                elif statements:
                    setattr(holder, name, self.block(statements, loops, done))
        return [node]


class _Rewriter(ast.NodeTransformer):
    """Functions and classes defined inside are left alone. They are rewritten when called."""

    def __init__(self, function: ast.FunctionDef | ast.Lambda, has_class: bool) -> None:
        body = function.body if isinstance(function.body, list) else [function.body]
        self.declared = {
            name: type(node).__name__.lower()
            for node in _within(body)
            if isinstance(node, (ast.Global, ast.Nonlocal))
            for name in node.names
        }
        parameters = [*function.args.posonlyargs, *function.args.args]
        self.receiver = parameters[0].arg if parameters and has_class else None
        finals = (s for node in _within(body) for s in getattr(node, "finalbody", ()))
        reads_frame = any(
            getattr(node, "id", "") in _READS_ITS_FRAME - {"vars", "dir"} for node in _within(body)
        )
        self.has_regions = not (
            _holds(body, ast.Yield, ast.YieldFrom) or _holds(finals, *_JUMPS) or reads_frame
        )
        self.jumps = _Jumps()
        self.merged: set[str] = set()
        self._count = itertools.count()

    def function(self, body: list[ast.stmt]) -> list[ast.stmt]:
        first = body[0]
        if self.has_regions:
            body = self.jumps.function(body)
            regions = [node for node in _within(body) if isinstance(node, (ast.If, *_LOOPS))]
            self.merged = set(_assigned(regions)) - self.declared.keys()
        # An annotation makes a name local without giving it a value.
        header = [*self._declarations(), *(f"{name}: object" for name in sorted(self.merged))]
        return [*_statements(first, "\n".join(header)), *self._block(body)]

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
        return name, _statements(like, source, BODY=body)

    def _shared(self, nodes: Sequence[ast.AST]) -> list[str]:
        return [name for name in _assigned(nodes) if name not in self.declared]

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _SCOPES):
            return node
        simple = isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign))
        outer = [name for name in _assigned([node]) if name in self.declared] if simple else []
        notes = [_statements(node, f"@.will_assign(lambda: {name}, {name!r})")[0] for name in outer]
        return [*notes, super().visit(node)] if notes else super().visit(node)

    def visit_Global(self, node: ast.AST) -> Any:
        return _statements(node, "pass")

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:
            return _statements(node, "pass")[0]
        return self.generic_visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        name = getattr(node.target, "id", None)
        if name not in self.merged:
            return node
        return _statements(node, f"if True:\n @.load({name}, {name!r})\n BODY", BODY=[node])[0]

    def visit_Name(self, node: ast.Name) -> Any:
        is_checked = node.id in self.merged and not node.id.startswith(HIDDEN)
        if is_checked and isinstance(node.ctx, ast.Load):
            return _expression(node, f"@.load(VALUE, {node.id!r})", VALUE=node)
        return node

    def visit_Attribute(self, node: ast.Attribute | ast.Subscript) -> Any:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = _expression(node, "@.target(VALUE)", VALUE=node.value)
        elif isinstance(node, ast.Subscript):
            node.value = _expression(node, "@.indexed(VALUE)", VALUE=node.value)
        return node

    visit_Subscript = visit_Attribute

    def visit_match_case(self, node: ast.match_case) -> Any:
        node.body, node.guard = self._block(node.body), node.guard and self.visit(node.guard)
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        name = getattr(node.func, "id", None)
        if name == "super" and not node.args and self.receiver:
            return _expression(node, f"super(__class__, {self.receiver})")
        is_ours = getattr(getattr(node.func, "value", None), "id", None) == RUNTIME
        self.generic_visit(node)
        if name not in _READS_ITS_FRAME and not is_ours:
            node.func = _expression(node.func, "@.callee(VALUE)", VALUE=node.func)
        return node

    def _can_wait(self, *nodes: ast.AST) -> bool:
        """Whether they mean the same inside a lambda."""
        return self.has_regions and not _holds(nodes, ast.NamedExpr, ast.Await)

    def _test(self, node: ast.expr) -> Any:
        """`node` where only its truth matters."""
        if isinstance(node, ast.BoolOp) and self._can_wait(node):
            return self._chained(node, list(map(self._test, node.values)))
        return _expression(node, "@.truth(VALUE)", VALUE=self.visit(node))

    def _chained(self, node: ast.BoolOp, values: list[Any]) -> Any:
        if len(values) == 1:
            return values[0]
        template = f"@.{'both' if isinstance(node.op, ast.And) else 'either'}(A, lambda: B)"
        return _expression(node, template, A=values[0], B=self._chained(node, values[1:]))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if not self._can_wait(node):
            return self.generic_visit(node)
        return self._chained(node, list(map(self.visit, node.values)))

    def visit_Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) == 1 or not self._can_wait(node):
            return self.generic_visit(node)
        middle = f"{HIDDEN}middle{next(self._count)}"
        name = _expression(node, middle)
        first = ast.copy_location(ast.Compare(self.visit(node.left), node.ops[:1], [name]), node)
        rest = ast.copy_location(ast.Compare(name, node.ops[1:], node.comparators[1:]), node)
        template = f"(lambda {middle}: @.both(FIRST, lambda: REST))(MIDDLE)"
        value = self.visit(node.comparators[0])
        return _expression(node, template, FIRST=first, REST=self.visit(rest), MIDDLE=value)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return _expression(node, "@.negation(VALUE)", VALUE=self._test(node.operand))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not self._can_wait(node):
            return self.generic_visit(node)
        parts = {
            "TEST": self._test(node.test),
            "A": self.visit(node.body),
            "B": self.visit(node.orelse),
        }
        return _expression(node, "@.choose(TEST, lambda: A, lambda: B)", **parts)

    def visit_Assert(self, node: ast.Assert) -> Any:
        if not self._can_wait(node):
            return self.generic_visit(node)
        message = self.visit(node.msg) if node.msg else _expression(node, "None")
        test = self._test(node.test) if isinstance(node.test, ast.BoolOp) else self.visit(node.test)
        return _statements(
            node, "if __debug__: @.check(TEST, lambda: TEXT)", TEST=test, TEXT=message
        )

    def visit_If(self, node: ast.If) -> Any:
        if (
            not self.has_regions
            or isinstance(node.test, ast.Constant)
            or _holds([node], ast.Return)
        ):
            return self.generic_visit(node)
        names = self._shared([*node.body, *node.orelse])
        first, yes = self._nested(node, self._block(node.body), names)
        second, no = self._nested(node, self._block(node.orelse), names)
        call = f"@.if_else(TEST, {first}, {second}, {names})"
        return [*yes, *no, *_statements(node, call, TEST=self._test(node.test))]

    def visit_While(self, node: ast.While) -> Any:
        if not self.has_regions:
            return self.generic_visit(node)
        names, stop = self._shared([node.test, *node.body]), self.jumps.stops.get(node)
        condition = _statements(node, "return TEST", TEST=self._test(node.test))
        first, test = self._nested(node, condition, names)
        second, body = self._nested(node, self._block(node.body), names)
        call = f"@.while_loop({first}, {second}, {names}, lambda: {stop or False})"
        return [*test, *body, *_statements(node, call), *self._block(node.orelse)]

    def visit_For(self, node: ast.For) -> Any:
        if not self.has_regions:
            return self.generic_visit(node)
        item, stop = HIDDEN + "item", self.jumps.stops.get(node)
        names = self._shared([node.target, *node.body])
        binding = ast.copy_location(ast.Assign([node.target], _expression(node, item)), node)
        name, body = self._nested(node, self._block([binding, *node.body]), names, item)
        call = f"@.for_loop(ITEMS, {name}, {names}, lambda: {stop or False})"
        return [
            *body,
            *_statements(node, call, ITEMS=self.visit(node.iter)),
            *self._block(node.orelse),
        ]


def rewrite(function: ast.FunctionDef | ast.Lambda, has_class: bool) -> None:
    rewriter = _Rewriter(function, has_class)
    if isinstance(function, ast.Lambda):
        function.body = rewriter.visit(function.body)
    else:
        function.body = rewriter.function(function.body)
