"""Recording kernels, steps and the program's own events."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from typing_extensions import Self

from .._core.devices import manager
from .._core.hooks import listen
from .._ir import timing
from .._ir.timing import Span, Work
from . import _report
from ._settings import (
    ProfilerState,
    ProfilerTarget,
    SortedKeys,
    SummaryView,
    TracerEventType,
    make_scheduler,
)

__all__ = [
    "Profiler", "RecordEvent", "export_chrome_tracing", "export_protobuf", "load_profiler_result",
]  # fmt: skip

_RECORDING = (ProfilerState.RECORD, ProfilerState.RECORD_AND_RETURN)
_VIEWS = (
    SummaryView.OverView,
    SummaryView.ModelView,
    SummaryView.OperatorView,
    SummaryView.KernelView,
    SummaryView.UDFView,
)
_active: Profiler | None = None


def _span(name: str, start: int) -> Span:
    return Span(Work(name), start, time.perf_counter_ns(), threading.get_native_id())


class Profiler:
    """Times operators and kernels from `start` to `stop`, or in the steps that `scheduler` picks.

    `scheduler` is a function of the step's number, or the range `(start, end)`. `on_trace_ready`
    gets this profiler after each recorded stretch; by default a trace is written to profiler_log.
    Every device is recorded and FLOPs are always counted, so `targets`, `custom_device_types` and
    `with_flops` are hints. With `timer_only`, there is only `step_info`.
    """

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget] | None = None,
        scheduler: Callable[[int], ProfilerState] | Sequence[int] | None = None,
        on_trace_ready: Callable[[Profiler], None] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        timer_only: bool = False,
        emit_nvtx: bool = False,
        custom_device_types: Sequence[str] = (),
        with_flops: bool = False,
    ) -> None:
        if profile_memory or emit_nvtx:
            raise NotImplementedError("Profiler: profile_memory and emit_nvtx are not supported.")
        if isinstance(scheduler, Sequence):
            first, end = scheduler
            scheduler = make_scheduler(
                closed=0, ready=0, record=end - first, repeat=1, skip_first=first
            )
        self.scheduler = scheduler or (lambda step: ProfilerState.RECORD)
        self.on_trace_ready = on_trace_ready or export_chrome_tracing("profiler_log")
        self.record_shapes, self.timer_only = record_shapes, timer_only
        self.step_num, self.current_state = 0, ProfilerState.CLOSED
        self._kernels: list[Span] = []
        self._operators: list[Span] = []
        self._events: list[Span] = []
        self._steps: list[Span] = []
        self._unreported: list[tuple[int, int | None]] = []  # Nanoseconds and samples, by step.
        self._step_start: int | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Begin the first step."""
        self._enter_step()

    def step(self, num_samples: int | None = None) -> None:
        """End a step, and begin the next."""
        if self._step_start is None:
            raise RuntimeError("Profiler.step: call start first.")
        self._leave_step(is_last=False)
        self._unreported.append((time.perf_counter_ns() - self._step_start, num_samples))
        self.step_num += 1
        self._enter_step()

    def stop(self) -> None:
        """End the last step, and hand over what is recorded."""
        if self._step_start is not None:
            self._leave_step(is_last=True)
        self._step_start, self.current_state = None, ProfilerState.CLOSED

    def _enter_step(self) -> None:
        self.current_state = (
            ProfilerState.CLOSED if self.timer_only else self.scheduler(self.step_num)
        )
        if self.current_state in _RECORDING and _active is not self:
            if _active is not None:
                raise RuntimeError("Profiler: another profiler is recording. Stop that one first.")
            self._kernels, self._operators, self._events, self._steps = [], [], [], []
            _activate(self)
        elif self.current_state not in _RECORDING and _active is self:
            self._hand_over()
        self._step_start = time.perf_counter_ns()

    def _leave_step(self, is_last: bool) -> None:
        if _active is self:
            assert self._step_start is not None
            self._steps.append(_span(f"ProfileStep#{self.step_num}", self._step_start))
            if is_last or self.current_state is ProfilerState.RECORD_AND_RETURN:
                self._hand_over()

    def _note_operator(self, name: str, start: int, end: int) -> None:
        self._operators.append(Span(Work(name), start, end, threading.get_native_id()))

    def _hand_over(self) -> None:
        _activate(None)
        self.on_trace_ready(self)

    def step_info(self, unit: str | None = None) -> str:
        """The mean time and throughput of the steps since this was last called."""
        steps, self._unreported = self._unreported, []
        if not steps:
            return ""
        seconds = sum(length for length, _ in steps) / 1e9
        samples = sum(count or 0 for _, count in steps)
        name = (unit or "samples") if samples else "steps"
        rate = (samples or len(steps)) / seconds
        return f" batch_cost: {seconds / len(steps):.5f} s ips: {rate:.3f} {name}/s"

    def export(self, path: str | os.PathLike[str] = "", format: str = "json") -> None:
        """Write the latest recording as a Chrome trace, for chrome://tracing or Perfetto."""
        if format != "json":
            export_protobuf()
        spans = {"ProfileStep": self._steps, "UserDefined": self._events}
        spans |= {"Operator": self._operators, "Kernel": self._kernels}
        Path(path).write_text(json.dumps(_report.chrome_trace(dict(spans))))

    def summary(
        self,
        sorted_by: SortedKeys = SortedKeys.CPUTotal,
        op_detail: bool = True,
        thread_sep: bool = False,
        time_unit: str = "ms",
        views: SummaryView | Sequence[SummaryView] | None = None,
    ) -> None:
        """Print the latest recording. `op_detail` adds the launches inside compiled kernels."""
        if time_unit not in _report.NANOSECONDS:
            raise ValueError(f"summary: time_unit must be s, ms, us or ns, but is {time_unit!r}.")
        views = [views] if isinstance(views, SummaryView) else views or _VIEWS
        for view in set(views) - set(_VIEWS):
            raise NotImplementedError(f"summary: Oarlock has no {view.name}.")
        elapsed = sum(step.end - step.start for step in self._steps)

        def kernel(span: Span) -> str:
            return f"{span.work.name} {span.work.shapes if self.record_shapes else ''}".strip()

        contents: dict[SummaryView, tuple[str, list[Span], Callable[[Span], str]]] = {
            SummaryView.OverView: ("Overview", self._kernels, lambda span: "all kernels"),
            SummaryView.ModelView: ("Layer", self._kernels, lambda x: x.work.layer or "(none)"),
            SummaryView.OperatorView: ("Operator", self._operators, lambda span: span.work.name),
            SummaryView.KernelView: ("Kernel", self._kernels, kernel),
            SummaryView.UDFView: ("Event", self._events, lambda span: span.work.name),
        }
        for view in dict.fromkeys(views):
            title, spans, key = contents[view]
            for thread in sorted({span.thread * thread_sep for span in spans}):
                own = [span for span in spans if span.thread * thread_sep == thread]
                heading = f"{title}, thread {thread}" if thread_sep else title
                parts = op_detail and view is SummaryView.KernelView
                rows = _report.table(
                    heading, own, key, sorted_by.name[3:], time_unit, elapsed, parts
                )
                print(*rows, "", sep="\n")


def _activate(profiler: Profiler | None) -> None:
    global _active
    _active, timing.sink = profiler, None if profiler is None else profiler._kernels.append
    listen("profiler", None if profiler is None else profiler._note_operator)
    manager().time_calls(profiler is not None)


class RecordEvent(contextlib.ContextDecorator):
    """A named stretch of the program: a block, a function, or from `begin` to `end`."""

    def __init__(
        self, name: str, event_type: TracerEventType = TracerEventType.PythonUserDefined
    ) -> None:
        self.name, self.event_type = name, event_type
        self._starts: list[int] = []

    def begin(self) -> None:
        self._starts.append(time.perf_counter_ns())

    def end(self) -> None:
        if self._starts and (span := _span(self.name, self._starts.pop())) and _active is not None:
            _active._events.append(span)

    def __enter__(self) -> Self:
        self.begin()
        return self

    def __exit__(self, *_: object) -> None:
        self.end()


def export_chrome_tracing(
    dir_name: str | os.PathLike[str], worker_name: str | None = None
) -> Callable[[Profiler], None]:
    """A value for `on_trace_ready` that writes each recording into `dir_name`."""

    def write(profiler: Profiler) -> None:
        worker = worker_name or f"host_{socket.gethostname()}pid_{os.getpid()}"
        Path(dir_name).mkdir(parents=True, exist_ok=True)
        profiler.export(Path(dir_name, f"{worker}_time_{time.time_ns()}.paddle_trace.json"))

    return write


def export_protobuf(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError("Oarlock's profiler has no protobuf format. Use a Chrome trace.")


load_profiler_result = export_protobuf
