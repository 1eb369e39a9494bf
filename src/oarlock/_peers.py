"""Gives the layers below `distributed` the other ranks, and imports it only when they ask."""

from __future__ import annotations

import importlib
from typing import Any

from ._core import job


class _Peers:
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(".distributed._peers", __package__), name)


job.peers = _Peers()
