"""Scopes, which hold the values of programs' parameters and other state, by name."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.state import hooked
from .._core.tensor import Tensor
from .._ops.conversion import to_tensor

if TYPE_CHECKING:
    from ..optimizer import Optimizer
    from ..optimizer._state import State
    from ._program import Program


class Holder:
    """A variable of a scope, and also the tensor in it."""

    def __init__(self, scope: Scope, name: str) -> None:
        self._scope, self._name = scope, name

    def get_tensor(self) -> Holder:
        return self

    def _tensor(self) -> Tensor:
        if (x := self._scope.tensors[self._name]) is None:
            raise RuntimeError(f"The variable {self._name!r} has no value yet.")
        return self._scope.claim(x)

    def _is_initialized(self) -> bool:
        return self._scope.tensors[self._name] is not None

    def shape(self) -> list[int]:
        return list(self._tensor()._shape)

    _get_dims = shape

    def _dtype(self) -> Any:
        return self._tensor().dtype

    def set(self, array: Any, place: Any = None) -> None:
        with hooked(None):
            if self._is_initialized():
                self._tensor().set_value(np.asarray(array))
            else:
                self._scope.tensors[self._name] = to_tensor(np.asarray(array))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._tensor()._array(), dtype)


class Scope:
    """A tensor or an optimizer shows the values of the scope that used it last.

    Other scopes keep theirs parked.
    """

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor | None] = {}
        self._parked: dict[str, np.ndarray] = {}
        self._parked_states = weakref.WeakKeyDictionary["Optimizer", list["State"]]()

    def var(self, name: str) -> Holder:
        self.tensors.setdefault(name, None)
        return Holder(self, name)

    def find_var(self, name: str) -> Holder | None:
        return Holder(self, name) if name in self.tensors else None

    def local_var_names(self) -> list[str]:
        return list(self.tensors)

    def claim(self, x: Tensor, is_starting: bool = False) -> Tensor:
        """Let `x` show this scope's values. Another tensor of its name passes them on."""
        owner, known = vars(x).get("_scope", lambda: None)(), self.tensors.get(x.name)
        if owner is self and known is x:
            return x
        if owner not in (None, self):
            owner._parked[x.name] = x._array().copy()
        values = self._parked.pop(x.name, None)
        if values is None and known is not None and known is not x and known._spec == x._spec:
            values = known._array()
        if values is not None and not is_starting:
            with hooked(None):
                x.set_value(values)
        self.tensors[x.name], vars(x)["_scope"] = x, weakref.ref(self)
        return x

    def claim_states(self, optimizer: Optimizer, is_starting: bool = False) -> None:
        """Let `optimizer` hold this scope's moments. It starts with none."""
        owner = _owners.get(optimizer, weakref.ref(self))()
        if owner is not self or is_starting:
            if owner is not None:
                owner._parked_states[optimizer] = list(optimizer._states.values())
            states = self._parked_states.pop(optimizer, [])
            optimizer._replace_states([] if is_starting else states)
        _owners[optimizer] = weakref.ref(self)

    def take(self, program: Program) -> None:
        for x in program.lasting.values():
            self.claim(x)
        for optimizer in program.optimizers:
            self.claim_states(optimizer)


_owners = weakref.WeakKeyDictionary["Optimizer", "weakref.ref[Scope]"]()
_scopes = [Scope()]


def global_scope() -> Scope:
    return _scopes[-1]


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Inside, `scope` is the global one."""
    _scopes.append(scope)
    try:
        yield
    finally:
        _scopes.pop()
