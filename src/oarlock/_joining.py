"""Lets the back ends find the job that this process is part of, which they cannot import."""

from __future__ import annotations

from ._core.devices import manager
from ._core.job import Job, position


def _find_job() -> Job | None:
    if position().size == 1:
        return None
    from .distributed._meeting import meeting

    return meeting()


manager().find_job = _find_job
