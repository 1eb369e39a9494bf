"""Scripts, and how they run. Their values live in numbered registers."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

from .._compiler.journal import DEPUTIES
from .._compiler.trees import Kind, flat_results, from_flat_results, joined, opened, split
from .._core.errors import add_note
from .._core.repeating import unrepeatable
from .._core.state import state
from .._core.tensor import Tensor
from .errors import Stale

Frame: TypeAlias = dict[int, Any]

UNBOUND = type("Unbound", (), {"__repr__": lambda _: "<unbound>"})()
INHERITED = object()  # As a call's gradient mode: that of the script's caller.
_FEWEST_COMPILED = 3  # Calls. A replay costs about as much as two small eager operations.


class Register(NamedTuple):
    number: int
    is_spread: bool = False  # In a list, it stands for all the items of the list that it holds.


class Container(NamedTuple):
    kind: Kind
    items: list[Any]


def filled(pattern: Any, frame: Frame) -> Any:
    """The value of a *pattern*: a register, a container of patterns, or anything else as it is."""
    if type(pattern) is Register:
        return frame[pattern.number]
    if type(pattern) is not Container:
        return pattern
    items = []
    for item in pattern.items:
        if type(item) is Register and item.is_spread:
            items += frame[item.number]
        else:
            items.append(filled(item, frame))
    return pattern.kind.build(items)


def registers_in(pattern: Any) -> Iterator[Register]:
    if type(pattern) is Register:
        yield pattern
    elif type(pattern) is Container:
        for item in pattern.items:
            yield from registers_in(item)


def _numbers(*patterns: Any) -> set[int]:
    return {register.number for pattern in patterns for register in registers_in(pattern)}


class Step(Protocol):
    @property
    def reads(self) -> set[int]: ...
    @property
    def defines(self) -> set[int]: ...
    def run(self, frame: Frame) -> None: ...
    def lines(self) -> list[str]: ...


@dataclass(eq=False)
class Call:
    function: Callable[..., Any]
    arguments: Container  # The positional ones, and the keywords.
    where: str
    recording: Any = INHERITED
    autocast: Any = None
    results: Any = None
    is_effect: bool = False  # It changes or reads something in Python.
    on_host: bool = False  # It is never part of a compiled stretch.
    layer: str | None = field(default_factory=lambda: state.layer)

    @property
    def reads(self) -> set[int]:
        return _numbers(self.arguments)

    @property
    def defines(self) -> set[int]:
        return _numbers(self.results)

    @property
    def name(self) -> str:
        owner = getattr(self.function, "__self__", None)
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"{type(owner).__name__}.{name}" if hasattr(owner, "__dict__") else name

    def evaluate(self, frame: Frame) -> Any:
        if self.is_effect and state.sizes is None:
            unrepeatable(f"it calls {self.name}")
        args, kwargs = filled(self.arguments, frame)
        modes = state.recording, state.autocast, state.layer
        if self.recording is not INHERITED:
            state.recording = self.recording
        state.autocast, state.layer = self.autocast, self.layer
        try:
            return self.function(*args, **kwargs)
        finally:
            state.recording, state.autocast, state.layer = modes

    def run(self, frame: Frame) -> None:
        try:
            value = self.evaluate(frame)
        except Exception as error:
            add_note(error, f"In converted code, at {self.where}.")
            raise
        self.bind(value, frame)

    def bind(self, value: Any, frame: Frame) -> None:
        self._bind(self.results, value, frame)

    def _bind(self, pattern: Any, value: Any, frame: Frame) -> None:
        if type(pattern) is Register:
            if value is None:
                raise Stale(self.where, f"{self.name} gives None, but did not when it was traced")
            frame[pattern.number] = value
        elif type(pattern) is Container:
            parts = opened(value)
            if parts is None or len(parts[1]) != len(pattern.items):
                raise Stale(self.where, f"the number of results of {self.name} changes")
            for item, part in zip(pattern.items, parts[1]):
                self._bind(item, part, frame)

    def lines(self) -> list[str]:
        results = f"{_shown(self.defines)} = " if self.defines else ""
        return [f"{results}{self.name}({_shown(self.reads)})"]


DEPUTIES.add(Call.run.__code__)


def _shown(numbers: set[int] | Sequence[int]) -> str:
    return ", ".join(f"${number}" for number in sorted(numbers))


@dataclass(eq=False)
class Untraced:
    """The end of a branch that raised `error` while it was traced."""

    error: BaseException
    where: str
    is_certain: bool  # Python raised it. Otherwise a call did, for the values of that time.
    reads: set[int] = field(default_factory=set)
    defines: set[int] = field(default_factory=set)

    def run(self, frame: Frame) -> None:
        if not self.is_certain:
            raise Stale(
                self.where, f"this branch failed for the values of its trace ({self.error})"
            )
        try:
            error = copy.copy(self.error)
        except TypeError:
            error = self.error
        add_note(error, f"In converted code, at {self.where}.")
        raise error from None

    def lines(self) -> list[str]:
        return [f"raise {type(self.error).__name__}"]


@dataclass(eq=False)
class Body:
    steps: list[Step] = field(default_factory=list)
    yields: list[Any] = field(default_factory=list)
    _dying: list[set[int]] | None = None

    @property
    def reads(self) -> set[int]:
        needed = _numbers(*self.yields)
        for step in reversed(self.steps):
            needed = needed - step.defines | step.reads
        return needed

    def _lifetimes(self) -> list[set[int]]:
        """After each step, the registers of this body that are not read again."""
        needed, own = _numbers(*self.yields), set().union(*(step.defines for step in self.steps))
        dying = []
        for step in reversed(self.steps):
            reads = step.reads
            dying.append((reads | step.defines) & own - needed)
            needed |= reads
        return dying[::-1]

    def run(self, frame: Frame) -> list[Any]:
        if self._dying is None:
            self._dying = self._lifetimes()
        for step, dying in zip(self.steps, self._dying):
            step.run(frame)
            for number in dying:
                del frame[number]
        return [filled(pattern, frame) for pattern in self.yields]

    def gather(self, stretch: Callable[[Body], Step]) -> None:
        """Hand each straight run of calls, here and in the regions, to `stretch`."""
        needed, steps = _numbers(*self.yields), []
        for is_straight, group in itertools.groupby(reversed(self.steps), _is_straight):
            run = list(group)[::-1]
            if is_straight and len(run) >= _FEWEST_COMPILED:
                defined = set().union(*(step.defines for step in run))
                steps.append([stretch(Body(run, [Register(n) for n in sorted(defined & needed)]))])
            else:
                steps.append(run)
            for step in run:
                needed |= step.reads
                for body in getattr(step, "bodies", ()):
                    body.gather(stretch)
        self.steps, self._dying = [step for run in reversed(steps) for step in run], None

    @property
    def is_straight(self) -> bool:
        return all(map(_is_straight, self.steps))

    def lines(self) -> list[str]:
        lines = [line for step in self.steps for line in step.lines()]
        return [f"  {line}" for line in (*lines, f"yield {_shown(_numbers(*self.yields))}")]


def _is_straight(step: Step) -> bool:
    return type(step) is Call and not step.on_host


@dataclass(eq=False)
class Branch:
    condition: int
    bodies: tuple[Body, Body]
    results: list[int]
    where: str

    @property
    def reads(self) -> set[int]:
        return {self.condition, *self.bodies[0].reads, *self.bodies[1].reads}

    @property
    def defines(self) -> set[int]:
        return set(self.results)

    def run(self, frame: Frame) -> None:
        frame.update(zip(self.results, self.bodies[not frame[self.condition]].run(frame)))

    def lines(self) -> list[str]:
        header = f"{_shown(self.results)} = if ${self.condition}:  # {self.where}"
        return [header, *self.bodies[0].lines(), "else:", *self.bodies[1].lines()]


@dataclass(eq=False)
class Loop:
    """Its body reads `carried`, and yields their next values. The first is the condition."""

    initial: list[Any]
    carried: list[int]
    bodies: tuple[Body]
    results: list[int]
    where: str

    @property
    def reads(self) -> set[int]:
        return _numbers(*self.initial) | self.bodies[0].reads - {*self.carried}

    @property
    def defines(self) -> set[int]:
        return set(self.results)

    def run(self, frame: Frame) -> None:
        values = [filled(pattern, frame) for pattern in self.initial]
        while values[0]:
            frame.update(zip(self.carried, values))
            values = self.bodies[0].run(frame)
        frame.update(zip(self.results, values))

    def lines(self) -> list[str]:
        header = f"{_shown(self.results)} = while {_shown(self.carried)}:  # {self.where}"
        return [header, *self.bodies[0].lines()]


class Stretch:
    """A body that runs through `replayer`, as a function of the registers that vary."""

    replayer: Callable[[Any, list[Tensor]], list[Any]]

    def __init__(self, body: Body, constants: Frame) -> None:
        self.body, self._constants = body, constants
        self.reads, self.defines = body.reads, _numbers(*body.yields)
        self._inputs = sorted(self.reads - constants.keys())

    def function(self, structure: Any, tensors: list[Tensor]) -> list[Any]:
        frame = self._constants | dict(zip(self._inputs, joined(structure, iter(tensors))))
        return flat_results(self.body.run(frame))

    def run(self, frame: Frame) -> None:
        tensors: list[Tensor] = []
        structure = split([frame[number] for number in self._inputs], tensors)
        results = from_flat_results(self.replayer(structure, tensors))
        frame.update(zip((register.number for register in self.body.yields), results))

    def lines(self) -> list[str]:
        return ["compiled:", *self.body.lines()]
