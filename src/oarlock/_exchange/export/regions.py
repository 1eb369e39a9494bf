"""Going through a script, and writing its branches and loops as `if` and `while`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core.dtypes import DType
from ..._core.primitive import PRIMITIVES
from ..._core.state import state
from ..._core.tensor import Tensor, constant
from ..._formats.programs import Block, Operation
from ..._tracing.script import UNBOUND, Body, Branch, Call, Frame, Loop, Untraced, filled
from .builder import NoCounterpart, Value, spec_of
from .calls import CallWriter
from .listener import Listener
from .numbers import dtype_of


class _Thing(NamedTuple):
    """What a pattern holds: as the program has it, and as each sample does."""

    resolved: Any
    samples: list[Any]

    @property
    def is_list(self) -> bool:
        return isinstance(self.samples[0], list)


class _Arm(NamedTuple):
    operations: list[Operation]
    things: list[_Thing]
    changed: dict[int, tuple[np.ndarray, Value]]  # The earlier arrays that it wrote, by id.


def _kind(things: Sequence[_Thing]) -> tuple[DType, int, bool]:
    """The dtype and the rank that suit all of `things`, and whether any is a tensor."""
    samples = [x for thing in things for x in thing.samples if x is not UNBOUND]
    tensors = [x for x in samples if isinstance(x, Tensor)]
    if tensors:
        return tensors[-1].dtype, max(x.ndim for x in tensors), True
    return max(map(dtype_of, samples), key=lambda t: (t.itemsize, t._kind == "float")), 0, False


class ScriptWriter(CallWriter):
    def run(self, body: Body, frames: list[Frame]) -> None:
        for step in body.steps:
            try:
                if isinstance(step, Call):
                    self.call(step, frames)
                elif isinstance(step, Branch):
                    self._branch(step, frames)
                elif isinstance(step, Loop):
                    self._loop(step, frames)
            except NoCounterpart as reason:
                what = step.name.strip("_") if isinstance(step, Call) else "a branch or a loop"
                where = getattr(step, "where", "")
                raise NotImplementedError(
                    f"jit.save: cannot export {what}, at {where}: {reason}."
                ) from None

    def _things(self, patterns: Sequence[Any], frames: list[Frame]) -> list[_Thing]:
        return [
            _Thing(self.resolved(pattern, frames), [filled(pattern, frame) for frame in frames])
            for pattern in patterns
        ]

    def _as_value(self, thing: _Thing, dtype: DType, rank: int) -> Value:
        b = self.b
        value = b.scalar(0 if thing.resolved is UNBOUND else thing.resolved, dtype)
        if value.ndim < rank:
            value = b.op("unsqueeze", value, b.ints(range(rank - value.ndim)))
        return b.op("assign", value)  # Paddle wants a value of its own for each place.

    def _hold(self, number: int, value: Value, frames: list[Frame], is_tensor: bool) -> None:
        """Let the register `number` stand for `value`."""
        if is_tensor:
            for frame, sample in zip(frames, value.samples):
                frame[number] = sample.clone()  # Its identity must be its own.
            self.b.bind(frames[0][number]._data, value)
        else:
            self.registers[number] = value

    def _joined(self, found: Sequence[Any], others: Sequence[Value], **options: Any) -> Value:
        """A new value with the samples `found`, and a type that fits `others` too."""
        samples = [
            x if isinstance(x, Tensor) else other if x is UNBOUND else constant(x, other.dtype)
            for x, other in zip(found, others[-1].samples)
        ]
        rank = others[-1].ndim
        samples = [x.reshape([1] * (rank - x.ndim) + x.shape) for x in samples]
        value = self.b.new(samples, True, **options)
        self.b.types[value.id] = spec_of([*samples, *(x for each in others for x in each.samples)])
        return value

    @contextlib.contextmanager
    def _undone(self) -> Iterator[dict[int, tuple[np.ndarray, Value]]]:
        """Afterwards all is as before, and the dict has what was written into earlier tensors."""
        start = len(self.overwritten)
        changed: dict[int, tuple[np.ndarray, Value]] = {}
        lists = [(each, each.samples) for each in self.registers.values()]
        with self.b.forgetting():
            yield changed
            written = [array for sample, array, _ in self.overwritten[start:] if not sample]
            finals = {id(array): (array, self.b.bound(array)) for array in written}
        while len(self.overwritten) > start:
            np.copyto(*self.overwritten.pop()[1:])
        for key, (array, value) in finals.items():
            if value is not None and self.b.bound(array) not in (None, value):
                changed[key] = array, value
        for each, samples in lists:
            each.samples = samples

    def _really(self, function: Any, sample: int, frame: Frame) -> Any:
        """`function(frame)` as eager mode runs it, such that its writes can be undone."""
        listener = Listener(state.backend, PRIMITIVES, lambda *_: False)
        try:
            return listener.hear(function, [frame], {})
        finally:
            self.overwritten += [(sample, *pair) for pair in listener.overwritten]

    def _inline(self, step: Branch, body: Body, frames: list[Frame]) -> None:
        self.run(body, frames)
        for number, thing in zip(step.results, self._things(body.yields, frames)):
            for frame, sample in zip(frames, thing.samples):
                frame[number] = sample
            if thing.is_list:
                self.registers[number] = self.as_list(thing.resolved, thing.samples)
            elif isinstance(thing.resolved, Value) and not isinstance(thing.samples[0], Tensor):
                self.registers[number] = thing.resolved

    def _arm(self, body: Body, frames: list[Frame]) -> _Arm:
        operations: list[Operation] = []
        frames = list(map(dict, frames))
        with self._undone() as changed, self.b.inside(operations):
            self.run(body, frames)
            things = self._things(body.yields, frames)
        return _Arm(operations, things, changed)

    def _branch(self, step: Branch, frames: list[Frame]) -> None:
        b, condition = self.b, self.registers.get(step.condition)
        live = [body for body in step.bodies if not any(type(s) is Untraced for s in body.steps)]
        if condition is None or len(live) == 1:  # The program does not raise.
            chosen = step.bodies[not frames[0][step.condition]] if condition is None else live[0]
            self._inline(step, chosen, frames)
            return
        arms = [self._arm(body, frames) for body in step.bodies]
        for sample, frame in enumerate(frames):
            self._really(step.run, sample, frame)
        yields: list[list[Value]] = [[], []]
        results = []
        for number, things in zip(step.results, zip(*(arm.things for arm in arms))):
            found = [frame[number] for frame in frames]
            if any(thing.is_list for thing in things):
                self.registers[number] = self._list_after(arms, things)
                self.registers[number].samples = found
                continue
            dtype, rank, is_tensor = _kind(things)
            for arm, thing, values in zip(arms, things, yields):
                with b.inside(arm.operations):
                    values.append(self._as_value(thing, dtype, rank))
            results.append(self._joined(found, [values[-1] for values in yields]))
            self._hold(number, results[-1], frames, is_tensor)
        for key, (array, _) in (arms[0].changed | arms[1].changed).items():
            before = b.bound(array)
            for arm, values in zip(arms, yields):
                with b.inside(arm.operations):
                    values.append(b.op("assign", arm.changed.get(key, (None, before))[1]))
            results.append(b.new(yields[0][-1].samples, True))
            b.bind(array, results[-1], True)
        for arm, values in zip(arms, yields):
            b.types.update((value.id, b.types[result.id]) for value, result in zip(values, results))
            with b.inside(arm.operations):
                b.append("yield", values, [], {})
        b.append("if", [condition], results, {}, [Block((), arm.operations) for arm in arms])

    def _list_after(self, arms: Sequence[_Arm], things: Sequence[_Thing]) -> Value:
        """The list that both arms fill, in place."""
        first, second = (thing.resolved[:1] for thing in things)
        shared = (
            first if first == second and first and isinstance(first[0].samples[0], list) else []
        )
        whole = self.as_list(shared, [thing.samples for thing in things])
        for arm, thing in zip(arms, things):
            with self.b.inside(arm.operations):
                self.as_list([whole, *thing.resolved[len(shared) :]], ())
        return whole

    def _later_pass(self, step: Loop, sample: int, frame: Frame) -> list[Any]:
        """The carried values at the start of a pass. Each sample goes one pass further."""
        values = [filled(pattern, frame) for pattern in step.initial]
        for _ in range(sample + 1 if values[0] else 0):
            frame = frame | dict(zip(step.carried, values))
            following = self._really(step.bodies[0].run, sample, frame)
            if not following[0]:
                break
            values = following
        return values

    def _loop(self, step: Loop, frames: list[Frame]) -> None:
        b, initial = self.b, self._things(step.initial, frames)
        with self._undone():
            passes = [self._later_pass(step, *each) for each in enumerate(frames)]
            ends = [dict(frame) for frame in frames]
            for sample, frame in enumerate(ends):
                self._really(step.run, sample, frame)
        examples = [_Thing(None, list(column)) for column in zip(*passes)]
        finals = [_Thing(None, [frame[number] for frame in ends]) for number in step.results]
        kinds = [None if t[0].is_list else _kind(t) for t in zip(initial, examples, finals)]
        starts = [
            self._as_value(thing, *kind[:2]) if kind else self.as_list(thing.resolved, end.samples)
            for thing, end, kind in zip(initial, finals, kinds)
        ]
        changed: list[np.ndarray] = []
        while True:  # Tensors that the body writes in place are carried too, once they are known.
            block, yields, written = self._body(step, frames, starts, examples, kinds, changed)
            if not written:
                break
            changed += written
        for sample, frame in enumerate(frames):
            self._really(step.run, sample, frame)
        operands = [start for start, kind in zip(starts, kinds) if kind]
        operands += [b.op("assign", b.bound(array)) for array in changed]
        results, pairs = [], iter(zip(operands[1:], yields[1:]))
        for number, start, final, kind in [*zip(step.results, starts, finals, kinds)][1:]:
            if kind is None:
                start.samples, self.registers[number] = final.samples, start
            else:
                results.append(self._joined(final.samples, next(pairs)))
                self._hold(number, results[-1], frames, kind[2])
        for array, (operand, _) in zip(changed, pairs):
            results.append(b.new(operand.samples, True))
            b.bind(array, results[-1], True)
        for argument, value, result in zip(block.arguments, yields[1:], results):
            b.types[argument] = b.types[value.id] = b.types[result.id]
        b.append("while", operands, results, {}, [block])

    def _body(
        self,
        step: Loop,
        frames: list[Frame],
        starts: list[Value],
        examples: list[_Thing],
        kinds: list[Any],
        changed: list[np.ndarray],
    ) -> tuple[Block, list[Value], list[np.ndarray]]:
        """The loop's block, what it yields, and other earlier arrays that it writes."""
        b, (body,), frames = self.b, step.bodies, list(map(dict, frames))
        operations: list[Operation] = []
        arguments = []
        with self._undone() as written, b.inside(operations):
            for index, (start, example, kind) in [*enumerate(zip(starts, examples, kinds))][1:]:
                value = self._joined(example.samples, [start], is_argument=True) if kind else start
                arguments += [value.id] * bool(kind)
                for number in step.carried[index : index + 1]:  # The rest are assigned first.
                    for frame, sample in zip(frames, example.samples):
                        frame[number] = sample
                    value.samples = value.samples if kind else example.samples
                    self._hold(number, value, frames, bool(kind and kind[2]))
            for array in changed:
                value = b.new(b.bound(array).samples, True, is_argument=True)  # type: ignore[union-attr]
                arguments.append(value.id)
                b.bind(array, value)
            b.tracked.update(arguments)
            self.run(body, frames)
            yields = []
            for thing, start, kind in zip(self._things(body.yields, frames), starts, kinds):
                if kind:
                    yields.append(self._as_value(thing, *kind[:2]))
                elif self.as_list(thing.resolved, thing.samples) is not start:
                    raise NoCounterpart("its loop replaces a list")
            yields += [b.op("assign", b.bound(array)) for array in changed]
            b.append("yield", yields, [], {})
        new = [array for array, _ in written.values() if not any(array is a for a in changed)]
        return Block(tuple(arguments), operations), yields, new
