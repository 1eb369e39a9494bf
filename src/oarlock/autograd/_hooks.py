"""Hooks on what the backward pass saves."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from .._core.claims import Saved
from .._core.shapes import describe
from .._core.state import exactly, state
from .._core.tensor import Tensor, wrap


class Packed:
    """What a hook made of a saved tensor. It keeps the memory only if the hook did."""

    def __init__(self, hooks: saved_tensors_hooks, x: Tensor) -> None:
        self._unpack, self._spec = hooks.unpack_hook, x._spec
        self._storage, self._writes = x._storage, x._storage.writes
        data = x._fresh()._data
        with exactly(False):
            self._value = value = hooks.pack_hook(wrap(data, x._storage))
        is_kept = isinstance(value, Tensor) and value._data is data
        self._claim = Saved(data, x._storage) if is_kept else None

    def opened(self) -> Saved:
        with exactly(False):
            x = self._unpack(self._value)
        if not isinstance(x, Tensor):
            raise TypeError(f"unpack_hook must return a tensor, but returned {type(x).__name__}.")
        if x._spec != self._spec:
            raise ValueError(
                f"unpack_hook must return a {describe(self._spec)} like the one that was packed, "
                f"but returned {describe(x._spec)}."
            )
        if x._storage is not self._storage or x._storage.writes == self._writes:
            return Saved(x._fresh()._data, x._storage)
        return self._claim or Saved(x._data, x._storage, behind=1)  # It has been overwritten.


class _Blocks(threading.local):
    def __init__(self) -> None:
        self.outer: list[Any] = []


_blocks = _Blocks()


class saved_tensors_hooks:
    """Inside, the tape keeps `pack_hook(x)` for a tensor `x`, and gets it back by `unpack_hook`.

    The hooks see what a `PyLayer` saves, and the floating-point arrays that operations save.
    Converted functions run their Python on each call.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        if not (callable(pack_hook) and callable(unpack_hook)):
            raise TypeError("saved_tensors_hooks: both hooks must be functions.")
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        if state.watcher is not None and state.recording:
            state.watcher.refuse("it uses saved_tensors_hooks")
        _blocks.outer.append(state.packer)
        state.packer = functools.partial(Packed, self)

    def __exit__(self, *args: object) -> None:
        state.packer = _blocks.outer.pop()
