"""Starting programs on a device without waiting for them, and finding out what went wrong."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from ..._core.devices import Device
from ..._ir import timing
from ..resident import Resident
from . import client
from .memory import Ledger
from .program import Program

_OUT_OF_MEMORY = ("RESOURCE_EXHAUSTED", "Out of memory", "YNNPACK operation failed")
_FAILURES = (jax.errors.JaxRuntimeError, ValueError)  # jax's fast way to call raises the second.
_SLACK = 1 << 20  # Bytes. A loop that keeps its losses need not prove every step anew.


class Launcher:
    """A program that fails has consumed the buffers donated to it. So one that is new, or that
    needs more memory than has been had before, is waited for while their values are kept safe.

    Programs hand on a *verdict*, which names the first check of values that has failed. It stays
    on the device until `take_error`, and until then the programs that get it write nothing.
    """

    def __init__(self, device: Device, handle: Any, ledger: Ledger) -> None:
        self._device, self._handle, self._ledger = device, handle, ledger
        self._proven_bytes = 0
        self._verdict = self._all_is_well = self.upload(np.zeros(3, np.int64))
        self.unjudged: dict[int, Program] = {}  # Those that the verdict may name, by number.
        self.latest: Any = self._verdict  # The latest program's smallest result, to wait for.

    @contextlib.contextmanager
    def allocating(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> Exception:
        if any(words in str(error) for words in _OUT_OF_MEMORY):
            return MemoryError(f"{self._device} is out of memory. XLA says: {error}")
        return error

    def upload(self, values: Any) -> Any:
        with client.wide_types(), self.allocating():
            return jax.device_put(values, self._handle)

    def download(self, buffer: Any) -> np.ndarray:
        try:
            return np.asarray(buffer).copy()  # Or the buffer could not be donated.
        except _FAILURES as error:
            raise self._explained(error) from None

    def launch(self, program: Program, operands: list[Any], donors: Sequence[Resident]) -> Any:
        """The program's buffers. If it raises, `operands` and their `donors` have their values."""
        needed = self._ledger.allocated + program.extra_bytes
        start = time.perf_counter_ns()
        if program.has_run and needed <= self._proven_bytes + _SLACK:
            try:
                buffers = program(operands, self._verdict)
            except _FAILURES as error:
                raise self._explained(error) from None
        else:
            buffers = self._prove(program, operands, donors, needed)
        if program.is_checked:
            self._verdict = buffers.pop()
            self.unjudged[program.number] = program
        self.latest = buffers[program.smallest] if buffers else self._verdict
        if timing.sink is not None:
            self.wait(self.latest)
            timing.report(program.work, start, time.perf_counter_ns())
        self._ledger.note_launch(program.scratch_bytes)
        return buffers

    def _prove(
        self, program: Program, operands: list[Any], donors: Sequence[Resident], needed: int
    ) -> list[Any]:
        try:
            buffers = self._finish(program, self._with_copies(operands, program.donated))
            needed += sum(operands[position].nbytes for position in program.donated)
        except MemoryError:
            if not donors:
                raise
            buffers = None
        if buffers is None:  # The copies may have been what did not fit.
            kept = [self.download(operands[position]) for position in program.donated]
            try:
                buffers = self._finish(program, operands)
            except Exception as error:
                error.__traceback__ = None  # Its frames hold the device's memory.
                for donor, position, values in zip(donors, program.donated, kept):
                    donor.buffer = operands[position] = self.upload(values)
                raise
        program.has_run, self._proven_bytes = True, max(self._proven_bytes, needed)
        return buffers

    def _with_copies(self, operands: list[Any], positions: list[int]) -> list[Any]:
        operands = list(operands)
        with client.wide_types(), self.allocating():
            for position in positions:
                operands[position] = jax.device_put(operands[position], may_alias=False)
        return operands

    def _finish(self, program: Program, operands: list[Any]) -> list[Any]:
        with self.allocating():
            return jax.block_until_ready(program(operands, self._verdict))

    def wait(self, buffer: Any) -> None:
        with self.allocating():
            (self.latest if buffer.is_deleted() else buffer).block_until_ready()

    def take_error(self) -> Exception | None:
        """Waits for the checks so far. Programs write again once their error has been taken."""
        if not self.unjudged:
            return None
        verdict, self._verdict = self._verdict, self._all_is_well
        programs, self.unjudged = self.unjudged, {}
        number, check, culprit = self.download(verdict).tolist()
        return programs[number].error(check, culprit) if number else None

    def raise_error(self) -> None:
        if (error := self.take_error()) is not None:
            raise error
