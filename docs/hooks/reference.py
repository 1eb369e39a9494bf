"""Adds the API reference to the site: a page for each namespace.

It is read from the imported package. Factories make a third of the API, so the source alone does
not have its signatures.
"""

import html
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

from mkdocs.structure.files import File

import oarlock
from oarlock.utils._unsupported import Unsupported

NAMES = runpy.run_path(str(Path(__file__).parents[2] / "hatch_build.py"))["namespaces"]()


def namespaces():
    """The public packages, and their modules down to `nn.init`. The outermost come first."""
    found = [oarlock]
    for package in found:
        depth = package.__name__.count(".")
        for _, name, is_package in pkgutil.iter_modules(getattr(package, "__path__", [])):
            if not name.startswith("_") and (is_package or depth < 2):
                found.append(importlib.import_module(f"{package.__name__}.{name}"))
    return found


def is_built(value):
    if inspect.isclass(value) and issubclass(value, Unsupported):
        return False
    return callable(value) and (getattr(value, "__module__", "") or "").startswith("oarlock")


def contents(module):
    """Its public functions and classes, by the same rule as the stubs for type checkers."""
    for name in sorted(NAMES[module.__name__], key=str.lower):
        if is_built(value := getattr(module, name, None)):
            yield name, value


def described(name, value):
    """Its signature and its docstring. Annotations are strings, and are shown without quotes."""
    try:
        signature = str(inspect.signature(value))
    except (TypeError, ValueError):
        signature = ""
    signature = re.sub(r"(: | -> )(['\"])(.*?)\2", r"\1\3", signature)
    signature = re.sub(r"<([^<>]*) at 0x\w+>", r"<\1>", re.sub(r"^\(self(, )?", "(", signature))
    text = inspect.cleandoc(value.__doc__ or "")
    return f"<p><code><b>{name}</b>{html.escape(signature)}</code></p>\n\n{text}\n"


def members(kind, homes):
    """The methods and properties that no other class of the reference has given it."""
    elsewhere = {x for base in kind.__mro__[1:] if id(base) in homes for x in base.__mro__}
    own = [base for base in kind.__mro__ if base not in elsewhere and is_built(base)]
    for name in sorted({name for base in own for name in vars(base) if name[0] != "_"}):
        if inspect.isroutine(value := getattr(kind, name, None)) or isinstance(value, property):
            yield described(f".{name}", value)


def on_files(files, config):
    pages = {"paddle" + x.__name__.removeprefix("oarlock"): x for x in namespaces()}
    homes = {}  # An object is described once, in the first namespace that has it.
    for page, module in pages.items():
        for name, value in contents(module):
            homes.setdefault(id(value), (page, name))
    for page in dict.fromkeys(page for page, _ in homes.values()):
        parts = [f"# {page}\n\n{pages[page].__doc__ or ''}\n"]
        for name, value in contents(pages[page]):
            parts.append(f"### `{name}` {{#{name}}}\n")
            home, original = homes[id(value)]
            if (home, original) != (page, name):
                parts.append(f"The same as [`{home}.{original}`]({home}.md#{original}).\n")
                continue
            parts.append(described(name, value))
            parts += members(value, homes) if inspect.isclass(value) else ()
        files.append(File.generated(config, f"reference/{page}.md", content="\n".join(parts)))
