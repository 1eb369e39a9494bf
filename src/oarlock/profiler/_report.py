"""Recorded spans as tables, and as a Chrome trace."""

from __future__ import annotations

import collections
import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._ir.timing import Span

NANOSECONDS = {"s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1.0}
MEASURES: dict[str, Callable[[list[int]], float]] = {
    "Total": sum,
    "Avg": statistics.fmean,
    "Max": max,
    "Min": min,
}
_WIDEST_NAME = 72


def _lengths(spans: Iterable[Span]) -> list[int]:
    return [span.end - span.start for span in spans]


def table(
    title: str,
    spans: Sequence[Span],
    key: Callable[[Span], str],
    measure: str,
    unit: str,
    elapsed: int,
    shows_parts: bool = False,
) -> list[str]:
    """A row for each `key`, the largest by `measure` first. Shares are of the time `elapsed`."""
    groups = collections.defaultdict(list)
    for span in spans:
        groups[key(span)].append(span)
    rows = [
        [title, "Calls", *(f"{name} ({unit})" for name in MEASURES), "Share", "GFLOP/s", "GB/s"]
    ]
    for name, group in sorted(groups.items(), key=lambda x: -MEASURES[measure](_lengths(x[1]))):
        total = max(sum(_lengths(group)), 1)
        amounts = (sum(span.work.flops for span in group), sum(span.work.bytes for span in group))
        rates = [f"{amount / total:.1f}" if amount else "-" for amount in amounts]
        rows.append([name[:_WIDEST_NAME], *_times(_lengths(group), unit, elapsed), *rates])
        parts = collections.defaultdict(list)
        for part, length in (each for span in group for each in span.parts):
            parts[part].append(length)
        for part, lengths in parts.items() if shows_parts and len(parts) > 1 else ():
            rows.append([f"  {part}", *_times(lengths, unit, elapsed), "", ""])
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    ]


def _times(lengths: list[int], unit: str, elapsed: int) -> list[str]:
    times = (f"{measure(lengths) / NANOSECONDS[unit]:.3f}" for measure in MEASURES.values())
    return [str(len(lengths)), *times, f"{sum(lengths) / max(elapsed, 1):.1%}"]


def chrome_trace(categories: dict[str, Sequence[Span]]) -> dict[str, Any]:
    """Complete events of the Trace Event Format, whose times are microseconds."""
    events = []
    for category, spans in categories.items():
        for (name, layer, shapes, flops, traffic), start, end, thread, _ in spans:
            length = max(end - start, 1)
            facts = {"layer": layer, "shapes": shapes}
            rates = {"GFLOP/s": round(flops / length, 2), "GB/s": round(traffic / length, 2)}
            event = {"name": name, "cat": category, "ph": "X", "pid": os.getpid(), "tid": thread}
            details = {key: value for key, value in (facts | rates).items() if value}
            events.append(event | {"ts": start / 1e3, "dur": length / 1e3, "args": details})
    return {"displayTimeUnit": "ms", "traceEvents": events}
