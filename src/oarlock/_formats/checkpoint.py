"""`paddle.save` and `paddle.load`: their arguments, their files and their errors."""

from __future__ import annotations

import io
import os
import warnings
from contextlib import nullcontext
from typing import IO, Any, TypeAlias

from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from ..utils._files import replacing, settle, wait_for_all, write_later
from . import layout, unpickler
from .records import read_record, write_record
from .safe_tensors import MmapStorage, read_safetensors, write_safetensors
from .source import BadFile, Source

__all__ = ["MmapStorage", "async_save", "clear_async_save_task_queue", "load", "save"]

Place: TypeAlias = "str | os.PathLike[str] | IO[bytes]"


class MissingFileError(FileNotFoundError, ValueError):
    """There is no such file. Paddle raises ValueError."""


def _refuse(name: str, configs: dict[str, Any]) -> None:
    if given := [key for key, value in configs.items() if value not in (None, False)]:
        raise ValueError(f"{name}: Oarlock does not have the option {', '.join(given)}.")


def _check_destination(name: str, path: Place) -> None:
    if isinstance(path, (str, os.PathLike)):
        if not os.path.basename(path) or os.path.isdir(path):
            raise ValueError(f"{name}: {os.fspath(path)!r} must name a file, not a folder.")
    elif not hasattr(path, "write") or isinstance(path, io.TextIOBase):
        raise ValueError(
            f"{name}: expected a path or a binary file, but got {type(path).__name__}."
        )


def save(obj: Any, path: Place, protocol: int = 4, **configs: Any) -> None:
    """Write a tensor, a state dict or a structure that holds them to a path or a binary file.

    If saving to a path fails, whatever was there stays as it was. `safetensors=True` writes a dict
    of tensors in that format, and `use_binary_format=True` one tensor in Paddle's binary format.
    """
    protocol = configs.pop("pickle_protocol", None) or protocol
    safetensors, binary = configs.pop("safetensors", False), configs.pop("use_binary_format", False)
    _refuse("save", configs)
    if protocol not in (2, 3, 4):
        raise ValueError(f"save: protocol must be 2, 3 or 4, but it is {protocol!r}.")
    if binary and not isinstance(obj, Tensor):
        raise ValueError(f"save: use_binary_format is for one tensor, not a {type(obj).__name__}.")
    _check_destination("save", path)
    with replacing(path) if isinstance(path, (str, os.PathLike)) else nullcontext(path) as file:
        if safetensors:
            return write_safetensors(obj, file)
        if binary:
            return write_record(obj, file)
        unreadable = layout.dump(obj, file, protocol)
    if unreadable:
        warnings.warn(
            f"save: the file holds {', '.join(sorted(unreadable))}, which paddle.load will refuse "
            "without allow_pickle=True, since it runs no code from a file.",
            stacklevel=2,
        )
    return None


def async_save(
    obj: Any, path: Place, protocol: int = 4, sync_other_task: bool = False, **configs: Any
) -> None:
    """`save` a snapshot of `obj` in the background. Whatever uses `path` next waits for that.

    A failure is raised by the next `async_save`, by `load` of that path or by
    `clear_async_save_task_queue`. Failing those, it makes the program's exit status nonzero.
    """
    _check_destination("async_save", path)
    if sync_other_task:
        wait_for_all()
    if not isinstance(path, (str, os.PathLike)):  # The caller may close it, or read it, at once.
        return save(obj, path, protocol, **configs)
    target, snapshot = os.path.realpath(path), io.BytesIO()
    save(obj, snapshot, protocol, **configs)

    def write() -> None:
        with replacing(target) as file:
            file.write(snapshot.getbuffer())

    return write_later(target, write)


def clear_async_save_task_queue() -> None:
    """Wait until all that `async_save` was given is written, and raise the first failure."""
    wait_for_all()


def load(path: Place, **configs: Any) -> Any:
    """Read what `save` wrote, here or in Paddle. No code in the file is run.

    `return_numpy=True` gives arrays for tensors, and `keep_name_table=True` keeps a state dict's
    table of names. `safetensors=True` reads that format. `allow_pickle=True` accepts objects of any
    class, and lets the file run whatever code it likes.
    """
    options = {
        "return_numpy": configs.pop("return_numpy", False),
        "keep_name_table": configs.pop("keep_name_table", False),
        "safetensors": configs.pop("safetensors", False),
        "trusted": configs.pop("allow_pickle", os.environ.get("OARLOCK_ALLOW_PICKLE") == "1"),
    }
    _refuse("load", configs)
    if isinstance(path, (str, os.PathLike)):
        label = repr(os.fspath(path))
        settle(path)
        if not os.path.exists(path) or os.path.isdir(path):
            is_prefix = os.path.exists(f"{os.fspath(path)}.pdiparams")
            advice = " What jit.save wrote is read by jit.load." if is_prefix else ""
            raise MissingFileError(f"load: there is no file {label}.{advice}")
        with open(path, "rb") as file:
            return _load(Source(file), label, **options)
    if not hasattr(path, "read") or isinstance(path, io.TextIOBase):
        raise ValueError(f"load: expected a path or a binary file, but got {type(path).__name__}.")
    name = getattr(path, "name", None)
    return _load(Source(path), repr(name) if isinstance(name, str) else "the file", **options)


def _load(source: Source, label: str, safetensors: bool, **options: bool) -> Any:
    try:
        if not safetensors:
            return _read(source, **options)
        arrays = read_safetensors(source)
        return {key: _result(x, options["return_numpy"]) for key, x in arrays.items()}
    except (OSError, ImportError, MemoryError):
        raise
    except Exception as error:  # Arbitrary bytes can make a reader raise almost anything.
        if not safetensors and (kind := source.foreign_kind(look_ahead=True)):
            raise ValueError(f"load: {label} is {kind}.") from None
        if isinstance(error, BadFile):
            raise ValueError(f"load: {label} {error}.") from None
        raise ValueError(
            f"load: {label} is damaged, or was not written by paddle.save "
            f"({type(error).__name__} within {source.position:,} bytes: {str(error)[:200]})."
        ) from error


def _result(array: Any, return_numpy: bool) -> Any:
    return to_tensor(array).numpy() if return_numpy else to_tensor(array)


def _read(source: Source, trusted: bool, return_numpy: bool, keep_name_table: bool) -> Any:
    if source.first_byte() == b"\0":
        return _result(read_record(source), return_numpy)
    modules: set[str] = set()
    stored = (unpickler.read_trusted if trusted else unpickler.read)(source, modules)
    if type(stored) is int and source.foreign_kind(look_ahead=False):  # PyTorch's first pickle.
        raise BadFile("is foreign")
    return layout.revived(stored, modules, return_numpy, keep_name_table)
