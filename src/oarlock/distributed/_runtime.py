"""MPI's life in this process: starting it, waiting for it with a time limit, and leaving the job.

Every MPI call that needs a peer is non-blocking, and is waited for here. So a wait can time out,
hears Ctrl-C, and gives its core away when the ranks outnumber the cores.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import functools
import os
import re
import sys
import time
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from .._core.job import position
from .._core.signals import held
from ._messages import decoded, encoded

_POLLS_PER_TURN = 64
_EAGER_SECONDS = 0.5  # After this long a wait begins to sleep, and to ask what has gone wrong.
_yield_core = getattr(os, "sched_yield", lambda: time.sleep(0))


def default_timeout() -> float:
    """The seconds for which a rank waits for its peers. Paddle's variable is in milliseconds."""
    text = os.environ.get("PADDLE_PG_TIMEOUT", "1800000")
    if not text.isdecimal() or not int(text):
        raise ValueError(f"PADDLE_PG_TIMEOUT must be a number of milliseconds, but is {text!r}.")
    return int(text) / 1000


def poll(done: Callable[[], bool], check: Callable[[float], None] = lambda waited: None) -> None:
    """Return once `done()`. In a long wait, `check(seconds)` has the chance to raise."""
    began = time.monotonic()
    while not any(done() for _ in range(_POLLS_PER_TURN)):
        waited = time.monotonic() - began
        if waited < _EAGER_SECONDS:
            _yield_core()
        else:
            held.deliver()
            check(waited)
            time.sleep(min(waited / 5000, 0.005))  # Data moves only while MPI is polled.


def _keep_to_this_host(size: int) -> None:
    """Stop MPI's network layers from listening on any outside interface, if no rank is outside."""
    names = ("PADDLE_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
    local = next((os.environ[name] for name in names if name in os.environ), None)
    if local == str(size) or (local is None and os.environ.get("SLURM_STEP_NUM_NODES") == "1"):
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        os.environ.setdefault("UCX_TLS", "self,sm")
        os.environ.setdefault("OMPI_MCA_btl", "^tcp")
        os.environ.setdefault("FI_TCP_IFACE", loopback)
        os.environ.setdefault("FI_SOCKETS_IFACE", loopback)


def unlink_shared_memory(process: int) -> None:
    """MPICH removes its files only in an orderly shutdown. Unlinked, they go with the processes."""
    with contextlib.suppress(OSError):
        mapped = Path(f"/proc/{process}/maps").read_text(errors="replace")
        for name in {*re.findall(r"/dev/shm/mpich_\w+", mapped)}:
            Path(name).unlink(missing_ok=True)


class Runtime:
    """The started MPI library.

    Ranks count the operations that they begin on each channel, and tell each other the totals as
    they leave. A rank that waits for an operation beyond a leaver's total need not wait any longer.
    """

    def __init__(self) -> None:
        self.rank, self.size = position()
        _keep_to_this_host(self.size)
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise ImportError(
                "A job of several processes needs MPI. Run `pip install mpi4py mpich`, or leave "
                "out mpich to use a cluster's own MPI."
            ) from error
        self.mpi: Any = MPI
        found = (MPI.COMM_WORLD.Get_rank(), MPI.COMM_WORLD.Get_size())
        if found != (self.rank, self.size):
            raise RuntimeError(
                f"The environment makes this process rank {self.rank} of {self.size}, but "
                f"{MPI.get_vendor()[0]} sees rank {found[0]} of {found[1]}. Start the job with "
                "that MPI's own mpiexec, with srun and the --mpi option that fits it or, for "
                "MPICH and its relatives, with `python -m paddle.distributed.launch`."
            )
        self.begun: collections.Counter[Hashable] = collections.Counter()
        self.abandoned: list[object] = []  # Failed operations, whose memory MPI may still touch.
        self._farewells = MPI.COMM_WORLD.Dup()
        unlink_shared_memory(os.getpid())  # Every rank has opened it by now.
        self._totals: dict[int, collections.Counter[Hashable]] = {}
        self._process = os.getpid()
        self._report_exception = sys.excepthook
        sys.excepthook = self._fail
        atexit.register(self._leave)

    def deserter(self, peers: Sequence[int], channel: Hashable, number: int) -> int | None:
        """One of `peers` that has left without beginning operation `number` of `channel`."""
        self._hear_farewells()
        left = (peer for peer in peers if peer in self._totals)
        return next((peer for peer in left if self._totals[peer][channel] < number), None)

    def is_ours(self) -> bool:
        """Whether MPI may be called: not in a forked child, nor after it has been shut down."""
        return os.getpid() == self._process and not self.mpi.Is_finalized()

    def _hear_farewells(self) -> bool:
        status = self.mpi.Status()
        while (message := self._farewells.Improbe(status=status)) is not None:
            message.Recv(totals := np.empty(status.Get_count(), np.uint8))
            self._totals[status.Get_source()] = decoded(totals)
        return len(self._totals) == self.size - 1

    def _leave(self) -> None:
        if not self.is_ours():
            return
        if self.abandoned or hasattr(sys, "last_value"):  # The program may have its own hook.
            self._abort()
        _flush()
        others = (peer for peer in range(self.size) if peer != self.rank)
        totals = encoded(self.begun)
        sends = [self._farewells.Isend(totals, peer) for peer in others]
        try:
            poll(lambda: self._hear_farewells() and self.mpi.Request.Testall(sends))
        except BaseException:
            self._abort()

    def _fail(self, *exception: Any) -> None:
        if not self.is_ours():
            self._report_exception(*exception)
            return
        print(f"Rank {self.rank} of {self.size} failed:", file=sys.stderr)
        self._report_exception(*exception)
        self._abort()

    def _abort(self) -> NoReturn:
        """End without MPI's orderly shutdown, which would wait for the peers."""
        _flush()
        if "PADDLE_GLOBAL_SIZE" not in os.environ:  # Our own starters go by the exit status.
            time.sleep(0.2)  # mpiexec drops the output that it has not yet passed on.
            self.mpi.COMM_WORLD.Abort(1)
        os._exit(1)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()


runtime = functools.cache(Runtime)
