"""Where tensors live, and moving them.

A tensor that a user makes is *placed* on a device. One that an operation makes for its own use,
from numbers alone, is *loose*: it follows the operands that it meets. So no operation needs to know
on which device it runs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from .primitive import Primitive
from .state import state
from .tensor import Tensor


class Device(NamedTuple):
    kind: str  # "cpu", "gpu", "tpu", or "xla" for XLA's CPU device.
    number: int = 0

    def __repr__(self) -> str:
        return {"cpu": "cpu", "xla": "xla:cpu"}.get(self.kind) or f"{self.kind}:{self.number}"


HOST = Device("cpu")


class Usage(NamedTuple):
    """Bytes of a device's memory: for tensors, and taken from the system."""

    allocated: int
    peak_allocated: int
    reserved: int
    peak_reserved: int
    total: int


class Numerics(NamedTuple):
    """How an accelerator may trade exactness for speed."""

    is_deterministic: bool = False
    has_tf32_products: bool = False
    has_tf32_convolutions: bool = False


numerics = Numerics()  # For all threads. Paddle's flags replace it.


class Accelerator(Protocol):
    """A device other than the host, once it is open."""

    model: str
    capability: tuple[int, int]

    def synchronize(self) -> None: ...
    def usage(self) -> Usage: ...
    def reset_peaks(self) -> None: ...
    def explanation(self) -> list[str]: ...

    def mark(self) -> Callable[[bool], bool]:
        """Start the work so far. The result says whether that is done; given True, it waits."""

    def exported(self, array: Any) -> Any:
        """A copy of one of its arrays, which has `__dlpack__`."""

    def imported(self, source: Any) -> Any:
        """Its own array, with a copy of what `source` offers on this device by `__dlpack__`."""


class Manager(Protocol):
    """Knows the machine's devices. The back ends provide it."""

    def available(self, kind: str) -> Sequence[Device]:
        """The usable devices of a kind. One rank may ask alone."""

    def open(self, device: Device) -> Accelerator:
        """Make `device` usable, or raise a ValueError that says what it needs."""

    def choose(self, device: Device) -> None:
        """Make an open device the current one: for all threads, unless inside `choosing`."""

    def choosing(self, device: Device) -> AbstractContextManager[None]:
        """Make an open device the current one for a block, in this thread."""

    def time_calls(self, is_on: bool) -> None:
        """Whether to report each eager call on the host to `timing`."""

    def synchronize(self) -> None:
        """Wait for every open accelerator, and raise what its work so far has to raise."""

    def end_step(self) -> None:
        """A training step has ended, so here is a good place to end a segment."""


_manager: Manager


def manager() -> Manager:
    return _manager


def set_manager(provider: Manager) -> None:
    global _manager
    _manager = provider


transfer: Primitive = Primitive(  # A copy on `to`. The gradient goes `back`.
    "transfer",
    infer=lambda x, *, to, back: x,
    reference=lambda x, *, to, back: x.copy(),
    vjp=[lambda g, to, back: g if back is None else transfer(g, to=back, back=to)],
    moves_only=True,
)


def current_device() -> Device:
    return state.backend.device or HOST


def device_of(x: Tensor) -> Device:
    """Where `x` is. A loose tensor counts as being on the current device."""
    current = state.backend.device
    return HOST if current is None else state.backend.device_of(x._data) or current


def placed(x: Tensor, device: Device | None = None) -> Tensor:
    """`x` itself if it is on `device`, by default the current one, and otherwise a copy there."""
    current = state.backend.device
    if current is None:
        return x
    origin, device = state.backend.device_of(x._data), device or current
    return x if origin == device else transfer(x, to=device, back=origin)


def beside(x: Tensor, other: Tensor) -> Tensor:
    """`x` on the device of `other`."""
    return x if state.backend.device is None else placed(x, device_of(other))
