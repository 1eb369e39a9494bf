"""A loader's worker processes, as their parent sees them. Imported only when workers are used."""

from __future__ import annotations

import collections
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from .._core.dtypes import float64
from .._primitives.random import generator
from ._fetcher import Exhausted, Fetcher, Setback
from ._spawning import Job, Unsendable, script_hidden, unpack_and_serve
from ._worker import Failure, NewEpoch, serve

_FORKS = sys.platform == "linux"  # On macOS, the system's libraries crash in a forked child.
_GRACE_SECONDS = 1.0  # Then a worker that has not noticed its closed connection is killed.

# A worker learns of its parent's death from the connection, so no fork may keep the parent's end.
_parent_ends: weakref.WeakSet[Connection] = weakref.WeakSet()


def _close_parent_ends() -> None:
    for connection in _parent_ends:
        connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_parent_ends)


class _Worker(NamedTuple):
    id: int
    process: BaseProcess
    connection: Connection


class _Report(str):
    """A message that keeps its line breaks even in a KeyError."""

    def __repr__(self) -> str:
        return str(self)


def _raised(worker: _Worker, failure: Failure) -> Exception:
    """The worker's exception, of its own type where a message is enough to make one."""
    message = _Report(f"DataLoader worker {worker.id} failed.\n{failure.report}")
    try:
        error = pickle.loads(failure.pickled_kind)(message)
        return error if failure.report in str(error) else RuntimeError(message)
    except Exception:
        return RuntimeError(message)


def _lateness(worker: _Worker, timeout: float) -> TimeoutError:
    return TimeoutError(f"DataLoader worker {worker.id} gave no batch in {timeout} seconds.")


def _death(worker: _Worker) -> RuntimeError:
    worker.process.join(_GRACE_SECONDS)
    code = worker.process.exitcode
    if code is not None and code < 0:
        cause = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        cause += ", as happens when memory runs out" if code == -signal.SIGKILL else ""
    else:
        cause = f"exited with code {code}"
    return RuntimeError(
        f"DataLoader worker {worker.id} (process {worker.process.pid}) {cause}. "
        "Use num_workers=0 to look for the cause in the main process."
    )


def _stop(workers: Sequence[_Worker], parent: int) -> None:
    if os.getpid() != parent:
        return
    for worker in workers:
        worker.connection.close()
    deadline = time.monotonic() + _GRACE_SECONDS
    for worker in workers:
        worker.process.join(max(deadline - time.monotonic(), 0))
        worker.process.kill()
        worker.process.join()


class Pool:
    """Processes that fetch batches in turn. They end at `close`, or when the pool is dropped."""

    def __init__(
        self, fetcher: Fetcher, size: int, initialize: Callable[[int], None] | None
    ) -> None:
        self._workers: list[_Worker] = []
        self._owing: collections.deque[_Worker] = collections.deque()  # One entry per reply due.
        self.is_stalled = False  # Whether a reply is overdue.
        self.close = weakref.finalize(self, _stop, self._workers, os.getpid())
        try:
            for worker_id in range(size):
                self._start(worker_id, (fetcher, worker_id, size, initialize))
            for worker in () if _FORKS else self._workers:
                if problem := self._receive_bytes(worker):
                    raise Unsendable(problem.decode())
        except BaseException:
            self.close()
            raise

    def _start(self, worker_id: int, arguments: tuple[Any, ...]) -> None:
        context: Any = multiprocessing.get_context("fork" if _FORKS else "spawn")
        ours, theirs = context.Pipe()
        _parent_ends.add(ours)
        target, arguments = (serve, arguments) if _FORKS else (unpack_and_serve, (Job(*arguments),))
        process = context.Process(target=target, args=(theirs, *arguments), daemon=True)
        with theirs, warnings.catch_warnings(), nullcontext() if _FORKS else script_hidden():
            # jax and Python warn of a device's threads, which a worker never needs.
            warnings.filterwarnings("ignore", r".* use of fork\(\)", DeprecationWarning)
            warnings.filterwarnings("ignore", r"os.fork\(\) was called", RuntimeWarning)
            process.start()
        self._workers.append(_Worker(worker_id, process, ours))

    def begin(self, tasks: Iterable[Any], prefetch: int, timeout: float) -> Iterator[Any]:
        """Start an epoch, with `prefetch` tasks for each worker. The batches come in order."""
        while self._owing:  # The last epoch was left early.
            worker = self._owing.popleft()
            if not self._await(worker, timeout):
                raise _lateness(worker, timeout)
            self._receive(worker)
        seed = int(generator.uniform((), float64).item() * 2**32)
        for worker in self._workers:
            self._send(worker, NewEpoch((seed + worker.id) % 2**32))
        remaining = iter(tasks)
        for worker in self._workers * prefetch:
            self._assign(worker, remaining)
        return self._batches(remaining, timeout)

    def _batches(self, tasks: Iterator[Any], timeout: float) -> Iterator[Any]:
        while self._owing:
            worker = self._owing.popleft()
            while not self._await(worker, timeout):
                yield Setback(_lateness(worker, timeout))
            reply = self._receive(worker)
            if isinstance(reply, Failure) and reply.is_final:
                raise _raised(worker, reply)
            if reply is not Exhausted:
                self._assign(worker, tasks)
                yield Setback(_raised(worker, reply)) if isinstance(reply, Failure) else reply

    def _assign(self, worker: _Worker, tasks: Iterator[Any]) -> None:
        for task in itertools.islice(tasks, 1):
            self._send(worker, task)
            self._owing.append(worker)

    def _send(self, worker: _Worker, message: Any) -> None:
        with suppress(ConnectionError):  # The worker is dead, which shows when its turn comes.
            worker.connection.send_bytes(pickle.dumps(message))

    def _await(self, worker: _Worker, timeout: float) -> bool:
        self.is_stalled = False
        with suppress(BrokenPipeError):  # How Windows says that there is an end of file to read.
            self.is_stalled = not worker.connection.poll(timeout or None)
        return not self.is_stalled

    def _receive_bytes(self, worker: _Worker) -> bytes:
        try:
            return worker.connection.recv_bytes()
        except (EOFError, OSError):
            raise _death(worker) from None

    def _receive(self, worker: _Worker) -> Any:
        return pickle.loads(self._receive_bytes(worker))
