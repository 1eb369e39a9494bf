"""The choices that a profiler offers, and the schedules by which it records."""

from __future__ import annotations

import enum
from collections.abc import Callable

__all__ = [
    "ProfilerState", "ProfilerTarget", "SortedKeys", "SummaryView", "TracerEventType",
    "make_scheduler",
]  # fmt: skip

ProfilerState = enum.Enum("ProfilerState", "CLOSED READY RECORD RECORD_AND_RETURN", start=0)
ProfilerTarget = enum.Enum("ProfilerTarget", "CPU GPU XPU CUSTOM_DEVICE", start=0)
SortedKeys = enum.Enum(
    "SortedKeys", "CPUTotal CPUAvg CPUMax CPUMin GPUTotal GPUAvg GPUMax GPUMin", start=0
)
SummaryView = enum.Enum(
    "SummaryView",
    "DeviceView OverView ModelView DistributedView KernelView OperatorView MemoryView "
    "MemoryManipulationView UDFView",
    start=0,
)
TracerEventType = enum.Enum(
    "TracerEventType",
    "Operator Dataloader ProfileStep CudaRuntime Kernel Memcpy Memset UserDefined OperatorInner "
    "Forward Backward Optimization Communication PythonOp PythonUserDefined",
    start=0,
)


def make_scheduler(
    *, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerState]:
    """After `skip_first` steps come `repeat` cycles, or with 0 endless ones, of three phases."""
    if min(closed, ready, record - 1, repeat, skip_first) < 0:
        raise ValueError("make_scheduler: record must be positive, and no count negative.")
    period = closed + ready + record

    def state_at(step: int) -> ProfilerState:
        cycle, phase = divmod(step - skip_first, period)
        if cycle < 0 or (repeat and cycle >= repeat) or phase < closed:
            return ProfilerState.CLOSED
        if phase < closed + ready:
            return ProfilerState.READY
        return ProfilerState.RECORD if phase < period - 1 else ProfilerState.RECORD_AND_RETURN

    return state_at
