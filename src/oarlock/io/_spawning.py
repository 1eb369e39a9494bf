"""Starting a worker where there is no `fork`, so that a script cannot tell.

On Windows and macOS Paddle loads in the main process, so scripts from there have no `__main__`
guard, use lambdas, and keep settings in their modules' variables. So the script is not run again:
what it defines travels by value, and the variables of the program's own modules are sent along.
"""

from __future__ import annotations

import collections
import contextlib
import io
import pickle
import sys
import threading
import types
from collections.abc import Iterator
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

import cloudpickle

from .._core import dtypes
from .._core.frames import PACKAGE
from ._worker import serve

_OWN_SETTINGS = {f"{PACKAGE}.vision.image": ["_backend"]}
_DEFINITIONS = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type)
_lock = threading.Lock()


class Unsendable(Exception):
    """What a worker needs cannot reach another process. The message says why."""


def _belongs_to_the_program(name: str, module: Any) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or name.partition(".")[0] in (PACKAGE, "paddle", "__main__"):
        return False
    installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return not installed and name.partition(".")[0] not in sys.stdlib_module_names


def _pickled(value: Any) -> bytes | None:
    try:
        return cloudpickle.dumps(value)
    except Exception:  # Such as an open file. The worker's own import makes another.
        return None


def _variables() -> dict[str, dict[str, bytes | None]]:
    found = {}
    for name, module in list(sys.modules.items()):
        if name in _OWN_SETTINGS or _belongs_to_the_program(name, module):
            members = vars(module)
            found[name] = {
                key: _pickled(members[key])
                for key in _OWN_SETTINGS.get(name, list(members))
                if not key.startswith("__") and not isinstance(members[key], _DEFINITIONS)
            }
    return found


def _packed(value: Any) -> bytes:
    """It knows the shared values and the pipes of `multiprocessing` too."""
    file = io.BytesIO()
    table = cloudpickle.Pickler.dispatch_table, dict(ForkingPickler(file).dispatch_table)
    members = {"dispatch_table": collections.ChainMap(*table)}  # It is read from the class.
    type("Pickler", (cloudpickle.Pickler,), members)(file).dump(value)
    return file.getvalue()


class Job:
    """The arguments of `serve`. They are packed as the process starts, when locks can be."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return bytes, (_packed((self._arguments, _variables(), dtypes.default_float())),)
        except Exception as error:
            return str, (_described(error),)


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def _unpack(job: bytes) -> tuple[Any, ...]:
    arguments, variables, default_float = pickle.loads(job)
    dtypes.set_default_float(default_float)
    for name in variables.keys() & sys.modules.keys():
        members = vars(sys.modules[name])
        for key, value in variables[name].items():
            if value is not None and (key not in members or _pickled(members[key]) != value):
                members[key] = pickle.loads(value)
    return arguments


def unpack_and_serve(connection: Connection, job: bytes | str) -> None:
    """First tells the parent what is wrong, if anything is."""
    problem = job if isinstance(job, str) else ""
    try:
        arguments = () if isinstance(job, str) else _unpack(job)
    except Exception as error:
        problem = _described(error)
    with contextlib.suppress(OSError):
        connection.send_bytes(problem.encode(errors="replace"))
    if not problem:
        fetcher, worker_id, count, initialize = arguments
        serve(connection, fetcher, worker_id, count, initialize, cloudpickle.dumps)


@contextlib.contextmanager
def script_hidden() -> Iterator[None]:
    """`multiprocessing` would have a new process run the file of `__main__`."""
    if getattr(sys, "frozen", False):
        raise Unsendable("the program is frozen, so a new process would run all of it again")
    with _lock:
        members = vars(sys.modules["__main__"])
        hidden: dict[str, Any] = {
            name: members.pop(name) for name in ("__file__", "__spec__") if name in members
        }
        members["__spec__"] = None
        try:
            yield
        finally:
            members.update(hidden)
