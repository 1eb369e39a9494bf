"""Looking into syntax trees, and making new ones from templates."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .regions import HIDDEN

RUNTIME = HIDDEN + "runtime"
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
LOOPS = (ast.For, ast.While)
JUMPS = (ast.Return, ast.Break, ast.Continue)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def within(nodes: Iterable[ast.AST], opaque: tuple[type, ...] = ()) -> Iterator[ast.AST]:
    """`nodes` and what they hold, without entering other scopes or the classes in `opaque`."""
    waiting, closed = [*nodes][::-1], (*SCOPES, *opaque)
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, closed):
            waiting += [*ast.iter_child_nodes(node)][::-1]


def holds(nodes: Iterable[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in within(nodes))


def assigned(nodes: Sequence[ast.AST]) -> list[str]:
    names = [node.target.id for node in within(nodes) if isinstance(node, ast.NamedExpr)]
    for node in within(nodes, _COMPREHENSIONS):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.MatchMapping):
            names += filter(None, [node.rest])
        elif isinstance(node, (*SCOPES, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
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


def statements(like: ast.AST, template: str, **parts: Any) -> list[Any]:
    """`template` at the place of `like`, with nodes or lists of statements for some names."""
    tree = ast.parse(template.replace("@.", f"{RUNTIME}."))
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            node.lineno = node.end_lineno = like.lineno  # type: ignore[attr-defined]
            node.col_offset = node.end_col_offset = 0  # type: ignore[attr-defined]
    return _Substitute(parts).visit(tree).body


def expression(like: ast.AST, template: str, **parts: Any) -> Any:
    return statements(like, template, **parts)[0].value


def deferred(node: ast.expr) -> Any:
    """An f-string as a template and its values. Anything else stays as it is."""
    if not isinstance(node, ast.JoinedStr):
        return node
    values = []

    def template(part: Any) -> str:
        if isinstance(part, ast.JoinedStr):
            return "".join(map(template, part.values))
        if isinstance(part, ast.Constant):
            return str(part.value).replace("{", "{{").replace("}", "}}")
        values.append(part.value)
        conversion = f"!{chr(part.conversion)}" if part.conversion > 0 else ""
        return f"{{{conversion}:{template(part.format_spec) if part.format_spec else ''}}}"

    call = expression(node, "@.text(TEMPLATE)", TEMPLATE=ast.Constant(template(node)))
    call.args += values
    return call
