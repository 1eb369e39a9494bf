"""Named streams of random numbers, which models that can be split keep even when they are not."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from ..._ops.sampling import get_rng_state, seed, set_rng_state


class RNGStatesTracker:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.states_: dict[str, Any] = {}
        self.seeds_: set[int] = set()

    def add(self, name: str, seed: int) -> None:
        if name in self.states_:
            raise ValueError(f"There is a stream of random numbers named {name!r} already.")
        if seed in self.seeds_:
            raise ValueError(f"There is a stream of random numbers with the seed {seed} already.")
        self.seeds_.add(seed)
        self.states_[name] = _state_for(seed)

    def get_states_tracker(self) -> dict[str, Any]:
        """Where each stream stands."""
        return dict(self.states_)

    def set_states_tracker(self, states: Mapping[str, Any]) -> None:
        """Put streams that have been added where `get_states_tracker` found them."""
        for name in states:
            self._check(name)
        self.states_.update(states)

    def _check(self, name: str) -> None:
        if name not in self.states_:
            raise ValueError(f"There is no stream of random numbers named {name!r}.")

    @contextlib.contextmanager
    def rng_state(self, name: str = "model_parallel_rng") -> Iterator[None]:
        """Inside, random numbers come from the stream `name`."""
        self._check(name)
        outer = get_rng_state()
        set_rng_state(self.states_[name])
        try:
            yield
        finally:
            self.states_[name] = get_rng_state()
            set_rng_state(outer)


def _state_for(number: int) -> Any:
    outer = get_rng_state()
    seed(number)
    state = get_rng_state()
    set_rng_state(outer)
    return state


get_rng_state_tracker = functools.cache(RNGStatesTracker)
