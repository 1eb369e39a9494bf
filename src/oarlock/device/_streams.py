"""Streams and events. A device runs all its work in one order, which any streams allow."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from .._core.devices import HOST, Device, manager
from .._core.state import state
from .._ops.places import as_device, place_of

__all__ = [
    "Event", "Stream", "StreamContext", "current_stream", "is_current_stream_capturing",
    "set_stream", "stream", "stream_guard",
]  # fmt: skip


def _mark(device: Device) -> Callable[[bool], bool]:
    if state.watcher is not None:
        state.watcher.refuse("it uses a stream or an event")
    state.backend.settle("a stream or an event is used")
    return (lambda waits: True) if device == HOST else manager().open(device).mark()


class Event:
    """A point in a device's work. With `enable_timing`, `record` waits for the device."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess:
            raise NotImplementedError("Event: Oarlock does not support interprocess=True.")
        self.device = current_stream().device
        self._is_timed = enable_timing
        self._is_done: Callable[[bool], bool] = lambda waits: True
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self.device = (stream or current_stream()).device
        self._is_done = _mark(self.device._device)
        if self._is_timed:
            self.synchronize()
            self._seconds = time.perf_counter()

    def query(self) -> bool:
        """Whether the work before `record` is done."""
        return self._is_done(False)

    def synchronize(self) -> None:
        self._is_done(True)

    def elapsed_time(self, end_event: Event) -> float:
        """In milliseconds."""
        if self._seconds is None or end_event._seconds is None:
            raise RuntimeError("elapsed_time: both events need enable_timing=True, and a record().")
        return (end_event._seconds - self._seconds) * 1000


class Stream:
    """A name for a device's one queue of work. `priority` is a hint."""

    def __init__(self, device: Any = None, priority: int = 2) -> None:
        self.device = place_of(as_device("Stream", device))

    def __repr__(self) -> str:
        return f"<paddle.device.Stream device={self.device}>"

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        if event.device != self.device:
            event.synchronize()

    def wait_stream(self, stream: Stream) -> None:
        if stream.device != self.device:
            stream.synchronize()

    def query(self) -> bool:
        return self.record_event().query()

    def synchronize(self) -> None:
        self.record_event().synchronize()


class _Chosen(threading.local):
    def __init__(self) -> None:
        self.streams: dict[Device, Stream] = {}
        self.is_capturing = False


_chosen = _Chosen()


def current_stream(device: Any = None) -> Stream:
    first = Stream(device)
    return _chosen.streams.setdefault(first.device._device, first)


@contextlib.contextmanager
def capturing() -> Iterator[None]:
    _chosen.is_capturing = True
    try:
        yield
    finally:
        _chosen.is_capturing = False


def is_current_stream_capturing() -> bool:
    """Whether this thread is between a `CUDAGraph`'s `capture_begin` and `capture_end`."""
    return _chosen.is_capturing


def set_stream(stream: Stream) -> Stream:
    """Make it the current one of its device, in this thread. Returns the previous one."""
    if not isinstance(stream, Stream):
        raise TypeError(f"set_stream: expected a Stream, but got {type(stream).__name__}.")
    previous = current_stream(stream.device)
    _chosen.streams[stream.device._device] = stream
    return previous


@contextlib.contextmanager
def stream_guard(stream: Stream | None = None) -> Iterator[None]:
    """Make `stream` and its device the current ones for a block."""
    with contextlib.ExitStack() as stack:
        if stream is not None:
            stack.callback(set_stream, set_stream(stream))
            stack.enter_context(manager().choosing(stream.device._device))
        yield


stream = StreamContext = stream_guard
