"""Telling every rank where the ranks' devices are to meet."""

from __future__ import annotations

import socket

from .._core.job import Job
from .collective import communicator_of


def meeting() -> Job:
    """Every rank of the job must call this."""
    world = communicator_of("set_device", None)
    assert world is not None
    what, everyone = "the first use of an accelerator", range(world.size)
    hosts = world.exchange_objects(what, dict.fromkeys(everyone, socket.gethostname()))
    is_on_one_host = len(set(hosts)) == 1
    address = "127.0.0.1" if is_on_one_host else hosts[0]
    offer = {}
    if world.rank == 0:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1" if is_on_one_host else "", 0))
            offer = dict.fromkeys(everyone, probe.getsockname()[1])
    (port,) = world.exchange_objects(what, offer)
    return Job(world.rank, world.size, is_on_one_host, f"{address}:{port}")
