"""The start-up service that MPICH and its relatives expect of whatever starts their processes.

The protocol is PMI-1: lines of `key=value` words, with which the ranks publish their addresses and
look up each other's. No tensor passes through here. Each rank inherits its own socket, so nothing
listens on a port.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import socket
import threading
import time
from collections.abc import Callable, Sequence

from ._runtime import default_timeout

Table = dict[str, str]

_FIXED_REPLIES = {
    "init": "response_to_init pmi_version=1 pmi_subversion=1 rc=0",
    "get_maxes": "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024",
    "get_appnum": "appnum rc=0 appnum=0",
    "get_universe_size": "universe_size rc=0 size=-1",
    "finalize": "finalize_ack rc=0",
}


def _process_mapping(sizes: Sequence[int]) -> str:
    """Which ranks share a host, as runs of (first host, hosts, ranks on each)."""
    runs, first = [], 0
    for size, hosts in itertools.groupby(sizes):
        count = len(list(hosts))
        runs.append(f"({first},{count},{size})")
        first += count
    return f"(vector,{','.join(runs)})"


class Server:
    """Serves the ranks of one `host`, in a job with `sizes[i]` ranks on host `i`.

    MPI names its shared memory after `job`, which no other job, past or present, may be called.
    `share` takes what this host's ranks have published, and returns that of every host.
    """

    def __init__(
        self,
        job: str,
        sizes: Sequence[int],
        host: int = 0,
        share: Callable[[Table], list[Table]] = lambda table: [table],
    ) -> None:
        self._known = {"PMI_process_mapping": _process_mapping(sizes)}
        self._published: Table = {}
        self._job, self._share = job, share
        self._barrier = threading.Barrier(sizes[host], self._publish)
        self._deadline = math.inf  # For all ranks to come, once the first has.
        self._last_commands: dict[int, str] = {}
        self._problem: str | None = None

    def connect(self, rank: int) -> socket.socket:
        """The socket that `rank` is to inherit."""
        ours, theirs = socket.socketpair()
        threading.Thread(target=self._serve, args=(rank, ours), daemon=True).start()
        return theirs

    def problem(self, ended: Sequence[int]) -> str | None:
        """Why the other ranks cannot go on, given those that have `ended` with status 0."""
        for rank in ended if self._last_commands else ():
            if rank not in self._last_commands:
                return f"Rank {rank} ended without calling init_parallel_env, as the others did."
            if self._last_commands[rank] != "finalize":
                return f"Rank {rank} ended abruptly, without leaving the job."
        if len(self._last_commands) < self._barrier.parties and time.monotonic() > self._deadline:
            return "Timed out waiting for every rank to call init_parallel_env."
        return self._problem

    def _publish(self) -> None:
        for table in self._share(self._published):
            self._known.update(table)
        self._published = {}

    def _serve(self, rank: int, connection: socket.socket) -> None:
        with connection, connection.makefile() as lines, contextlib.suppress(OSError):
            for line in lines:
                request = dict(word.partition("=")[::2] for word in line.split())
                self._last_commands[rank] = request.get("cmd", "")
                self._deadline = min(self._deadline, time.monotonic() + default_timeout())
                try:
                    connection.sendall(f"cmd={self._reply(request)}\n".encode())
                except RuntimeError as error:  # Left without a reply, the rank waits to be ended.
                    self._problem = self._problem or str(error)

    def _reply(self, request: Table) -> str:
        match request:
            case {"cmd": "put", "key": key, "value": value}:
                self._published[key] = value
                return "put_result rc=0"
            case {"cmd": "get", "key": key} if key in self._known:
                return f"get_result rc=0 value={self._known[key]}"
            case {"cmd": "get"}:
                return "get_result rc=-1 msg=key_not_found"
            case {"cmd": "get_my_kvsname"}:
                return f"my_kvsname rc=0 kvsname={self._job}"
            case {"cmd": "barrier_in"}:
                self._barrier.wait()
                return "barrier_out rc=0"
            case {"cmd": command} if command in _FIXED_REPLIES:
                return _FIXED_REPLIES[command]
        return "unsupported rc=-1"
