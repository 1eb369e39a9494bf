"""Errors for the parts of Paddle's API that Oarlock does not have."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# Names that load their namespace when they are first used, which keeps `import paddle` quick.
_HOMES = {
    "oarlock.DataParallel": "oarlock.distributed",
    "oarlock.Model": "oarlock.hapi",
    "oarlock.autocast": "oarlock.amp",
    "oarlock.flops": "oarlock.hapi",
    "oarlock.summary": "oarlock.hapi",
}

# Paddle's namespaces and large features. To ask for one is certainly not a typing mistake.
_FEATURES = frozenset(
    {
        *("amp", "audio", "base", "callbacks", "compat", "cuda", "dataset", "distributed"),
        *("distribution", "fft", "geometric", "hapi", "hub", "incubate", "inference"),
        *("jit", "metric", "onnx", "profiler", "quantization", "signal", "sparse", "static"),
        *("sysconfig", "text", "DataParallel", "LazyGuard", "Model", "autocast", "summary"),
    }
)


def paddle_name(name: str) -> str:
    """`oarlock.x.y`, as a Paddle program spells it."""
    return ".".join(["paddle", *name.split(".")[1:]])


def not_built(name: str) -> str:
    """The message for a dotted name that is missing."""
    name = paddle_name(name)
    if name.removeprefix("paddle.") in _FEATURES:
        return f"Oarlock does not have {name} yet."
    return f"{name} is misspelled, or Oarlock does not have it yet."


def explain_missing_names(module: ModuleType) -> None:
    """Make a public namespace import its submodules on first use, and say why a name is missing.

    The error is still an AttributeError.
    """

    def missing(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        path = f"{module.__name__}.{name}"
        home = _HOMES.get(path, path)
        if name.isidentifier() and hasattr(module, "__path__") and find_spec(home):
            found = import_module(home)
            explain_missing_names(found)
            return found if home == path else vars(module).setdefault(name, getattr(found, name))
        raise AttributeError(not_built(path), name=name, obj=module)

    if "._" not in module.__name__:
        vars(module).setdefault("__getattr__", missing)
