"""From a function to its source, and from that, rewritten, to a function with the same closure."""

from __future__ import annotations

import ast
import copy
import functools
import linecache
import types
from typing import Any

from .rewriting import rewrite
from .syntax import RUNTIME


@functools.lru_cache(maxsize=32)
def _parsed(source: str) -> ast.Module | None:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def _codes_in(code: types.CodeType) -> list[types.CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]


def _compiled(node: Any, code: types.CodeType, extra: tuple[str, ...]) -> types.CodeType:
    """`node` in a scope that gives it the free variables of `code`, and its class's name."""
    node = copy.copy(node)
    node.args = copy.deepcopy(node.args)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in ast.walk(node.args):
        argument.annotation = None  # type: ignore[attr-defined]
    node.decorator_list, node.returns, node.name = [], None, f"{RUNTIME}_function"
    node.type_params = []
    scopes = code.co_qualname.split(".")[:-1]
    classes = [
        name
        for name, inner in zip(scopes, [*scopes[1:], ""])
        if "<" not in name and inner != "<locals>"
    ]
    owner = classes[-1] if classes else "_"  # It decides how `__private` names are spelled.
    outer = ast.parse(f"class {owner}:\n def scope({', '.join([*code.co_freevars, *extra])}): pass")
    outer.body[0].body[0].body = [ast.Expr(node) if isinstance(node, ast.Lambda) else node]  # type: ignore[attr-defined]
    found = compile(ast.fix_missing_locations(outer), code.co_filename, "exec", dont_inherit=True)
    for _ in range(3):
        found = _codes_in(found)[-1]
    return found.replace(co_name=code.co_name, co_qualname=code.co_qualname)


def _fingerprint(code: types.CodeType) -> tuple[Any, ...]:
    numbers = {each for each in code.co_consts if isinstance(each, (int, float))}
    return set(code.co_names), code.co_varnames[: code.co_argcount], numbers


def _definition(code: types.CodeType, namespace: dict[str, Any]) -> Any:
    """The node that `code` was compiled from, unless its file is missing or has changed."""
    tree = _parsed("".join(linecache.getlines(code.co_filename, namespace)))
    lines = {(line, column) for line, _, column, _ in code.co_positions() if column}
    candidates = [
        node
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, (ast.FunctionDef, ast.Lambda))
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
        == code.co_firstlineno
    ]
    for node in reversed(candidates):  # Of lambdas on one line, the innermost that fits.
        start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
        if len(candidates) > 1 and not all(start <= place <= end for place in lines):
            continue
        rewritten_by_pytest = "@py_builtins" in namespace
        if rewritten_by_pytest or _fingerprint(_compiled(node, code, ())) == _fingerprint(code):
            return node
    return None


_rewritten: dict[tuple[types.CodeType, str], types.CodeType | None] = {}


def rewritten(function: types.FunctionType, runtime: types.ModuleType) -> Any:
    """A function that does the same through `runtime`, or None if there is no source."""
    code = function.__code__
    key = (code, code.co_filename)
    if key not in _rewritten:
        node = copy.deepcopy(_definition(code, function.__globals__))
        if node is not None:
            node = rewrite(node, "__class__" in code.co_freevars)
        _rewritten[key] = node and _compiled(node, code, (RUNTIME,))
    new = _rewritten[key]
    if new is None:
        return None
    cells = dict(zip(code.co_freevars, function.__closure__ or ()))
    cells[RUNTIME] = types.CellType(runtime)
    closure = tuple(cells[name] for name in new.co_freevars)
    result = types.FunctionType(new, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result
