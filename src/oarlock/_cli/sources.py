"""Finding a project's Python files and notebooks, and parsing as much of each as is Python."""

from __future__ import annotations

import ast
import contextlib
import json
import os
import re
import tokenize
import warnings
from collections.abc import Iterator
from pathlib import Path

_SUFFIXES = (".py", ".ipynb")
_SKIPPED_FOLDERS = ("__pycache__", "node_modules", "site-packages")
_MAGIC = re.compile(
    r"^([ \t]*)(?:[%!?]|\w+[ \t]*=[ \t]*[%!]|[\w.]+\?+$)(?:.*\\\n)*.*", re.MULTILINE
)
_PYTHON_CELLS = ("%%time", "%%capture", "%%prun", "%%writefile")
_REPAIRS = 50


def _text(path: Path) -> str:
    """The file as Python would decode it or, failing that, with its ASCII intact."""
    with contextlib.suppress(SyntaxError, UnicodeError, LookupError), tokenize.open(path) as file:
        return file.read()
    data = path.read_bytes()
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", "replace")


def _sources(path: Path) -> Iterator[tuple[str, str]]:
    """The place and the Python text of a file, or of each code cell of a notebook."""
    if path.suffix != ".ipynb":
        yield str(path), _text(path)
        return
    for number, cell in enumerate(json.loads(path.read_bytes())["cells"], 1):
        text = "".join(cell["source"])
        is_python = not text.startswith("%%") or text.startswith(_PYTHON_CELLS)
        if cell["cell_type"] == "code" and is_python:
            yield f"{path}:cell {number}", text


def _parse(place: str, text: str, problems: list[str]) -> ast.Module:
    """The tree of `text`, without the lines that are not Python."""

    def without_magic(found: re.Match[str]) -> str:
        return f"{found[1]}pass" + "\n" * found[0].count("\n")

    lines, first = re.split(r"\r\n?|\n", text.replace("\0", "")), None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if ":cell " in place:
            with contextlib.suppress(SyntaxError):
                return ast.parse("\n".join(lines))
            lines = _MAGIC.sub(without_magic, "\n".join(lines)).split("\n")
        for _ in range(_REPAIRS):
            try:
                tree = ast.parse("\n".join(lines))
                break
            except SyntaxError as error:
                first = first or error
                at = min(error.lineno or 1, len(lines)) - 1
                indent = re.match(r"\s*", lines[at])[0]  # type: ignore[index]
                patch = "if 1:" if lines[at].rstrip().endswith(":") else "pass"
                lines[at] = "" if lines[at] == indent + patch else indent + patch
        else:
            tree = _line_by_line(text)
    if first is not None:
        problems.append(f"{place}:{first.lineno}: read only in part: {first.msg}")
    return tree


def _line_by_line(text: str) -> ast.Module:
    """The last resort: each line that is a statement by itself, or else its dotted names."""
    body: list[ast.stmt] = []
    for number, line in enumerate(text.split("\n")):
        names = re.findall(r"(?<![\w.])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+", line.partition("#")[0])
        for candidate in (line.strip(), ";".join(names)):
            with contextlib.suppress(SyntaxError, ValueError):
                body += ast.increment_lineno(ast.parse(candidate), number).body
                break
    return ast.Module(body, [])


def trees_of(path: Path, problems: list[str]) -> list[tuple[str, ast.Module]]:
    """The place and the tree of a file, or of each code cell. What is skipped joins `problems`."""
    return [(place, _parse(place, text, problems)) for place, text in _sources(path)]


def files_under(root: Path, problems: list[str]) -> Iterator[Path]:
    if not root.is_dir():
        yield root
        return
    for folder, folders, names in os.walk(root, onerror=lambda error: problems.append(str(error))):
        folders[:] = [
            name
            for name in sorted(folders)
            if not (name.startswith(".") or name in _SKIPPED_FOLDERS)
            and not os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
        ]
        paths = (Path(folder, name) for name in sorted(names) if name.endswith(_SUFFIXES))
        yield from filter(Path.is_file, paths)
