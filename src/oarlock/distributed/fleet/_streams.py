"""Named streams of random numbers, which models that can be split keep even when they are not."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..._ops import sampling
from ..._ops.sampling import get_rng_state, set_rng_state
from .._objects import broadcast_object_list
from ._topology import model_group

MODEL_PARALLEL_RNG = "model_parallel_rng"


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
    def rng_state(self, name: str = MODEL_PARALLEL_RNG) -> Iterator[None]:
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
    sampling.seed(number)
    state = get_rng_state()
    set_rng_state(outer)
    return state


get_rng_state_tracker = functools.cache(RNGStatesTracker)


def model_parallel_random_seed(seed: int | None = None) -> None:
    """Seed the ranks that split a model alike, and give each a default stream of its own."""
    group = model_group()
    seeds = [int(np.random.randint(10_000)) if seed is None else seed]
    broadcast_object_list(seeds, group.ranks[0], group)
    get_rng_state_tracker().reset()
    get_rng_state_tracker().add(MODEL_PARALLEL_RNG, seeds[0] + 1 + group.rank)
    sampling.seed(seeds[0])
