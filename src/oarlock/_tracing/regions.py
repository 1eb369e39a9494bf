"""Tracing a branch or a loop whose condition differs from call to call.

Each body gets a dry run, which leaves Python's variables and all tensors as they were. The finished
region then really runs, as it will in every later call.
"""

from __future__ import annotations

import collections
import contextlib
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._compiler.journal import user_location
from .._compiler.trees import copied, leaves_of
from .._core.dims import negated
from .._core.dtypes import DType, promote_scalar
from .._core.frames import is_ours
from .._core.tensor import Tensor, constant
from .errors import Stale, TraceError
from .merging import (
    Mismatch,
    Phi,
    Same,
    built,
    covers,
    describe,
    form_of,
    is_all_phis,
    parts_in,
    widest,
)
from .script import UNBOUND, Body, Branch, Frame, Loop, Untraced, filled
from .slots import Contents, Slot, Variable
from .symbols import Number, Symbol, Unusable, Variation
from .tracer import Tracer, Traits, concrete

HIDDEN = "_oarlock_"  # The start of the names of the variables that the rewrite adds.
RESULT, RETURNED = HIDDEN + "result", HIDDEN + "jump_out"
_MAX_PASSES, _MAX_PEELED = 8, 3


@dataclass
class _Path:
    """What one dry run did."""

    body: Body
    frame: Frame
    before: dict[Slot, Any]
    after: dict[Slot, Any]
    has_failed: bool

    def value(self, slot: Slot) -> Any:
        return self.after[slot] if slot in self.after else slot.get()

    @property
    def has_jumped(self) -> bool:
        """Whether it may have ended in `return`, `break` or `continue`."""
        flags = (slot for slot in self.after if slot.name.startswith(HIDDEN + "jump"))
        return any(self.after[flag] is not self.before[flag] for flag in flags)

    @property
    def has_returned(self) -> bool:
        return any(slot.name == RETURNED and value is True for slot, value in self.after.items())


def _title(slot: Slot) -> str:
    if slot.name.startswith(HIDDEN):
        return "the result"
    return slot.name if type(slot) is Contents else f"`{slot.name}`"


def _dry_run(
    tracer: Tracer, function: Callable[[], Any], slots: Sequence[Slot], assumption: Any = True
) -> _Path:
    with tracer.dry_run(assumption) as scope:
        has_failed = False
        for slot in slots:
            scope.assigned[slot] = value = slot.get()
            if type(value) is list and type(slot) is not Contents:  # `+=` changes it unseen.
                tracer.will_assign(Contents(value))
        try:
            function()
        except TraceError:
            raise
        except Exception as error:
            has_failed = True
            scope.body.steps.append(Untraced(error, _origin(error), error is not tracer.failure))
            error.__traceback__ = None
        finally:
            after = {slot: _as_it_is_now(slot, scope.assigned) for slot in scope.assigned}
            for slot, value in reversed(scope.assigned.items()):
                slot.set(value)
    return _Path(scope.body, scope.frame, scope.assigned, after, has_failed)


def _as_it_is_now(slot: Slot, assigned: dict[Slot, Any]) -> Any:
    """The value of `slot`. New containers are copied, since their items will be put back."""
    value = slot.get()
    return value if value is assigned[slot] or type(slot) is Contents else copied(value)


def _origin(error: BaseException) -> str:
    places = [pair for pair in traceback.walk_tb(error.__traceback__) if not is_ours(pair[0])]
    return (
        f"{places[-1][0].f_code.co_filename}, line {places[-1][1]}" if places else user_location()
    )


def _is_known_outside(tracer: Tracer, value: Any, first: int) -> bool:
    """Whether `value` holds no symbol from a register after `first`."""
    symbols = filter(None, map(tracer.symbol_of, leaves_of(value)))
    return all(symbol.register < first for symbol in symbols)


def _as_tensor(value: Any, dtype: DType) -> Any:
    if isinstance(value, Tensor) or value is UNBOUND:
        return value
    return constant(value, promote_scalar(dtype, value))


class _Outputs:
    """The phis of a region's slots, in order, with what each path puts in them."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.forms: dict[Slot, Any] = {}
        self.phis: list[tuple[Phi, list[Any]]] = []

    def add(self, slot: Slot, form: Any, values: Sequence[Any]) -> None:
        self.forms[slot] = form
        for pairs in zip(*(parts_in(form, value) for value in values)):
            self.phis.append((pairs[0][0], [part for _, part in pairs]))

    def patterns(self, path: int) -> list[Any]:
        return [self.tracer.pattern(parts[path]) for _, parts in self.phis]

    def finish(self, region: Branch | Loop, examples: Sequence[list[Any]]) -> None:
        """Run `region`, whose last results are the phis, and assign the slots."""
        tracer = self.tracer
        symbols = []
        for phi, parts in self.phis:
            known = filter(None, map(tracer.symbol_of, parts))
            unbound = any(part is UNBOUND for part in parts) or any(s.may_be_unbound for s in known)
            tracer.has_unbound |= unbound
            symbols.append(tracer.new_symbol(phi.variation, is_open=True, may_be_unbound=unbound))
        region.results += [symbol.register for symbol in symbols]
        tracer.emit(region)
        chosen = [_best_example(*phi, found) for phi, found in zip(self.phis, examples)]
        is_skipped = tracer.in_dry_run and not tracer.machine.is_symbolic
        values = chosen if is_skipped else self._run(region, symbols)
        held = []
        for (phi, parts), symbol, value, example in zip(self.phis, symbols, values, chosen):
            with tracer.busy():
                each = tracer.stand_for(symbol, value, example)
            if phi.holds is Tensor and not all(
                isinstance(x, Tensor) or x is UNBOUND for x in parts
            ):
                each = self._promoted(each, example)
            held.append(each)
        supply = iter(held)
        for slot, form in self.forms.items():
            value = built(form, supply)
            if type(form) is not Same or value is not slot.get():
                slot.set(value)

    def _promoted(self, held: Any, example: Tensor) -> Any:
        symbol = self.tracer.symbol_of(held)
        assert symbol is not None
        if self.tracer.scope.frame[symbol.register] is UNBOUND:
            return held
        result = self.tracer.call(_as_tensor, (held, example.dtype), kind=Traits.ON_HOST)
        self.tracer.symbol_of(result).may_be_unbound = symbol.may_be_unbound  # type: ignore[union-attr]
        return result

    def _run(self, region: Branch | Loop, symbols: list[Symbol]) -> list[Any]:
        tracer = self.tracer
        frame: Any = collections.ChainMap({}, tracer.scope.frame)
        try:
            with tracer.busy():
                tracer.machine.run(region, frame)
        except Stale as stale:
            raise stale.as_error() from None
        except Exception as error:
            if not tracer.in_dry_run:
                tracer.abandon(f"{type(error).__name__} was raised and caught")
            raise
        tracer.refresh()
        return [frame[symbol.register] for symbol in symbols]


def _best_example(phi: Phi, parts: list[Any], found: list[Any]) -> Any:
    usable = [value for value in found if value is not UNBOUND]
    usable = usable or [concrete(part) for part in parts if part is not UNBOUND]  # Of a dead path.
    if phi.holds is list:
        return max(usable, key=len)
    return next((value for value in usable if isinstance(value, Tensor)), usable[0])


def _examples(tracer: Tracer, paths: Sequence[tuple[list[Any], Frame]]) -> list[list[Any]]:
    with tracer.busy():
        return [list(row) for row in zip(*([filled(p, f) for p in each] for each, f in paths))]


def _merged(
    tracer: Tracer, slot: Slot, paths: list[_Path], may_skip: bool, first: int
) -> tuple[Any, list[Any]]:
    """The form of `slot` after a branch, and its value on each path: UNBOUND if it has no use."""
    values = [path.value(slot) for path in paths]
    survivors = [value for value, path in zip(values, paths) if not path.has_failed]
    if len(survivors) < 2:
        kept = survivors[0] if survivors else slot.get()
        if type(kept) is Unusable or _is_known_outside(tracer, kept, first):
            return Same(kept), values
        return form_of(tracer, kept, kept, carries=True), [kept, kept]
    try:
        return form_of(tracer, *values), values
    except Mismatch:
        for index, (path, value, other) in enumerate(zip(paths, values, values[::-1])):
            if other is UNBOUND or type(other) is Unusable:
                continue
            form, skips = form_of(tracer, other, other, carries=True), may_skip and index == 1
            is_excused = value is UNBOUND and (path.has_jumped or skips or slot.name == RESULT)
            is_dead = path.has_returned and slot.name != RESULT and type(slot) is Variable
            if is_excused or is_dead or (skips and value is None and is_all_phis(form)):
                values[index] = UNBOUND
                return form, values
        raise


def branch(
    tracer: Tracer,
    condition: Number,
    arms: Sequence[Callable[[], Any]],
    slots: Sequence[Slot],
    may_skip: bool = False,
) -> None:
    """With `may_skip`, what only the first arm assigns is an error only if missing when used."""
    where, first = user_location(), tracer.new_symbol(Variation.NONE).register
    cases = condition.value, negated(condition.value)
    paths = [_dry_run(tracer, arm, slots, case) for arm, case in zip(arms, cases)]
    outputs = _Outputs(tracer)
    with tracer.busy():
        for slot in paths[0].after | paths[1].after:
            if not _is_known_outside(tracer, slot.get(), first):
                continue  # Of an object that one of the arms made.
            try:
                outputs.add(slot, *_merged(tracer, slot, paths, may_skip, first))
            except Mismatch as mismatch:
                outputs.add(slot, Same(_unusable(slot, where, mismatch)), [])
        for index, path in enumerate(paths):
            path.body.yields = [] if path.has_failed else outputs.patterns(index)
    ranked = paths if cases[0] is not False else paths[::-1]
    examples = _examples(tracer, [(p.body.yields, p.frame) for p in ranked if not p.has_failed])
    region = Branch(condition.symbol.register, (paths[0].body, paths[1].body), [], where)
    outputs.finish(region, examples)
    if all(path.has_failed for path in paths):
        raise RuntimeError("Both branches raise.")  # Only a dry run gets here, and it ends.


def _unusable(slot: Slot, where: str, mismatch: Mismatch) -> Unusable:
    values = mismatch.args
    for value in values:
        if type(value) is Unusable:
            return value
    if any(value is UNBOUND for value in values):
        problem = (
            "is assigned in only one branch of this tensor-dependent condition, but used later"
        )
        return Unusable(where, f"{_title(slot)} {problem}. Give it a value before the branch.")
    first, second = map(describe, mismatch.args)
    return Unusable(
        where,
        f"{_title(slot)} is {first} in one branch of this tensor-dependent condition, but {second} "
        "in the other. Give it the same dtype and structure in both.",
    )


class _Peel(Exception):
    """The first pass of a loop differs from the others."""


class _LoopTracer:
    def __init__(
        self, tracer: Tracer, step: Callable[[], Any], slots: Sequence[Slot], may_peel: bool
    ) -> None:
        self.tracer, self.step, self.slots, self.may_peel = tracer, step, slots, may_peel
        self.where = user_location()
        self.first = tracer.new_symbol(Variation.NONE).register
        self.forms: dict[Slot, Any] = {}
        self.next_condition: Any = None
        for slot in slots:
            value = slot.get()
            if value is not UNBOUND and not isinstance(value, (list, dict, Unusable)):
                with contextlib.suppress(Mismatch):
                    self.forms[slot] = form_of(tracer, value, value, carries=True)

    def _pass(self) -> tuple[_Path, dict[Slot, list[int]]]:
        """Give the body a dry run. Also returns the registers in which each slot entered it."""
        tracer = self.tracer
        registers: dict[Slot, list[int]] = {}
        initial = {slot: slot.get() for slot in self.forms}

        def enter_and_step() -> None:
            for slot, form in self.forms.items():
                held, registers[slot] = [], []
                for phi, part in parts_in(form, initial[slot]):
                    known = tracer.symbol_of(part)
                    symbol = tracer.new_symbol(phi.variation, is_open=True)
                    symbol.may_be_unbound = bool(known and known.may_be_unbound)
                    if not isinstance(part, Tensor):
                        symbol.variation = Variation.DATA
                    with tracer.busy():
                        value = filled(tracer.pattern(part), tracer.scope.frame)
                        held.append(tracer.stand_for(symbol, value, concrete(part)))
                    registers[slot].append(symbol.register)
                slot.set(built(form, iter(held)))
            self.next_condition = self.step()

        return _dry_run(tracer, enter_and_step, [*self.slots, *self.forms]), registers

    def _needed_form(self, slot: Slot, before: Any, after: Any) -> Any:
        try:
            return form_of(self.tracer, before, after, carries=True)
        except Mismatch as mismatch:
            if type(after) is Unusable:
                after.refuse()
            first, second = map(describe, mismatch.args)
            if self.may_peel and not isinstance(mismatch.args[0], Tensor):
                raise _Peel from None
            raise TraceError.at(
                self.where,
                f"{_title(slot)} is {first} before this loop but {second} after one pass. A "
                "variable in a tensor-dependent loop must keep its dtype and structure. Cast it "
                "back at the end of the body.",
            ) from None

    def _widen(self, path: _Path, discovers: bool) -> bool:
        """Make the forms cover what this pass did. Says whether they did so already."""
        settled = True
        for slot, after in path.after.items():
            before = path.before[slot]
            if before is UNBOUND or type(before) is Unusable:
                continue
            if slot not in self.forms:
                same = after is before or (type(slot) is Contents and _has_items(after, before))
                is_outer = slot in self.slots or (
                    discovers and _is_known_outside(self.tracer, before, self.first)
                )
                if same or not is_outer:
                    continue
            needed = self._needed_form(slot, before, after)
            traced = self.forms.get(slot)
            settled &= traced is not None and covers(traced, needed)
            self.forms[slot] = needed if traced is None else widest(traced, needed)
        return settled

    def trace(self, condition: Number) -> None:
        tracer = self.tracer
        for attempt in range(_MAX_PASSES):
            path, registers = self._pass()
            with tracer.busy():
                if path.has_failed or self._widen(path, discovers=attempt == 0):
                    break
        else:
            raise TraceError.at(self.where, "the variables of this loop change their structure.")
        outputs, carried = _Outputs(tracer), [tracer.new_symbol(Variation.NONE).register]
        with tracer.busy():
            for slot, form in self.forms.items():
                before = path.before[slot]
                outputs.add(slot, form, [before, before if path.has_failed else path.after[slot]])
                carried += registers[slot]
            for slot, after in path.after.items() if not path.has_failed else ():
                before = path.before[slot]
                if (before is UNBOUND or type(before) is Unusable) and after is not before:
                    self._add_fresh(outputs, slot, after)
            initial, finals = outputs.patterns(0), outputs.patterns(1)
            if not path.has_failed:
                path.body.yields = [tracer.pattern(self.next_condition), *finals]
        examples = _examples(tracer, [(finals, path.frame), (initial, tracer.scope.frame)])
        unused = tracer.new_symbol(Variation.NONE).register
        region = Loop(
            [tracer.pattern(condition), *initial], carried, (path.body,), [unused], self.where
        )
        outputs.finish(region, examples)

    def _add_fresh(self, outputs: _Outputs, slot: Slot, after: Any) -> None:
        """A slot that the body assigns before it reads it."""
        try:
            form = form_of(self.tracer, after, after, carries=True)
        except Mismatch:
            form = Same(after)
        outputs.add(slot, form, [UNBOUND, after])


def _has_items(a: list[Any], b: list[Any]) -> bool:
    return len(a) == len(b) and all(x is y for x, y in zip(a, b))


def loop(
    tracer: Tracer,
    condition: Number,
    step: Callable[[], Any],
    slots: Sequence[Slot],
    peeled: int = 0,
) -> None:
    """`step` runs the body, and returns the next condition: a bool, or a number that is one."""
    try:
        _LoopTracer(tracer, step, slots, peeled < _MAX_PEELED).trace(condition)
        return
    except _Peel:
        pass

    def first_pass_then_the_rest() -> None:
        following = step()
        while following is True:
            following = step()
        if following is not False:
            loop(tracer, following, step, slots, peeled + 1)

    branch(tracer, condition, [first_pass_then_the_rest, lambda: None], slots, may_skip=True)
