"""Named stopwatches that a training loop shares with the libraries under it."""

from __future__ import annotations

import time
from collections.abc import Iterable

from ....device import synchronize

_shared: list[Timers] = []


def _now() -> float:
    synchronize()
    return time.perf_counter()


class _Timer:
    def __init__(self, name: str) -> None:
        self.name = name
        self.reset()

    def reset(self) -> None:
        self._total = 0.0
        self._since: float | None = None

    def start(self) -> None:
        if self._since is not None:
            raise RuntimeError(f"The timer {self.name!r} is running already.")
        self._since = _now()

    def stop(self) -> None:
        if self._since is None:
            raise RuntimeError(f"The timer {self.name!r} is not running.")
        self._total, self._since = self.elapsed(reset=False), None

    def elapsed(self, reset: bool = True) -> float:
        """The seconds for which it has run. If it is running, it goes on."""
        now, since = _now(), self._since
        total = self._total + (0 if since is None else now - since)
        if reset:
            self._total, self._since = 0.0, None if since is None else now
        return total


class Timers:
    """Calling it gives the timer of that name. Each waits for the device: `use_event` is a hint."""

    def __init__(self) -> None:
        self.timers: dict[str, _Timer] = {}

    def __call__(self, name: str, use_event: bool = False) -> _Timer:
        return self.timers.setdefault(name, _Timer(name))

    def log(self, names: Iterable[str], normalizer: float = 1.0, reset: bool = True) -> None:
        """Print these timers' milliseconds, divided by `normalizer`."""
        times = {name: 1000 * self.timers[name].elapsed(reset) / normalizer for name in names}
        print("time (ms)", *(f"{k}: {v:.2f}" for k, v in times.items()), sep=" | ", flush=True)


def is_timer_initialized() -> bool:
    return bool(_shared)


def set_timers() -> None:
    """Make the shared timers, unless they exist."""
    _shared[:] = _shared or [Timers()]


def get_timers() -> Timers:
    if not _shared:
        raise AssertionError("get_timers: call set_timers first.")  # Programs catch this type.
    return _shared[0]
