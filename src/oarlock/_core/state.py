"""What each Python thread decides for itself: whether to record, and who runs primitives."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    import numpy as np

    from .devices import Device
    from .node import Edge, Leaf
    from .primitive import Primitive
    from .tensor import Tensor
    from .views import ViewPrimitive

Recall: TypeAlias = Callable[[Callable[..., Any], tuple[Any, ...], "dict[str, Any] | None"], Any]


def called(function: Callable[..., Any], args: tuple[Any, ...], kwargs: Any) -> Any:
    """The `recall` of a back end that remembers nothing."""
    return function(*args, **kwargs) if kwargs else function(*args)


class Executable(Protocol):
    def __call__(self, inputs: list[Any]) -> list[Any]:
        """New arrays for the outputs. The inputs that the graph writes are changed in place."""

    def describe(self) -> list[str]:
        """A line for each thing that it runs."""


class Backend(Protocol):
    """Runs primitives on arrays. It applies the shape rule before it touches any data."""

    defers: bool  # Whether it queues primitives up, and returns arrays that have no values yet.

    @property
    def epoch(self) -> Hashable:
        """Changes when what it has compiled should no longer be used."""

    @property
    def compiling_host(self) -> Any:
        """The host's back end, if it does all the work, unwatched, and has kernels. Else None."""

    @property
    def recall(self) -> Recall:
        """Calls a function that only computes, or has the same effect in a faster way.

        It may depend on nothing but its arguments, except as it tells a `Watcher`.
        """

    @property
    def device(self) -> Device | None:
        """Where new tensors go, or None while the host is the only device."""

    def device_of(self, array: Any) -> Device | None:
        """Where `array` is, or None if it is loose."""

    def run(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> Any:
        """A new array, or a tuple of them, that shares no memory with `arrays`."""

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        """Store the results in the operands that `primitive.overwrites` names."""

    def view(self, primitive: ViewPrimitive, array: Any, params: dict[str, Any]) -> Any:
        """An array on the memory of `array`. The caller has normalised `params`."""

    def literal(self, array: np.ndarray) -> Any:
        """The back end's array for a new host array that nobody else holds."""

    def read(self, array: Any) -> np.ndarray:
        """The values of one of its arrays, on the host."""

    def settle(self, reason: str) -> None:
        """Finish whatever it has queued up."""

    def on_host(self, threads: int = 0) -> Host:
        """A back end for the host alone, whose kernels use `threads`, or else as many as usual."""

    def compile(self, graph: Any, inputs: Sequence[Any], exact: bool) -> Executable:
        """A `Graph`, for inputs laid out as these are. If `exact`, it gives the bits of `run`."""


class Host(Backend, Protocol):
    @property
    def multiplies_bfloat16(self) -> bool:
        """Whether it does so faster than float32."""

    def compile_open(
        self, graph: Any, inputs: Sequence[Any], sizes: Any
    ) -> Callable[..., Executable | None]:
        """For `GuardedSizes`: from their inputs to an executable, or None if it has none."""

    def release_memory(self) -> None:
        """Give back what it keeps for later calls."""


class Watcher(Protocol):
    """Hears of the state that some code uses, so that the code can be repeated without Python."""

    start: int  # Its writes concern only the part of the tape whose order is below this.

    def meet(self, tensor: Tensor) -> None:
        """`tensor` is about to be used."""

    def inspect(self, tensor: Tensor) -> None:
        """Python is about to look at the values of `tensor`."""

    def overwrite(self, tensor: Tensor) -> None:
        """`tensor` is about to change in place."""

    def touch(self, leaf: Leaf) -> None:
        """The gradient in `leaf` is about to be read or replaced."""

    def differentiate(self, targets: Collection[Edge] | None) -> bool:
        """A backward pass is about to run, to `targets` or the leaves. Must it retain the tape?"""

    def feed(self, supply: Callable[[], np.ndarray], example: np.ndarray) -> Any:
        """An array, like `example`, that `supply` makes anew for each repetition."""

    def depend(self, condition: Callable[[], object]) -> None:
        """The code does the same only while `condition` returns what it does now."""

    def prepare(self) -> None:
        """The code is about to make tensors that Python will keep, as a first step does."""

    def refuse(self, reason: str) -> None:
        """The code does something that only Python can repeat."""


class _State(threading.local):
    recording = True
    backend: Backend
    default_float: Any  # All threads have the same.
    watcher: Watcher | None = None
    autocast: Any = None  # The policy of `auto_cast`. It is hashable.
    layer: str | None = None  # The innermost one that is running, by its full name.
    hook: Any = None  # A `Hook`, which gets every call of an operator or a layer.
    operator: str | None = None  # The outermost one that is running, while anything listens.
    sizes: Any = None  # The `Sizes` that tensors may have, while any are open.
    packer: Any = None  # Makes a `Packed` of a tensor to save, under `saved_tensors_hooks`.
    guard: Tensor | None = None  # See `writes.only_if`.


state = _State()


def default_backend() -> Backend:
    return _State.backend


def set_default_backend(backend: Backend) -> None:
    """Make `backend` the one that every thread uses outside `using`."""
    _State.backend = backend


@contextmanager
def using(backend: Backend, watcher: Watcher | None = None) -> Iterator[None]:
    previous = vars(state).get("backend"), state.watcher
    state.backend, state.watcher = backend, watcher
    try:
        yield
    finally:
        state.watcher = previous[1]
        if previous[0] is None:
            del state.backend
        else:
            state.backend = previous[0]


@contextmanager
def open_to(sizes: Any) -> Iterator[None]:
    """Inside, this thread's tensors may have the sizes of a `Sizes`. With None, none is open."""
    previous, state.sizes = state.sizes, sizes
    try:
        yield
    finally:
        state.sizes = previous


def set_default_hook(hook: Any) -> None:
    """Make `hook` the one that every thread has outside `hooked`."""
    _State.hook = hook


@contextmanager
def hooked(hook: Any) -> Iterator[None]:
    own = vars(state)
    had_one, previous, state.hook = "hook" in own, state.hook, hook
    try:
        yield
    finally:
        if had_one:
            state.hook = previous
        else:
            del state.hook


@contextmanager
def plainly() -> Iterator[None]:
    """For a back end's own use of tensors: as `exactly(False)`, and without a hook."""
    with hooked(None), exactly(False):
        yield


@contextmanager
def recording(enabled: bool) -> Iterator[None]:
    previous = state.recording
    state.recording = enabled
    try:
        yield
    finally:
        state.recording = previous


@contextmanager
def exactly(recorded: bool) -> Iterator[None]:
    """For gradients and updates: as `recording`, outside `auto_cast` and `saved_tensors_hooks`."""
    previous = state.recording, state.autocast, state.layer, state.packer
    state.recording, state.autocast, state.packer = recorded, None, None
    try:
        yield
    finally:
        state.recording, state.autocast, state.layer, state.packer = previous
