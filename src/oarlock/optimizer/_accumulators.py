"""An optimizer's states as Paddle's subclasses see them: live mappings, keyed by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING

from .._core.tensor import Tensor

if TYPE_CHECKING:
    from ._keeper import StateKeeper


class _ByOwner(MutableMapping[str, Tensor]):
    def __init__(self, keeper: StateKeeper) -> None:
        self._keeper = keeper

    def __len__(self) -> int:
        return sum(1 for _ in self)


class MasterWeights(_ByOwner):
    """`_master_weights`: the float32 copies, by the names of their parameters."""

    def __iter__(self) -> Iterator[str]:
        states = self._keeper._states.values()
        return iter([state.parameter.name for state in states if state.master is not None])

    def __getitem__(self, owner: str) -> Tensor:
        master = self._keeper._named_states[owner].master
        if master is None:
            raise KeyError(owner)
        return master

    def __setitem__(self, owner: str, master: Tensor) -> None:
        self._keeper._set_master(self._keeper._state_named(owner), master)

    def __delitem__(self, owner: str) -> None:
        self._keeper._set_master(self._keeper._named_states[owner], None)


class Accumulator(_ByOwner):
    """One entry of `_accumulators`, by the names of the parameters or of their master weights."""

    def __init__(self, keeper: StateKeeper, name: str) -> None:
        super().__init__(keeper)
        self._name = name

    def __iter__(self) -> Iterator[str]:
        keeper, name = self._keeper, self._name
        states = keeper._states.values()
        return iter([state.owner(name) for state in states if name in keeper._held(state)])

    def __getitem__(self, owner: str) -> Tensor:
        found = self._keeper._find(self._keeper._named_states[owner], self._name)
        if found is None:
            raise KeyError(owner)
        return found

    def __setitem__(self, owner: str, tensor: Tensor) -> None:
        self._keeper._put(self._keeper._state_named(owner), self._name, tensor, owner)

    def __delitem__(self, owner: str) -> None:
        if self._keeper._named_states[owner].added.pop(self._name, None) is None:
            raise KeyError(f"only what _add_accumulator made can be deleted, not {self._name!r}")


class Accumulators(Mapping[str, Accumulator]):
    """`_accumulators`. Like Paddle's, it gives an empty entry for a name that it lacks."""

    def __init__(self, keeper: StateKeeper) -> None:
        self._keeper = keeper

    def __iter__(self) -> Iterator[str]:
        keeper = self._keeper
        names = (name for state in keeper._states.values() for name in keeper._held(state))
        return (keeper._prefix + name for name in dict.fromkeys(names))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        keeper = self._keeper
        bare = str(name).removeprefix(keeper._prefix)
        return any(bare in keeper._held(state) for state in keeper._states.values())

    def __getitem__(self, name: str) -> Accumulator:
        return Accumulator(self._keeper, name.removeprefix(self._keeper._prefix))

    def __setitem__(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        self[name].update(tensors)
