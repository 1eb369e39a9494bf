"""`oarlock check`: the Paddle names that a project uses and Oarlock lacks, found by reading it."""

from __future__ import annotations

import ast
import functools
import importlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from .._core.tensor import Tensor
from ..nn import Layer
from .sources import files_under, trees_of

_CAUGHT = {"AttributeError", "BaseException", "Exception", "ImportError", "ModuleNotFoundError"}


class Gap(NamedTuple):
    name: str  # Dotted, up to the first part that is missing.
    feature: str | None  # What it belongs to, if that is left out on purpose.


class Use(NamedTuple):
    gap: Gap
    where: str
    doubt: str  # Why the program may run all the same, if it may.


@dataclass
class Survey:
    files: int = 0
    used: set[str] = field(default_factory=set)
    missing: list[Use] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@functools.cache
def _missing_part(dotted: str) -> Gap | None:
    """The shortest prefix of `paddle.x.y` that Oarlock lacks."""
    found: Any = importlib.import_module("oarlock")
    path, *parts = dotted.split(".")
    for part in parts:
        hidden = sys.modules.get("oarlock" + path.removeprefix("paddle"))
        if hidden is not None and part in vars(hidden):  # A function may hide its module.
            found = hidden
        if not isinstance(found, (ModuleType, type)):
            return None
        path = f"{path}.{part}"
        try:
            found = getattr(found, part)
        except (AttributeError, ImportError) as error:
            return Gap(path, getattr(error, "feature", None))
        if isinstance(found, (ModuleType, type)) and "_feature" in vars(found):
            return Gap(path, found._feature)  # type: ignore[union-attr]
    return None


@functools.cache
def _missing_member(name: str) -> Gap | None:
    """The member of Paddle's Tensor or Layer that has this name, if Oarlock lacks it.

    Plain words such as `apply` are left out, because other classes have them too.
    """
    for owner in (Tensor, Layer):
        try:
            getattr(owner, name)
            return None
        except AttributeError as error:
            facts = vars(error)
            if "path" in facts and (facts["feature"] or "_" in name):
                return Gap(facts["path"], facts["feature"])
    return None


def _chain(node: ast.expr) -> tuple[ast.expr, list[str]]:
    """`a` and `["b", "c"]` from `a.b.c`."""
    names: list[str] = []
    while isinstance(node, ast.Attribute):
        names.insert(0, node.attr)
        node = node.value
    return node, names


def _is_paddle(dotted: str) -> bool:
    return dotted.partition(".")[0] == "paddle"


class _Reader(ast.NodeVisitor):
    """Follows what each variable stands for, in the order and the scopes that Python would."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._scopes: list[dict[str, str | None]] = [{}]  # None is anything but a Paddle name.
        self._probed: set[str] = set()
        self._guards = 0
        self._later: list[tuple[Any, list[dict[str, str | None]], str]] = []
        self._members: list[tuple[Gap, str]] = []
        self._own: set[str] = set()
        self._place = ""
        self._imports_paddle = False

    def read(self, parts: Iterable[tuple[str, ast.Module]]) -> None:
        for self._place, tree in parts:
            # In a file that was read line by line, any statement may be a return.
            for statement in tree.body:
                self.visit(statement)
        while self._later:  # A function's body sees the imports that follow its definition.
            function, scopes, self._place = self._later.pop(0)
            arguments = (node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg))
            self._scopes = [*scopes, dict.fromkeys(arguments)]
            self._visit_all(function.body if isinstance(function.body, list) else [function.body])
        for gap, where in self._members if self._imports_paddle else ():
            if gap.name.rpartition(".")[2] not in self._own:
                self._survey.missing.append(Use(gap, where, "if that is the type"))

    def _visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in filter(None, nodes):
            self.visit(node)
            if isinstance(node, (ast.Break, ast.Continue, ast.Raise, ast.Return)):
                break  # The rest of the block never runs.

    def generic_visit(self, node: ast.AST) -> None:
        for _, value in ast.iter_fields(node):
            children = value if isinstance(value, list) else [value]
            self._visit_all(child for child in children if isinstance(child, ast.AST))

    def _use(self, dotted: str, node: ast.stmt | ast.expr | ast.alias) -> None:
        self._imports_paddle = True
        self._survey.used.add(dotted)
        if gap := _missing_part(dotted):
            doubt = "guarded" if self._guards or gap.name in self._probed else ""
            self._survey.missing.append(Use(gap, f"{self._place}:{node.lineno}", doubt))

    def _meaning(self, node: ast.expr) -> str | None:
        root, names = _chain(node)
        for scope in reversed(self._scopes) if isinstance(root, ast.Name) else ():
            if root.id in scope:  # type: ignore[attr-defined]
                start = scope[root.id]  # type: ignore[attr-defined]
                return start and ".".join([start, *names])
        return None

    def _bind_import(self, variable: str, dotted: str) -> None:
        # A name that is missing is reported where it is imported, and not again at each use.
        known = _is_paddle(dotted) and _missing_part(dotted) is None
        if known or not self._guards or variable not in self._scopes[-1]:
            self._scopes[-1][variable] = dotted if known else None

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            if _is_paddle(alias.name):
                self._use(alias.name, alias)
            root = alias.name.partition(".")[0]
            self._bind_import(alias.asname or root, alias.name if alias.asname else root)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = "." * node.level + (node.module or "")
        for alias in node.names:
            dotted = module if alias.name == "*" else f"{module}.{alias.name}"
            if _is_paddle(module):
                self._use(dotted, alias)
            if alias.name != "*":
                self._bind_import(alias.asname or alias.name, dotted)
            elif _is_paddle(module) and not _missing_part(module):
                found = functools.reduce(getattr, module.split(".")[1:], __import__("oarlock"))
                names = getattr(found, "__all__", dir(found))
                self._scopes[-1].update({name: f"{module}.{name}" for name in names})

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self._scopes[-1][node.id] = None

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if not isinstance(node.ctx, ast.Load):  # Assigning adds the attribute.
            self._own.add(node.attr)
            self._probed.add(self._meaning(node) or "")
            self.visit(node.value)
        elif dotted := self._meaning(node):
            self._use(dotted, node)
        else:
            if gap := _missing_member(node.attr):
                self._members.append((gap, f"{self._place}:{node.lineno}"))
            self.visit(node.value)

    def visit_Assign(self, node: ast.Assign) -> None:
        dotted = self._meaning(node.value)
        self._visit_all([node.value, *node.targets])
        for target in node.targets:
            if dotted and isinstance(target, ast.Name) and not _missing_part(dotted):
                self._scopes[-1][target.id] = dotted

    def visit_Call(self, node: ast.Call) -> None:
        match node:
            case ast.Call(ast.Name("hasattr"), [owner, ast.Constant(str(name))]):
                self._probed.add(f"{self._meaning(owner)}.{name}")
                self._own.add(name)
            case ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name))]):
                if dotted := self._meaning(owner):
                    self._use(f"{dotted}.{name}", node)
        self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self._visit_all([node.test, node.body, node.orelse])

    def visit_Try(self, node: ast.Try) -> None:
        def catches(handler: ast.ExceptHandler) -> bool:
            names = {getattr(part, "id", None) for part in ast.walk(handler.type or handler)}
            reraises = isinstance(handler.body[-1], ast.Raise)
            return not reraises and (handler.type is None or bool(names & _CAUGHT))

        before = len(self._survey.missing)
        guarded = any(map(catches, node.handlers))
        self._guards += guarded
        self._visit_all(node.body)
        self._guards -= guarded
        fallback_is_idle = len(self._survey.missing) == before
        self._guards += fallback_is_idle
        bound = {name: dotted for name, dotted in self._scopes[-1].items() if dotted}
        self._visit_all(node.handlers)
        self._scopes[-1].update(bound if fallback_is_idle else {})
        self._guards -= fallback_is_idle
        self._visit_all(node.orelse)
        self._visit_all(node.finalbody)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._visit_all([*node.decorator_list, node.returns])
        self._own.add(node.name)
        self._scopes[-1][node.name] = None
        self.visit_Lambda(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self.visit(node.args)
        visible = [scope for scope in self._scopes if "<class>" not in scope]
        self._later.append((node, visible, self._place))

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_all([*node.decorator_list, *node.bases, *node.keywords])
        self._scopes.append({"<class>": None})
        self._visit_all(node.body)
        self._scopes.pop()
        self._scopes[-1][node.name] = None

    def visit_ListComp(self, node: Any) -> None:
        self._scopes.append({})
        self._visit_all(part for loop in node.generators for part in (loop.iter, loop))
        self._visit_all(getattr(node, part, None) for part in ("elt", "key", "value"))
        self._scopes.pop()

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp


def survey(roots: Sequence[Path]) -> Survey:
    """Read every Python file and notebook under `roots`. None of them is run or imported."""
    result = Survey()
    for path in dict.fromkeys(
        path for root in roots for path in files_under(root, result.problems)
    ):
        result.files += 1
        try:
            _Reader(result).read(trees_of(path, result.problems))
        except (OSError, ValueError, LookupError, TypeError, RecursionError, MemoryError) as error:
            result.problems.append(f"{path}: not read: {type(error).__name__}: {error}")
    return result


def report(result: Survey) -> Iterator[str]:
    """The lines to print: each missing name with its places, the sure ones first."""
    places = defaultdict(list)
    for use in dict.fromkeys(result.missing):
        places[use.doubt, use.gap].append(use.where)
    for (doubt, (name, feature)), wheres in sorted(places.items()):
        feature = (feature or "").partition(";")[0]
        notes = "; ".join(filter(None, [doubt, feature and f"not supported: {feature}"]))
        yield f"{name} ({notes})" if notes else name
        yield from (f"  {where}" for where in sorted(wheres, key=_natural))
    sure = sum(not doubt for doubt, _ in places)
    yield (
        f"Files read: {result.files}. Paddle names used: {len(result.used)}. Missing: {sure}. "
        f"Perhaps missing: {len(places) - sure}."
    )


def _natural(text: str) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text))]
