"""Claims that the tape has on the present values of some memory.

A backward pass must see the values that its forward pass saw. An in-place operation moves a
version, and the pass then refuses, as Paddle's does. Optimizers and `set_value` move none: they
call `writes.preserve`, which honours the claims first. A storage lists its claims weakly, so a tape
that has been freed leaves nothing to copy.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .node import next_order
from .state import state

if TYPE_CHECKING:
    from .tensor import Storage

_reference = weakref.ref


class Claims(dict["weakref.ref[Claim]", None]):
    """A weak set. It is its references' callback, since a bound method for each would cost more."""

    __slots__ = ()
    __call__: Any = dict.pop


class Claim:
    __slots__ = ("__weakref__", "order", "storage")

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.order = next_order()  # Its place among the nodes of the tape.
        if (claims := storage.claims) is None:
            claims = storage.claims = Claims()
        claims[_reference(self, claims)] = None


class Saved(Claim):
    """An array that a backward pass will need. It moves to a copy before its memory changes."""

    __slots__ = ("data", "version")

    def __init__(self, data: Any, storage: Storage, behind: int = 0) -> None:
        self.data, self.version = data, storage.version - behind
        self.storage, self.order = storage, next_order()  # As `Claim` does, without the call.
        if (claims := storage.claims) is None:
            claims = storage.claims = Claims()
        claims[_reference(self, claims)] = None

    @property
    def behind(self) -> int:
        """How many in-place operations have spoilt it."""
        return self.storage.version - self.version


class Notice(Claim):
    """For code that will read the memory again: `give` is called before it changes."""

    __slots__ = ("give",)

    def __init__(self, storage: Storage, give: Callable[[], None]) -> None:
        self.give = give
        super().__init__(storage)


def claims_on(storage: Storage) -> list[Claim]:
    """Those that a write concerns. One that is only being captured leaves older tapes alone."""
    start = 1 if state.watcher is None else state.watcher.start
    claims = [reference() for reference in list(storage.claims or ())]
    return [claim for claim in claims if claim is not None and claim.order < start]


def give_notice(storage: Storage) -> None:
    """Announce that `storage` is about to change, or that a tensor is about to leave it."""
    for claim in claims_on(storage):
        if type(claim) is Notice:
            claim.give()
