"""One XLA device. Eager calls queue up in a segment, which runs when its values are needed."""

from __future__ import annotations

import collections
import contextlib
import threading
import time
import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from ..._compiler.journal import Journal, user_location
from ..._core.devices import Device, Usage
from ..._core.pending import Settings
from ..._core.primitive import Primitive
from ..._core.shapes import Spec
from ..._core.signals import held
from ..._core.state import Backend, Executable, using
from ..._core.views import copy
from ..._ir import timing
from ..._ir.graph import Graph
from ..._ir.interpreter import Interpreter
from ..._ir.recorder import Results, results_of
from ..._primitives.assignment import store
from ..resident import Resident, on_host
from . import client, collectives
from .lowering import is_lowered
from .memory import Ledger
from .program import Program
from .segment import Segment

_PROGRAMS_KEPT = 256
_FOLDED = 1 << 16  # Elements. The host works out so many indices, and so can check them at once.
# After so many calls a segment ends where a loop comes round, and after so many anywhere.
_LONG, _LONGEST = 2048, 8192


class XlaAccelerator:
    def __init__(self, device: Device, handle: Any, host: Backend) -> None:
        self.device, self.handle, self._host = device, handle, host
        self.model: str = handle.device_kind
        major, _, minor = str(getattr(handle, "compute_capability", "")).partition(".")
        self.capability = (int(major), int(minor)) if major.isdigit() and minor else (0, 0)
        self.lock = threading.RLock()
        self._segment = Segment(self)
        self._programs: collections.OrderedDict[Hashable, Program] = collections.OrderedDict()
        self._journal, self._ledger = Journal(), Ledger(handle)
        self._constants: weakref.WeakValueDictionary[int, Resident] = weakref.WeakValueDictionary()
        self._latest: list[Any] = []  # The latest program's smallest result, to wait for.
        self._is_abandoned = False

    def abandon(self) -> None:
        """In a forked child, where jax must not be called."""
        self._is_abandoned, self.lock = True, threading.RLock()

    # Memory

    def buffer_of(self, whole: Resident) -> Any:
        """The buffer of memory whose values are known, which is sent over if need be."""
        if whole.buffer is None:
            with client.wide_types(), self._allocating():
                self.fill(whole, jax.device_put(whole.host, self.handle))
            if whole.spec.dtype._kind != "int" or whole.size > _FOLDED:
                whole.host = None
        return whole.buffer

    def fill(self, whole: Resident, buffer: Any) -> Resident:
        whole.buffer = buffer
        whole.receipt = whole.receipt or self._ledger.take(whole.size * whole.dtype.itemsize)
        return whole

    def fetch(self, whole: Resident) -> np.ndarray:
        if self._is_abandoned:
            raise RuntimeError(
                f"A tensor on {self.device} cannot be read in a forked process, such as a "
                "DataLoader's worker. Keep the dataset on the CPU, or use num_workers=0."
            )
        with held, self.lock:
            if whole.value is not None:
                self.flush("the value of a tensor is read")
            with self._allocating():
                values = np.array(whole.buffer)  # A copy, or the buffer could not be donated.
            values.flags.writeable = False
            whole.host = values
            return values

    def receive(self, array: Any) -> Resident:
        if type(array) is not Resident:
            return self._known(array.copy(), self.device)
        if array.whole.keeper is self and array.whole.host is None:
            return self.run(copy, [array], {}, self.device)
        array.whole.read().flags.writeable = False
        return self._known(array.read(), self.device)

    def constant(self, values: np.ndarray) -> Resident:
        """One copy of values that never change, for all the programs that use them."""
        if (copied := self._constants.get(id(values))) is None:
            copied = self._constants[id(values)] = self.receive(values)
            weakref.finalize(values, self._constants.pop, id(values), None)
        return copied

    def _known(self, values: np.ndarray, device: Device | None) -> Resident:
        whole = self._keep(Resident.of(values, device))
        if device is not None and whole.size > _FOLDED:
            self.buffer_of(whole)
        return whole

    def _keep(self, whole: Resident) -> Resident:
        whole.read().flags.writeable = False  # A segment, or jax, reads it later.
        whole.keeper = self
        return whole

    def own(self, array: Any) -> Resident:
        """`array`, or a copy if it is not this device's: a loose or a 0-d one."""
        if type(array) is not Resident:
            return self._known(array.copy(), None)
        whole = array.base or array
        if whole.keeper is None and whole.device is None:
            self._keep(whole)
        return array if whole.keeper is self else self._known(array.read().copy(), None)

    @contextlib.contextmanager
    def _allocating(self) -> Iterator[None]:
        try:
            yield
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error) and "Out of memory" not in str(error):
                raise
            raise MemoryError(f"{self.device} is out of memory. XLA says: {error}") from None

    # Eager calls

    def run(
        self, primitive: Primitive, arrays: list[Any], params: dict[str, Any], device: Device | None
    ) -> Any:
        """The results are on `device`: this one, or None if they are loose."""
        with held, self.lock:
            operands, settings = list(map(self.own, arrays)), tuple(params.items())
            results = results_of(primitive, settings, *[x.spec for x in operands])
            if _folds(results, operands) or self._needs_host(primitive, operands, params):
                host_arrays = list(map(on_host, operands))
                with using(self._host):
                    found = self._host.run(primitive, host_arrays, params)
                made = [self._known(x, device) for x in (found if results.is_tuple else [found])]
            else:
                values = self._append(primitive, operands, settings, results.specs)
                made = [
                    self._segment.define(Resident(spec, device, self), value)
                    for spec, value in zip(results.specs, values)
                ]
        return tuple(made) if results.is_tuple else made[0]

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        with held, self.lock:
            operands, settings = list(map(self.own, arrays)), tuple(params.items())
            specs = results_of(primitive, settings, *[x.spec for x in operands]).specs
            targets = [operands[position] for position in primitive.overwrites]
            if collectives.can_run(primitive, params, self.device, targets[0].dtype):
                total = collectives.all_reduce(self.computed(targets[0]), params)
                results = [self.fill(Resident(targets[0].spec, self.device, self), total)]
            elif self._needs_host(primitive, operands, params):
                copies = [on_host(x).copy() for x in operands]
                with using(self._host):
                    self._host.update(primitive, copies, params)
                results = [self._known(copies[i], None) for i in primitive.overwrites]
            else:
                values = self._append(primitive, operands, settings, specs)
                for target, value in zip(targets, values):
                    self._segment.write(target, value)
                return
            for target, result in zip(targets, results):
                self.update(store, [target, result], {})

    def _needs_host(self, primitive: Primitive, operands: list[Resident], params: Any) -> bool:
        if is_lowered(primitive, params):
            return False
        self._journal.note("on the host", f"{primitive.name}, at {user_location()}")
        return True

    def _append(
        self, primitive: Primitive, operands: list[Resident], settings: Settings, specs: list[Spec]
    ) -> tuple[int, ...]:
        if primitive.screen is not None:  # So the call that is at fault raises the error.
            primitive.screen(*operands, **dict(settings))
        segment = self._segment
        if segment.has_step_ended:
            self.flush(None)
        elif (length := len(segment.graph.calls)) > _LONG and (
            length > _LONGEST or segment.is_at_start_again(primitive, [x.spec for x in operands])
        ):
            self.flush("many operations are queued up")
        segment = self._segment
        return segment.append(primitive, settings, tuple(map(segment.value_of, operands)), specs)

    def end_step(self) -> None:
        """The segment ends at the next call, by when the gradients have usually been dropped."""
        self._segment.has_step_ended = bool(self._segment.graph.calls)

    def flush(self, reason: str | None) -> None:
        """Run what is queued up. If that fails, it stays queued."""
        segment = self._segment
        if not segment.arrays and not segment.graph.calls:
            return
        key, results, living = segment.close()
        if results:
            if (program := self._programs.get(key)) is None:
                program = self._compile_segment(key, segment, reason)
            self._programs.move_to_end(key)
            for whole, buffer in zip(results, self.launch(program, segment.arrays)[0]):
                self.fill(whole, buffer)
        for whole in living:
            whole.value = None
        self._segment = Segment(self)

    def _compile_segment(self, key: Hashable, segment: Segment, reason: str | None) -> Program:
        program = Program(segment.graph, set(segment.small_positions()), self.handle, False)
        self._journal.note("compilation", f"{reason or 'a step ends'}, at {user_location()}")
        self._journal.add(f"segment {self._journal.compilations + 1}", program)
        self._programs[key] = program
        if len(self._programs) > _PROGRAMS_KEPT:
            self._programs.popitem(last=False)
        return program

    def launch(self, program: Program, operands: Sequence[Any]) -> tuple[list[Any], Any]:
        with self._allocating():
            start = time.perf_counter_ns()
            buffers, error = program(operands)
            if timing.sink is not None:
                jax.block_until_ready(buffers)
                timing.report(program.work, start, time.perf_counter_ns())
        self._ledger.note_launch(program.scratch_bytes)
        self._latest = buffers[program.smallest :][:1]
        return buffers, error

    def computed(self, array: Resident) -> Any:
        """A buffer with the values of `array`, for use before the next call."""
        whole = self.run(copy, [array], {}, None) if array.looks else array
        self.flush("compiled code or a collective needs a tensor")
        return self.buffer_of(whole)

    # Compiled code

    def compile(self, graph: Graph, inputs: Sequence[Any], router: Backend) -> Executable:
        from .executable import XlaExecutable

        calls = (call for call in graph.calls if not is_lowered(call.primitive, call.params))
        if names := sorted({call.primitive.name for call in calls}):
            reason = f"they run as cached segments, around {', '.join(names)} outside XLA programs"
            return Interpreter(graph, router, reason)
        return XlaExecutable(graph, inputs, self)

    # What users ask

    def synchronize(self) -> None:
        with held, self.lock:
            self.flush("the device is synchronized")
            with self._allocating():
                jax.block_until_ready([x for x in self._latest if not x.is_deleted()])

    def usage(self) -> Usage:
        self.synchronize()
        return self._ledger.usage()

    def reset_peaks(self) -> None:
        self.synchronize()
        self._ledger.reset_peaks()

    def explanation(self) -> list[str]:
        heading = f"{self.device} ({self.model}): {self._journal.compilations} compilations"
        return [heading, *self._journal.sections()]


def _folds(results: Results, operands: list[Resident]) -> bool:
    if not 0 <= results.size <= _FOLDED or results.specs[0].dtype._kind not in ("int", "bool"):
        return False
    return all(x.whole.host is not None and x.spec.dtype._kind in ("int", "bool") for x in operands)
