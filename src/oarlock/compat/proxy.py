"""Letting `import torch` give this API, for libraries that were written for PyTorch.

Where `paddle.compat` has a name, that one is given. An installed PyTorch is set aside meanwhile.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from ..nn.functional._operands import check_choice

__all__ = [
    "disable_compat", "disable_torch_proxy", "enable_compat", "enable_torch_proxy",
    "extend_torch_proxy_blocked_modules", "use_compat_guard", "use_torch_proxy_guard",
]  # fmt: skip

_Packages = str | Iterable[str] | None
_ROOT = __name__.partition(".")[0]
_OVERRIDES = {"": ".compat", ".nn": ".compat.nn", ".nn.functional": ".compat.nn.functional"}


def _packages(names: _Packages) -> set[str]:
    return {names} if isinstance(names, str) else set(names or ())


def _is_within(name: str, packages: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def _member(rest: str, name: str) -> Any:
    """What `torch<rest>.<name>` stands for."""
    if name.startswith("__") and name != "__version__":
        raise AttributeError(f"module 'torch{rest}' has no attribute {name!r}")
    if (rest, name) == ("", "relu"):
        rest = ".nn.functional"
    overrides = vars(import_module(_ROOT + _OVERRIDES[rest])) if rest in _OVERRIDES else {}
    own = overrides.get(name)
    if getattr(own, "__module__", "").startswith(f"{_ROOT}.compat"):
        return own
    found = getattr(import_module(_ROOT + rest), name)
    return _proxy(f"{rest}.{name}") if isinstance(found, ModuleType) else found


def _proxy(rest: str) -> ModuleType:
    if rest not in _finder.proxies:
        module = _finder.proxies[rest] = ModuleType(f"torch{rest}")
        vars(module).update(__path__=[], __getattr__=lambda name: _member(rest, name))
    return _finder.proxies[rest]


class _Switching(SourceFileLoader):
    """Runs a module with the proxy on or off."""

    is_on = False

    def exec_module(self, module: ModuleType) -> None:
        before = _finder.is_on
        _finder.switch(self.is_on)
        try:
            super().exec_module(module)
        finally:
            _finder.switch(before)


class _Finder:
    def __init__(self) -> None:
        self.is_on = False
        self.scope: set[str] = set()  # It is on while these packages are imported,
        self.blocked: set[str] = set()  # and off for these.
        self.proxies: dict[str, ModuleType] = {}
        self._aside: dict[str, ModuleType] = {}

    def switch(self, is_on: bool) -> None:
        if is_on != self.is_on:
            names = [name for name in list(sys.modules) if _is_within(name, ["torch"])]
            others, self._aside = self._aside, {name: sys.modules.pop(name) for name in names}
            sys.modules.update(others)
        self.is_on = is_on
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self)
        if is_on or self.scope:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if self.is_on and _is_within(name, ["torch"]):
            try:
                import_module(_ROOT + name.removeprefix("torch"))
            except ModuleNotFoundError:
                return None
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if not _is_within(name, self.scope | self.blocked):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = loader = _Switching(name, spec.loader.path)
        loader.is_on = not _is_within(name, self.blocked)
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _proxy(spec.name.removeprefix("torch"))

    def exec_module(self, module: ModuleType) -> None:
        """A proxy finds its names when they are asked for."""


_finder = _Finder()


def extend_torch_proxy_blocked_modules(modules: _Packages) -> None:
    """While these packages are imported, `torch` is PyTorch."""
    _finder.blocked |= _packages(modules)


def enable_compat(
    *,
    scope: _Packages = None,
    blocked_modules: _Packages = None,
    backend: str = "torch",
    silent: bool = False,
) -> None:
    """Turn the proxy on: everywhere, or only while the packages in `scope` are imported."""
    check_choice("enable_compat", "backend", backend, "torch")
    extend_torch_proxy_blocked_modules(blocked_modules)
    _finder.scope |= _packages(scope)
    _finder.switch(_finder.is_on or scope is None)


def disable_compat() -> None:
    """Turn it off. Modules that have imported `torch` keep what they got."""
    _finder.scope = set()
    _finder.switch(False)


@contextlib.contextmanager
def use_compat_guard(
    *, enable: bool = True, scope: _Packages = None, silent: bool = False
) -> Iterator[None]:
    """Turn it on or off for a block."""
    was_on, before = _finder.is_on, set(_finder.scope)
    try:
        enable_compat(scope=scope) if enable else disable_compat()
        yield
    finally:
        _finder.scope = before
        _finder.switch(was_on)


enable_torch_proxy, disable_torch_proxy = enable_compat, disable_compat
use_torch_proxy_guard = use_compat_guard
