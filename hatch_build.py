"""Adds `paddle-stubs` to the wheel, which tells type checkers and editors what `paddle` is.

They do not run the import hook. So each public module gets a stub that imports its names from
where Oarlock defines them. The source is only parsed, so building needs none of its dependencies.
"""

from __future__ import annotations

import ast
import functools
import runpy
from collections.abc import Iterable, Iterator
from importlib.util import resolve_name
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE = Path(__file__).parent / "src"
FILES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(SOURCE.glob("oarlock/**/*.py"))
}

Origin = tuple[str, str]  # A module and a name in it. The empty name is the module itself.


def is_public(name: str) -> bool:
    return name == "__version__" or "._" not in f".{name}"


def is_package(module: str) -> bool:
    return FILES[module].name == "__init__.py"


@functools.cache
def statements(module: str) -> list[ast.stmt]:
    """Those at the top level, with what `if TYPE_CHECKING:` and the like hold."""
    body = ast.parse(FILES[module].read_bytes()).body
    return [each for node in body for each in (node.body if type(node) is ast.If else [node])]


def assigned(node: ast.stmt) -> Iterator[str]:
    if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        yield node.name
    elif isinstance(node, (ast.Assign, ast.AnnAssign)):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            for name in ast.walk(target):
                if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
                    yield name.id


def literal(module: str, name: str) -> Any:
    """The value of a module's variable, or None unless it is written out in one place."""
    nodes = [
        node
        for node in statements(module)
        if name in assigned(node)
        or (isinstance(node, ast.AugAssign) and ast.unparse(node.target) == name)
    ]
    try:
        (node,) = nodes
        return ast.literal_eval(node.value)
    except ValueError:
        return None


def starred(module: str) -> Iterable[str]:
    """The names that `from module import *` gives."""
    listed = literal(module, "__all__")
    return filter(is_public, bindings(module)) if listed is None else listed


@functools.cache
def bindings(module: str) -> dict[str, Origin]:
    """Where a module takes each of its names from, other libraries aside."""
    package = module if is_package(module) else module.rpartition(".")[0]
    found: dict[str, Origin] = {}
    for node in statements(module):
        found |= {name: (module, name) for name in assigned(node)}
        if isinstance(node, ast.ImportFrom) and node.level:
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                if alias.name == "*":
                    found |= {name: (source, name) for name in starred(source)}
                elif source == module:
                    found[alias.asname or alias.name] = f"{module}.{alias.name}", ""
                else:
                    found[alias.asname or alias.name] = source, alias.name
    return found


def origin(module: str, name: str) -> Origin:
    """Where the name is defined."""
    inner = f"{module}.{name}"
    source = bindings(module).get(name, (inner, "") if inner in FILES else (module, name))
    return source if source == (module, name) or not source[1] else origin(*source)


def exports(module: str) -> dict[str, Origin]:
    """A module's public names, without those that it imports only for its own use."""
    offered = set(bindings(module) if is_package(module) else starred(module))
    return {
        name: origin(module, name)
        for name, source in bindings(module).items()
        if is_public(name) and (name in offered or source[0] == module)
    }


def forwarded_modules() -> Iterator[tuple[str, str]]:
    """Each module that the import hook makes up, and the one whose names it shows."""
    tables = runpy.run_path(str(FILES["oarlock._compat.forwarding"]))
    inner = {package: names.split() for package, names in tables["_FLATTENED"].items()}
    for package, names in [*tables["_INNER"].items(), *inner.items()]:
        for name in names:
            path = f"{package}.{name}".lstrip(".")
            yield f"oarlock.{path}", f"oarlock.{tables['_home'](path)}".rstrip(".")


def namespaces() -> dict[str, dict[str, Origin]]:
    """Every public module, with the names that load on first use too."""
    found = {module: exports(module) for module in FILES if is_public(module)}
    made = {module: home for module, home in forwarded_modules() if module not in found}
    packages = found.keys() | made.keys()  # That of a feature which is left out has no stubs.
    made = {module: home for module, home in made.items() if module.rpartition(".")[0] in packages}
    for module, home in made.items():
        found[module] = {name: at for name, at in exports(home).items() if name != "__version__"}
    for module in sorted(found.keys() - {"oarlock"}):
        package, _, name = module.rpartition(".")
        if package in made or name not in found[package]:  # A function hides its module.
            found[package][name] = module, ""
    for path, home in literal("oarlock._compat.missing", "_HOMES").items():
        module, _, name = path.rpartition(".")
        found[module][name] = origin(home, name)
    return found


def import_line(name: str, module: str, original: str) -> str:
    if not original:
        if is_public(module):
            module = "paddle" + module.removeprefix("oarlock")
        module, _, original = module.rpartition(".")
    if name == original:
        return f"from {module} import {name} as {name}\n"
    # Under another name an import is private to the stub.
    return f"from {module} import {original} as _{name}\n{name} = _{name}\n"


def write_stubs(folder: Path) -> None:
    """Make `folder` the stub package."""
    found = namespaces()
    packages = {module.rpartition(".")[0] for module in found}
    for module, names in found.items():
        path = folder.joinpath(*module.split(".")[1:], "__init__" if module in packages else "")
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = [import_line(name, *names[name]) for name in sorted(names)]
        path.with_suffix(".pyi").write_bytes("".join(lines).encode())


class StubsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = TemporaryDirectory()
        write_stubs(Path(self._folder.name))
        build_data["force_include"][self._folder.name] = "paddle-stubs"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
