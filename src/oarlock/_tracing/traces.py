"""A finished trace of a function: when it holds, and how it runs again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from .._compiler.journal import Budget, Journal, user_location
from .._compiler.replay import Replayer
from .._compiler.trees import flat_results, from_flat_results, leaves_of, split
from .._core.signals import holding
from .._core.state import state, using
from .._core.tensor import Tensor
from .._primitives.random import generator
from .dry_runs import DryRun, DryRunWatcher, ShadowFrame, Skipped
from .errors import Stale
from .guards import Guards
from .script import UNBOUND, Body, Branch, Call, Frame, Loop, Stretch
from .slots import Slot
from .tracer import Tracer

_MAX_CHECKED = 4096


def specs_of(tensors: Sequence[Tensor]) -> list[Hashable]:
    return [(x._data.shape, x._data.dtype, x._edge is None) for x in tensors]


class Store(NamedTuple):
    """A place outside the function in which it leaves tensors. What was there is an input."""

    slot: Slot
    structure: Hashable
    used: dict[int, Hashable]  # The specs of the tensors that were read, by their positions.

    def inputs(self) -> list[Tensor] | None:
        """Those tensors, unless what is there now differs from what was traced."""
        found: list[Tensor] = []
        if split(self.slot.get(), found) != self.structure:
            return None
        used = [found[position] for position in self.used]
        return used if specs_of(used) == list(self.used.values()) else None


class _WholeReplayer(Replayer):
    def fallback(self, static: Hashable, tensors: list[Tensor], reason: str) -> list[Any]:
        self.journal.note("graph break", reason)
        return self.function(static, tensors)  # Its stretches are replayed one by one.


class Trace:
    def __init__(
        self,
        tracer: Tracer,
        inputs: list[int],
        stores: list[Store],
        reads: list[tuple[Slot, Any]],
    ) -> None:
        self._has_handlers = tracer.has_handlers
        self.body, self._inputs, self._stores = tracer.scope.body, inputs, stores
        self._constants = {n: x for x, n in tracer.constants.values() if n not in inputs}
        self.guards = Guards(reads, tracer.layers, tracer.layers.values())
        self._is_repeatable = self.guards.places_hold()  # Or it has changed what it read.
        self._mode = bool(tracer.mode) if tracer.reads_mode else None
        self._needs_host, self.changes_state = tracer.needs_host, tracer.changes_state
        self._checked: set[Hashable] | None = None
        if tracer.has_guards and tracer.changes_state:
            self._checked = set()
        self._run: Callable[[Any, list[Tensor]], list[Any]] = self._interpret

    def compile(self, title: str, journal: Journal, budgets: dict[int, Budget]) -> None:
        """`budgets` are shared with the function's other traces."""
        is_straight, count = self.body.is_straight, 0

        def stretch(body: Body) -> Stretch:
            nonlocal count
            count += 1
            step, budget = Stretch(body, self._constants), budgets.setdefault(count, Budget())
            step.replayer = Replayer(
                step.function, f"part {count} of {title}", journal, False, budget
            )
            return step

        if not is_straight:
            self.body.gather(stretch)
        for step in self.body.steps if self._needs_host else ():
            if isinstance(step, Call) and step.is_effect:
                journal.note("graph break", f"Python runs {step.name}, at {step.where}")
            elif isinstance(step, (Branch, Loop)):
                region = type(step).__name__.lower()
                journal.note("graph break", f"the host drives a {region}, at {step.where}")
        if is_straight or not self._needs_host:
            kind = Replayer if is_straight else _WholeReplayer
            self._run = kind(
                self._interpret, title, journal, False, budgets.setdefault(0, Budget())
            )

    def prepare(self, tensors: list[Tensor]) -> None:
        inputs = self.inputs(tensors)
        if inputs is not None and isinstance(self._run, Replayer):
            self._run.prepare(None, inputs)

    def frame(self, tensors: list[Tensor]) -> Frame:
        return self._constants | dict(zip(self._inputs, tensors))

    def _interpret(self, _: None, tensors: list[Tensor]) -> list[Any]:
        results = self.body.run(self.frame(tensors))
        return flat_results(results if self._stores else results[0])

    def inputs(self, tensors: list[Tensor]) -> list[Tensor] | None:
        """All the tensors that a run needs, or None if this trace does not hold now."""
        is_same_mode = self._mode in (None, state.recording)
        if not (is_same_mode and self._is_repeatable and self.guards.hold()):
            return None
        for store in self._stores:
            stored = store.inputs()
            if stored is None:
                return None
            tensors = tensors + stored
        return tensors

    def what_changed(self) -> str:
        """Why `inputs` gives None."""
        names = (store.slot.name for store in self._stores if store.inputs() is None)
        stored = next((f"`{name}` has changed" for name in names), None)
        mode = (
            "the gradient mode has changed" if self._is_repeatable else "it changes what it reads"
        )
        return self.guards.what_changed() or stored or mode

    @holding
    def _check(self, tensors: list[Tensor]) -> None:
        """Meet any guard that new sizes break while nothing has been changed yet."""
        assert self._checked is not None
        sizes = tuple(specs_of(tensors))
        if sizes not in self._checked:
            frame = ShadowFrame(self.frame(tensors))
            with using(DryRun(state.backend), DryRunWatcher()):
                for step in self.body.steps:
                    try:
                        step.run(frame)
                    except Skipped:
                        continue
                    except Stale as stale:
                        stale.is_harmless = True
                        raise
                    except Exception:  # The real run will say, if it is real.
                        break
            if len(self._checked) > _MAX_CHECKED:
                self._checked.clear()
            self._checked.add(sizes)

    def run(self, inputs: list[Tensor]) -> Any:
        if self._checked is not None:
            self._check(inputs)
        if self.changes_state:
            results = from_flat_results(self._run(None, inputs))
        else:
            results = from_flat_results(self._run_undoably(inputs))
        if not self._stores:
            return results
        for store, value in zip(self._stores, results[1:]):
            if not any(leaf is UNBOUND for leaf in leaves_of(value)):
                store.slot.set(value)
        self.guards.accept_layers()
        return results[0]

    def _run_undoably(self, inputs: list[Tensor]) -> list[Any]:
        draws = generator.draws
        try:
            return self._run(None, inputs)
        except Stale as stale:
            generator.draws, stale.is_harmless = draws, True
            raise
        except Exception as error:
            if not self._has_handlers:
                raise
            unhandled = Stale(user_location(), f"the code may handle a {type(error).__name__}")
            generator.draws, unhandled.is_harmless = draws, True
            raise unhandled from None
