"""`paddle.save` and `paddle.load`: their arguments, their files and their errors."""

from __future__ import annotations

import io
import os
import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any, TypeAlias

from .._core.tensor import Tensor
from .._ops.conversion import to_tensor
from . import layout, unpickler
from .atomic import replacing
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


def _destination(name: str, path: Place) -> AbstractContextManager[IO[bytes]]:
    if isinstance(path, (str, os.PathLike)):
        if not os.path.basename(path) or os.path.isdir(path):
            raise ValueError(f"{name}: {os.fspath(path)!r} must name a file, not a folder.")
        return replacing(os.path.join(os.getcwd(), path) if name == "async_save" else path)
    if not hasattr(path, "write") or isinstance(path, io.TextIOBase):
        raise ValueError(
            f"{name}: expected a path or a binary file, but got {type(path).__name__}."
        )
    return nullcontext(path)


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
    with _destination("save", path) as file:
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


class _Writer(threading.Thread):
    """Writes one file after those before it, so the last save to a path is the one that stays."""

    last: _Writer | None = None

    def __init__(self, write: Callable[[], None]) -> None:
        super().__init__(name="paddle.async_save", daemon=False)
        self._write: Callable[[], None] | None = write
        self._previous, _Writer.last = _Writer.last, self
        self.error: Exception | None = None

    def run(self) -> None:
        previous, write, self._previous, self._write = self._previous, self._write, None, None
        if previous is not None:
            previous.join()
            self.error = previous.error
        try:
            assert write is not None
            write()
        except Exception as error:
            self.error = self.error or error
            warnings.warn(f"async_save: the file was not written: {error}", stacklevel=1)


def async_save(
    obj: Any, path: Place, protocol: int = 4, sync_other_task: bool = False, **configs: Any
) -> None:
    """`save` a snapshot of `obj`, writing in the background. Python waits for that on exit."""
    destination, snapshot = _destination("async_save", path), io.BytesIO()
    save(obj, snapshot, protocol, **configs)

    def write() -> None:
        with destination as file:
            file.write(snapshot.getbuffer())

    if sync_other_task:
        clear_async_save_task_queue()
    _Writer(write).start()


def clear_async_save_task_queue() -> None:
    """Wait until all that `async_save` was given is written, and raise the first failure."""
    writer, _Writer.last = _Writer.last, None
    if writer is not None:
        writer.join()
        if writer.error is not None:
            raise writer.error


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
    stored = unpickler.read_trusted(source) if trusted else unpickler.read(source)
    if type(stored) is int and source.foreign_kind(look_ahead=False):  # PyTorch's first pickle.
        raise BadFile("is foreign")
    return layout.revived(stored, return_numpy, keep_name_table)
