"""Models that a repository offers as the functions of its `hubconf.py`, which is run to find them.

`repo_dir` is a folder for the source "local", and `owner/name` or `owner/name:branch` for "github"
and "gitee". Those are downloaded into `HUB_DIR` once, or again with `force_reload`.
"""

from __future__ import annotations

import builtins
import contextlib
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from ._formats import checkpoint
from .device import device_guard
from .nn.functional._operands import check_choice
from .utils import _archives, _transfer
from .utils._files import draft_beside
from .utils._files.drafts import hidden_beside
from .utils._files.locks import locked

__all__ = ["help", "list", "load", "load_state_dict_from_url"]

HUB_DIR = os.path.expanduser(os.path.join("~", ".cache", "paddle", "hub"))

# The address of a branch's archive, and the default branch.
_SOURCES = {
    "github": ("https://github.com/{}/{}/archive/{}.zip", "main"),
    "gitee": ("https://gitee.com/{}/{}/repository/archive/{}.zip", "master"),
}
_REPOSITORY = re.compile(r"(\w[\w.-]*)/(\w[\w.-]*)(?::(\w[\w.+-]*(?:/\w[\w.+-]*)*))?")


def _downloaded(name: str, repository: str, source: str, force_reload: bool) -> Path:
    """A download that fails leaves the old copy."""
    if (match := _REPOSITORY.fullmatch(repository)) is None:
        raise ValueError(
            f"{name}: expected 'owner/name' or 'owner/name:branch', but got {repository!r}. For a "
            "folder, pass source='local'."
        )
    address, branch = _SOURCES[source]
    parts = match.groups(branch)
    folder = Path(HUB_DIR, "_".join(parts).replace("/", "_"))
    if folder.is_dir() and not force_reload:
        return folder
    with draft_beside(str(folder)) as draft:
        archive = Path(draft, "archive.zip")
        _transfer.fetch(address.format(*parts), archive, None)
        unpacked = Path(_archives.unpacked(archive))
        if not (unpacked / "hubconf.py").is_file():
            raise RuntimeError(f"{name}: {repository} has no hubconf.py.")
        with locked(hidden_beside(str(folder), "download")):
            if force_reload and folder.exists():
                folder.rename(Path(draft, ".replaced"))
            if not folder.exists():  # Another process may have been first.
                unpacked.rename(folder)
    return folder


@contextlib.contextmanager
def _hubconf(name: str, repo_dir: Any, source: str, force_reload: bool) -> Iterator[ModuleType]:
    """Meanwhile, the repository's other modules can be imported."""
    check_choice(name, "source", source, *_SOURCES, "local")
    folder = repo_dir if source == "local" else _downloaded(name, repo_dir, source, force_reload)
    path = Path(folder, "hubconf.py").absolute()
    spec = spec_from_file_location(path.stem, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise RuntimeError(f"{name}: {repo_dir} has no hubconf.py.")
    sys.path.insert(0, str(path.parent))
    sys.modules[spec.name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        yield module
    finally:
        sys.modules.pop(spec.name, None)
        sys.path.remove(str(path.parent))


def _entries(module: ModuleType) -> builtins.list[str]:
    return [key for key in dir(module) if callable(getattr(module, key)) and key[0] != "_"]


def _entry(name: str, module: ModuleType, model: str) -> Callable[..., Any]:
    if not isinstance(model, str):
        raise ValueError(f"{name}: model must be the name of a function, but got {model!r}.")
    if not callable(entry := getattr(module, model, None)):
        raise RuntimeError(f"{name}: hubconf.py has no {model!r}. It offers {_entries(module)}.")
    return entry


def _is_installed(package: str) -> bool:
    try:
        return package in sys.modules or find_spec(package) is not None
    except ImportError:  # Of the package around it.
        return False


def list(repo_dir: str, source: str = "github", force_reload: bool = False) -> builtins.list[str]:
    """The names of the repository's models."""
    with _hubconf("hub.list", repo_dir, source, force_reload) as module:
        return _entries(module)


def help(
    repo_dir: str, model: str, source: str = "github", force_reload: bool = False
) -> str | None:
    """The docstring of one of its models."""
    with _hubconf("hub.help", repo_dir, source, force_reload) as module:
        return _entry("hub.help", module, model).__doc__


def load(
    repo_dir: str, model: str, source: str = "github", force_reload: bool = False, **kwargs: Any
) -> Any:
    """`model(**kwargs)`, if the packages in the repository's `dependencies` are installed."""
    with _hubconf("hub.load", repo_dir, source, force_reload) as module:
        needed = getattr(module, "dependencies", None) or ()
        if absent := [package for package in needed if not _is_installed(package)]:
            raise RuntimeError(f"hub.load: {repo_dir} needs the packages {', '.join(absent)}.")
        return _entry("hub.load", module, model)(**kwargs)


def _checkpoint_folder() -> Path:
    cache = os.path.join(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "paddle")
    return Path(os.environ.get("PADDLE_HOME", cache), "hub", "checkpoints").expanduser()


def load_state_dict_from_url(
    url: str,
    model_dir: str | os.PathLike[str] | None = None,
    check_hash: str | bool = False,
    file_name: str | None = None,
    map_location: str | None = None,
) -> Any:
    """`paddle.load` of a download that is kept in `model_dir`, or of the one file in that zip.

    `check_hash` is the file's MD5. `map_location` is a device, or "numpy" for arrays.
    """
    if check_hash is True:
        raise ValueError("load_state_dict_from_url: check_hash must be the file's MD5, or False.")
    own_name = _transfer.name_in(urlsplit(url)._replace(query="", fragment="").geturl())
    path = Path(model_dir or _checkpoint_folder(), file_name or own_name)
    _transfer.fetch(url, path, check_hash or None)
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(path.open("rb"))
        is_zip = file.read(2) == b"PK" and zipfile.is_zipfile(file)
        file.seek(0)
        if is_zip and len(names := (archive := zipfile.ZipFile(file)).namelist()) == 1:
            file = stack.enter_context(archive.open(names[0]))
        as_arrays = map_location in ("numpy", "np")
        if map_location and not as_arrays:
            stack.enter_context(device_guard(map_location))
        return checkpoint.load(file, return_numpy=as_arrays)
