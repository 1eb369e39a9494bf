"""The import hook under which `paddle.x.y` is the very module `oarlock.x.y`."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType, ModuleType

from .forwarding import forwarded, is_forwarded
from .hollow import hollow, is_hollow
from .missing import explain_missing_names, not_built, paddle_name


class _Alias:
    """A loader that swaps the blank module made for it for the real one.

    Returning the real one from `create_module` would let Python overwrite its `__spec__`.
    """

    def __init__(self, real: ModuleSpec) -> None:
        self._real = real

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, blank: ModuleType) -> None:
        name = self._real.name
        if self._real.loader:
            module = importlib.import_module(name)
        elif is_forwarded(name):
            module = forwarded(name)
        else:
            module = hollow(name)
        sys.modules[blank.__name__] = module
        explain_missing_names()
        _alias_shadowed_modules(blank.__name__, module)

    def get_code(self, name: str) -> CodeType | None:  # For `python -m paddle.x`.
        return self._real.loader.get_code(self._real.name)  # type: ignore[union-attr]


def _alias_shadowed_modules(alias: str, package: ModuleType) -> None:
    """Importing `paddle.amp.auto_cast` must not put that module in place of the function."""
    for name, member in list(vars(package).items()):
        module = sys.modules.get(f"{package.__name__}.{name}")
        if module is not None and module is not member:
            sys.modules.setdefault(f"{alias}.{name}", module)
            _alias_shadowed_modules(f"{alias}.{name}", module)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "pip" and sys.version_info < (3, 12):
            # Before Python 3.12, setuptools cannot be imported after pip. Libraries count on
            # Paddle having imported it, which is too slow to do for every program.
            with contextlib.suppress(ImportError):
                importlib.import_module("setuptools")
        root, _, rest = name.partition(".")
        if root not in ("paddle", "oarlock") or not rest:
            return None
        real = PathFinder.find_spec(f"oarlock.{rest}", path)
        is_made = root == "paddle" and is_forwarded(f"oarlock.{rest}")
        if real is None and (is_made or is_hollow(f"oarlock.{rest}")):
            real = ModuleSpec(f"oarlock.{rest}", None, is_package=True)
        if real is None:
            # An import gets the explanation, while `importlib.util.find_spec` still gets None.
            # `from paddle import x` looks for `oarlock.x`, and would hide an error of that name.
            if sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
                raise ModuleNotFoundError(not_built(name), name=paddle_name(name))
            return None
        if root == "oarlock" and real.loader:
            return None
        spec = ModuleSpec(name, _Alias(real), origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        return spec


def install() -> None:
    """From now on, `paddle` is Oarlock in this process."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    sys.modules["paddle"] = sys.modules["oarlock"]
