"""How much of a device's memory is in use. XLA reports nothing on its CPU, and resets no peak."""

from __future__ import annotations

from typing import Any

from ..._core.devices import Usage


class _Receipt:
    __slots__ = ("_ledger", "_size")

    def __init__(self, ledger: Ledger, size: int) -> None:
        self._ledger, self._size = ledger, size

    def __del__(self) -> None:
        self._ledger.allocated -= self._size


class Ledger:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self.allocated = self._peak = self._peak_reserved = 0

    def take(self, size: int) -> object:
        """Count `size` bytes for as long as the result lives."""
        self.allocated += size
        self._peak = max(self._peak, self.allocated)
        return _Receipt(self, size)

    def note_launch(self, scratch: int) -> None:
        self._peak = max(self._peak, self.allocated + scratch)

    def reset_peaks(self) -> None:
        self._peak, self._peak_reserved = self.allocated, 0

    def usage(self) -> Usage:
        reported = self._handle.memory_stats() or {}
        reserved = max(reported.get("pool_bytes", 0), self.allocated)
        self._peak_reserved = max(self._peak_reserved, reserved, self._peak)
        total = reported.get("bytes_limit", 0)
        return Usage(self.allocated, self._peak, reserved, self._peak_reserved, total)
