"""From a function to its source, and from that, rewritten, to a function with the same closure."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any

from .._core.frames import sources_of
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


def _compiled(
    node: Any, owner: str, code: types.CodeType, extra: tuple[str, ...]
) -> types.CodeType:
    """`node` in a scope that gives it the free variables of `code`, inside the class `owner`."""
    node = copy.copy(node)
    node.args = copy.deepcopy(node.args)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in ast.walk(node.args):
        argument.annotation = None  # type: ignore[attr-defined]
    node.decorator_list, node.returns, node.name = [], None, f"{RUNTIME}_function"
    node.type_params = []
    outer = ast.parse(f"class {owner}:\n def scope({', '.join([*code.co_freevars, *extra])}): pass")
    outer.body[0].body[0].body = [ast.Expr(node) if isinstance(node, ast.Lambda) else node]  # type: ignore[attr-defined]
    found = compile(ast.fix_missing_locations(outer), code.co_filename, "exec", dont_inherit=True)
    for _ in range(3):
        found = _codes_in(found)[-1]
    if sys.version_info >= (3, 11):
        found = found.replace(co_qualname=code.co_qualname)
    return found.replace(co_name=code.co_name)


def _exactly(constant: Any) -> Any:
    return set(map(repr, constant)) if type(constant) is frozenset else repr(constant)


def _instructions(code: types.CodeType) -> list[Any]:
    """All that `code` does. The names of inner functions depend on where it was compiled."""
    constants = [
        _instructions(each) if isinstance(each, types.CodeType) else _exactly(each)
        for each in code.co_consts
        if not (isinstance(each, str) and "<locals>" in each)
    ]
    handlers = getattr(code, "co_exceptiontable", None)
    return [code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants, handlers]


def _is_the_lambda(node: Any, owner: str, code: types.CodeType) -> bool:
    """Tells apart those on one line."""
    if sys.version_info < (3, 11):
        return _instructions(_compiled(node, owner, code, ())) == _instructions(code)
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    places = ((line, column) for line, _, column, _ in code.co_positions() if column)
    return all(start <= place <= end for place in places)


def _functions_in(node: ast.AST, owner: str = "_") -> Iterator[tuple[Any, str]]:
    """Outer ones first, each with its class, which decides how `__private` names are spelled."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.FunctionDef, ast.Lambda)):
            yield child, owner
        yield from _functions_in(child, child.name if isinstance(child, ast.ClassDef) else owner)


@functools.lru_cache(maxsize=32)
def _functions_compiled(source: str) -> list[types.CodeType]:
    with warnings.catch_warnings(), contextlib.suppress(SyntaxError):  # A notebook's `await`.
        warnings.simplefilter("ignore")
        found = [compile(source, "", "exec", dont_inherit=True)]
        for code in found:
            found += _codes_in(code)
        return found
    return []


def _came_from(code: types.CodeType, source: str, node: Any, owner: str) -> bool:
    """A file is compiled whole, and a notebook's cell one statement at a time."""
    place = (code.co_name, code.co_firstlineno)
    twins = [c for c in _functions_compiled(source) if (c.co_name, c.co_firstlineno) == place]
    return _instructions(code) in map(_instructions, [*twins, _compiled(node, owner, code, ())])


def _definition(code: types.CodeType, namespace: dict[str, Any]) -> tuple[Any, str] | None:
    """The node that `code` was compiled from, and its class, if that text can still be had."""
    for source in sources_of(code.co_filename, namespace):
        tree = _parsed(source)
        candidates = [
            (node, owner)
            for node, owner in (_functions_in(tree) if tree else ())
            if getattr(node, "name", "<lambda>") == code.co_name
            and min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
            == code.co_firstlineno
        ]
        for node, owner in reversed(candidates):  # The innermost that fits.
            if len(candidates) > 1 and not _is_the_lambda(node, owner, code):
                continue
            is_rewritten_by_pytest = "@py_builtins" in namespace
            if is_rewritten_by_pytest or _came_from(code, source, node, owner):
                return node, owner
    return None


_rewritten: dict[tuple[types.CodeType, str], types.CodeType | None] = {}


def rewritten(function: types.FunctionType, runtime: types.ModuleType) -> Any:
    """A function that does the same through `runtime`, or None if there is no source."""
    code = function.__code__
    key = (code, code.co_filename)
    if key not in _rewritten:
        node, owner = _definition(code, function.__globals__) or (None, "")
        if node is not None:
            node = rewrite(copy.deepcopy(node), "__class__" in code.co_freevars)
        _rewritten[key] = None if node is None else _compiled(node, owner, code, (RUNTIME,))
    new = _rewritten[key]
    if new is None:
        return None
    cells = dict(zip(code.co_freevars, function.__closure__ or ()))
    cells[RUNTIME] = types.CellType(runtime)
    closure = tuple(cells[name] for name in new.co_freevars)
    result = types.FunctionType(new, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result
