"""One XLA device. Eager calls queue up in a segment, which runs when its values are needed."""

from __future__ import annotations

import collections
import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from ..._compiler.journal import Journal, user_location
from ..._core import devices
from ..._core.devices import Device, Numerics, Usage
from ..._core.dtypes import BY_NUMPY
from ..._core.pending import Settings
from ..._core.primitive import Primitive
from ..._core.shapes import Spec
from ..._core.signals import held
from ..._core.state import Backend, Executable, using
from ..._core.views import copy
from ..._ir.graph import Graph
from ..._ir.interpreter import Interpreter
from ..._ir.recorder import Results, results_of
from ..._primitives.assignment import store
from ..resident import Resident, on_host
from . import client, collectives
from .launcher import Launcher
from .lowering import Target, is_lowered
from .memory import Ledger
from .piecewise import Piecewise
from .program import Program
from .segment import SMALL, Segment

_SEGMENTS_KEPT, _PIECES_KEPT = 256, 4096
_FOLDED = 1 << 16  # Elements. The host works out so many indices, and so can check them at once.
_REMEMBERED = 1 << 23  # It keeps so many that it has sent, such as labels, for the same purpose.
# After so many calls a segment ends where a loop comes round, and after so many anywhere.
_LONG, _LONGEST = 2048, 8192
_NO_VALUES = "This tensor has no values, as the device ran out of memory while computing them."

_Programs = collections.OrderedDict[Hashable, Program]  # The least recently used is first.


class XlaAccelerator:
    def __init__(self, device: Device, handle: Any, host: Backend) -> None:
        self.device, self.handle, self._host = device, handle, host
        self.model: str = handle.device_kind
        major, _, minor = str(getattr(handle, "compute_capability", "")).partition(".")
        self.capability = (int(major), int(minor)) if major.isdigit() and minor else (0, 0)
        self.lock = threading.RLock()
        self._segment = Segment(self)
        self._programs, self._pieces = _Programs(), _Programs()
        self._journal, self._ledger = Journal(), Ledger(handle)
        self.launcher, self._piecewise = Launcher(device, handle, self._ledger), Piecewise(self)
        self._constants: weakref.WeakValueDictionary[int, Resident] = weakref.WeakValueDictionary()
        self._is_abandoned = False

    def abandon(self) -> None:
        """In a forked child, where jax must not be called."""
        self._is_abandoned, self.lock = True, threading.RLock()

    def target(self, numerics: Numerics) -> Target:
        is_cuda = "cuda" in self.handle.client.platform_version.lower()
        # The gradient of cuDNN's attention adds in no fixed order.
        has_attention = is_cuda and self.capability >= (8, 0) and not numerics.is_deterministic
        return Target(self.handle.platform, numerics, has_attention)

    # Memory

    def buffer_of(self, whole: Resident) -> Any:
        """The buffer of memory whose values are known, which is sent over if need be."""
        if whole.buffer is None:
            if whole.host is None:
                raise MemoryError(_NO_VALUES)
            self.fill(whole, self.launcher.upload(whole.host))
            if whole.spec.dtype._kind != "int" or whole.size > _REMEMBERED:
                whole.host = None
        return whole.buffer

    def fill(self, whole: Resident, buffer: Any) -> Resident:
        whole.buffer = buffer
        whole.receipt = whole.receipt or self._ledger.take(whole.nbytes)
        return whole

    def holding(self, buffer: Any, device: Device | None = None) -> Resident:
        """An array for a buffer, which is not counted as allocated."""
        whole = Resident(Spec(buffer.shape, BY_NUMPY[buffer.dtype]), device, self)
        whole.buffer = buffer
        return whole

    def take_over(self, whole: Resident, source: Resident | None) -> None:
        """Give `whole` the values of `source`, or none."""
        whole.buffer, whole.host = (source.buffer, source.host) if source else (None, None)
        if whole.buffer is not None:
            self.fill(whole, whole.buffer)
        elif source and whole.size <= SMALL:  # Or the next segment's structure would differ.
            self.buffer_of(whole)
        else:
            whole.receipt = None

    def fetch(self, whole: Resident) -> np.ndarray:
        if self._is_abandoned:
            raise RuntimeError(
                f"A tensor on {self.device} cannot be read in a forked process, such as a "
                "DataLoader's worker. Keep the dataset on the CPU, or use num_workers=0."
            )
        with held, self.lock:
            if whole.value is not None:
                self.flush("the value of a tensor is read")
            if self.launcher.unjudged and whole.buffer is not None and self.device.kind != "xla":
                whole.buffer.copy_to_host_async()  # It travels while the verdict does.
            self.launcher.raise_error()
            if whole.host is not None:
                return whole.host
            values = self.launcher.download(self.buffer_of(whole))
            values.flags.writeable = False
            whole.host = values
            return values

    def receive(self, array: Any) -> Resident:
        if type(array) is not Resident:
            return self.known(array.copy(), self.device)
        if array.whole.keeper is self and array.whole.host is None:
            return self.run(copy, [array], {}, self.device)
        array.whole.read().flags.writeable = False
        return self.known(array.read(), self.device)

    def constant(self, values: np.ndarray) -> Resident:
        """One copy of values that never change, for all the programs that use them."""
        if (copied := self._constants.get(id(values))) is None:
            copied = self._constants[id(values)] = self.receive(values)
            weakref.finalize(values, self._constants.pop, id(values), None)
        return copied

    def known(self, values: np.ndarray, device: Device | None) -> Resident:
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
            return self.known(array.copy(), None)
        whole = array.base or array
        if whole.keeper is None and whole.device is None:
            self._keep(whole)
        return array if whole.keeper is self else self.known(array.read().copy(), None)

    def exported(self, array: Any) -> Any:
        with held, self.lock:  # A buffer that others hold could not be donated.
            buffer = self.computed(self.run(copy, [array], {}, self.device))
            self.launcher.raise_error()
            self.launcher.wait(buffer)
            return buffer

    def imported(self, source: Any) -> Resident:
        with held, self.lock, client.tracing(), self.launcher.allocating():
            # A program's result is row-major, whatever the strides of the source are.
            buffer = _copied(jax.dlpack.from_dlpack(source)).block_until_ready()
            return self.fill(self.holding(buffer, self.device), buffer)

    # Eager calls

    def run(
        self, primitive: Primitive, arrays: list[Any], params: dict[str, Any], device: Device | None
    ) -> Any:
        """The results are on `device`: this one, or None if they are loose."""
        with held, self.lock:
            operands, settings = list(map(self.own, arrays)), tuple(params.items())
            results = results_of(primitive, settings, *[x.spec for x in operands])
            if _folds(results, operands) or self._needs_host(primitive, operands, params):
                made = self.run_on_host(primitive, operands, params, device)
            else:
                values = self._append(primitive, operands, settings, results.specs)
                made = [
                    self._segment.define(Resident(spec, device, self), value)
                    for spec, value in zip(results.specs, values)
                ]
        return tuple(made) if results.is_tuple else made[0]

    def run_on_host(
        self, primitive: Primitive, operands: list[Resident], params: Any, device: Device | None
    ) -> list[Resident]:
        arrays = list(map(on_host, operands))
        with using(self._host):
            found = self._host.run(primitive, arrays, params)
        return [self.known(x, device) for x in (found if type(found) is tuple else [found])]

    def update(self, primitive: Primitive, arrays: list[Any], params: dict[str, Any]) -> None:
        with held, self.lock:
            operands, settings = list(map(self.own, arrays)), tuple(params.items())
            specs = results_of(primitive, settings, *[x.spec for x in operands]).specs
            targets = [operands[position] for position in primitive.overwrites]
            if primitive is store and _is_lost(targets[0]):
                targets[0].host = np.zeros(targets[0].shape, targets[0].dtype)
            if collectives.can_run(primitive, params, self.device, targets[0].dtype):
                total = collectives.all_reduce(self.computed(targets[0]), params)
                results = [self.fill(Resident(targets[0].spec, self.device, self), total)]
            elif self._needs_host(primitive, operands, params):
                copies = [on_host(x).copy() for x in operands]
                with using(self._host):
                    self._host.update(primitive, copies, params)
                results = [self.known(copies[i], None) for i in primitive.overwrites]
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
        if segment.has_step_ended or segment.numerics != devices.numerics:
            self.flush(None)
            self._segment.numerics = devices.numerics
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
        """Run what is queued up. `Piecewise.run` says what is left after an error."""
        segment = self._segment
        if not segment.arrays and not segment.graph.calls:
            return
        key, results = segment.close()
        error = self._run_segment(segment, key, results, reason) if results else None
        segment.release()
        self._segment = Segment(self)
        if error is not None:
            raise error

    def _run_segment(
        self, segment: Segment, key: Hashable, results: list[Resident], reason: str | None
    ) -> Exception | None:
        # No weight may change by the gradients of a compiled call that had a bad label.
        error = self.launcher.take_error() if segment.earlier else None
        why = "an earlier call has failed"
        if error is None:
            why = "its sizes keep changing"
            try:
                if key not in self._programs and self._piecewise.should_compile(key, segment.graph):
                    self._compile_segment(key, segment, reason)
                if key in self._programs:
                    self._launch(self._programs, key, segment, results)
                    return None
            except MemoryError:
                why = "it does not fit into memory as a whole"
        self._journal.note("call by call", f"a segment, as {why}, at {user_location()}")
        return self._piecewise.run(segment, results, error or self.launcher.take_error())

    def _compile_segment(self, key: Hashable, segment: Segment, reason: str | None) -> None:
        self._add_program(self._programs, _SEGMENTS_KEPT, key, segment)
        self._journal.note("compilation", f"{reason or 'a step ends'}, at {user_location()}")
        self._journal.add(f"segment {self._journal.compilations + 1}", self._programs[key])

    def run_piece(self, piece: Segment) -> None:
        """Run a segment of one call."""
        key, results = piece.close()
        if key not in self._pieces:
            self._add_program(self._pieces, _PIECES_KEPT, key, piece)
            self._journal.note("compilation", "of one call, whose work repays it")
            self._journal.compilations += 1
        self._launch(self._pieces, key, piece, results)

    def _add_program(self, programs: _Programs, most: int, key: Hashable, segment: Segment) -> None:
        small, target = set(segment.small_positions()), self.target(segment.numerics)
        with self.launcher.allocating():  # To tune its kernels, XLA runs them.
            programs[key] = Program(segment.graph, small, self.handle, target, may_check=False)
        if len(programs) > most:
            programs.popitem(last=False)

    def _launch(
        self, programs: _Programs, key: Hashable, segment: Segment, results: list[Resident]
    ) -> None:
        programs.move_to_end(key)
        donors = results[: len(segment.graph.writes)]
        buffers = self.launcher.launch(programs[key], segment.arrays, donors)
        for whole, buffer in zip(results, buffers):
            self.fill(whole, buffer)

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
            self.launcher.wait(self.launcher.latest)
            self.launcher.raise_error()

    def mark(self) -> Callable[[bool], bool]:
        with held, self.lock:
            self.flush("an event is recorded")
            return functools.partial(self._is_done, self.launcher.latest)

    def _is_done(self, buffer: Any, waits: bool) -> bool:
        with held, self.lock:  # A buffer that has been donated stands for all the work since.
            if waits:
                self.launcher.wait(buffer)
            return waits or (self.launcher.latest if buffer.is_deleted() else buffer).is_ready()

    def usage(self) -> Usage:
        self.synchronize()
        return self._ledger.usage()

    def reset_peaks(self) -> None:
        self.synchronize()
        self._ledger.reset_peaks()

    def explanation(self) -> list[str]:
        heading = f"{self.device} ({self.model}): {self._journal.compilations} compilations"
        return [heading, *self._journal.sections()]


_copied = jax.jit(jax.numpy.copy)


def _is_lost(array: Resident) -> bool:
    return not array.looks and array.value is None and array.host is None and array.buffer is None


def _folds(results: Results, operands: list[Resident]) -> bool:
    if not 0 <= results.size <= _FOLDED or results.specs[0].dtype._kind not in ("int", "bool"):
        return False
    return all(x.whole.host is not None and x.spec.dtype._kind in ("int", "bool") for x in operands)
