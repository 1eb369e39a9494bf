"""Starting a job on this host from Python."""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import _ranks
from ._runtime import unlink_shared_memory

__all__ = ["spawn"]

_DEVICE_OPTIONS = ("gpus", "xpus", "selected_gpus")


@contextlib.contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """A child imports the main module before it runs our code, and must know its rank by then."""
    previous = dict(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(previous)


def _end_with_parent() -> None:
    import multiprocessing

    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os.killpg(0, signal.SIGKILL)


def _run_rank(func: Callable[..., Any], args: Sequence[Any], pmi: Any, outcomes: Any) -> None:
    os.setsid()  # So that whatever the rank starts can be ended with it.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ["PMI_FD"] = str(pmi.detach())
    try:
        outcomes.send_bytes(pickle.dumps((func(*args), None)))
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            raise
        outcomes.send_bytes(pickle.dumps((None, traceback.format_exc())))
        sys.stdout.flush()
        os._exit(1)  # An orderly exit would wait for the other ranks.


class MultiprocessContext:
    """A spawned job. `return_queues[i]` gets what the function returned on rank `i`."""

    def __init__(
        self,
        func: Callable[..., Any],
        args: Sequence[Any],
        size: int,
        daemon: bool,
        devices: Sequence[str] = (),
    ):
        _ranks.require_posix("paddle.distributed.spawn")
        import multiprocessing

        from ._pmi import Server

        self.processes: list[Any] = []
        self.return_queues: list[queue.SimpleQueue[Any]] = []
        self._server = Server(os.urandom(8).hex(), [size])
        self._readers: list[threading.Thread] = []
        self._errors: dict[int, str] = {}
        context = multiprocessing.get_context("spawn")
        with self._stopping_on_error():
            for rank in range(size):
                ours, theirs = context.Pipe(duplex=False)
                variables = _ranks.environment(["127.0.0.1"], [size], 0, rank, _ranks.FIRST_PORT)
                if devices:
                    variables["FLAGS_selected_gpus"] = devices[rank % len(devices)]
                with theirs, self._server.connect(rank) as pmi, _environment(variables):
                    arguments = (func, args, pmi, theirs)
                    process = context.Process(target=_run_rank, args=arguments, daemon=daemon)
                    process.start()
                self.processes.append(process)
                self.return_queues.append(queue.SimpleQueue())
                reader = threading.Thread(target=self._read, args=(rank, ours), daemon=True)
                self._readers.append(reader)
                reader.start()

    def _read(self, rank: int, connection: Any) -> None:
        with connection, contextlib.suppress(EOFError, OSError):
            result, error = pickle.loads(connection.recv_bytes())
            if error is None:
                self.return_queues[rank].put(result)
            else:
                self._errors[rank] = error

    def join(self, timeout: float | None = None) -> bool:
        """Wait for the job, and say whether it has ended. If a rank fails, end all and raise."""
        began = time.monotonic()
        with self._stopping_on_error():
            while not self._has_ended():
                if timeout is not None and time.monotonic() - began >= timeout:
                    return False
                time.sleep(_ranks.POLL_SECONDS)
        for reader in self._readers:
            reader.join(_ranks.GRACE_SECONDS)
        return True

    def _has_ended(self) -> bool:
        statuses = [process.exitcode for process in self.processes]
        for rank, status in enumerate(statuses):
            if status:
                self._readers[rank].join(1)
                report = f"{_ranks.describe_end(rank, status)}\n{self._errors.get(rank, '')}"
                raise RuntimeError(report.strip())
        ended = [rank for rank, status in enumerate(statuses) if status == 0]
        if None in statuses and (problem := self._server.problem(ended)):
            raise RuntimeError(problem)
        return None not in statuses

    @contextlib.contextmanager
    def _stopping_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            deadline = time.monotonic() + _ranks.GRACE_SECONDS
            for process in self.processes:
                if process.is_alive():  # It may still be joining the job.
                    unlink_shared_memory(process.pid)
                process.terminate()
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGTERM)
            for process in self.processes:
                process.join(max(deadline - time.monotonic(), 0))
                process.kill()
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.join()
            raise


def spawn(
    func: Callable[..., Any],
    args: Sequence[Any] = (),
    nprocs: int = -1,
    join: bool = True,
    daemon: bool = False,
    **options: Any,
) -> MultiprocessContext:
    """Call `func(*args)` in each of `nprocs` new processes: by default, one for each GPU, or core.

    A list of devices, such as `gpus="0,1"`, gives each its own, and sets that default instead.
    Whatever `backend` names, MPI does the work.
    """
    usual = {"start_method": "spawn", "ips": "127.0.0.1"}
    for name, value in options.items():
        if name not in ("backend", *_DEVICE_OPTIONS) and value not in (None, usual.get(name)):
            raise ValueError(
                f"spawn: {name}={value!r} is not supported. It starts fresh processes on this "
                "host; for several hosts, use `python -m paddle.distributed.launch`."
            )
    asked = (options[name].split(",") for name in _DEVICE_OPTIONS if options.get(name))
    devices = _ranks.device_numbers(next(asked, None))
    if nprocs == -1:
        nprocs = len(devices) or _ranks.usable_cores()
    if nprocs < 1:
        raise ValueError(f"spawn: nprocs must be positive or -1, but got {nprocs}.")
    context = MultiprocessContext(func, args, nprocs, daemon, devices)
    if join:
        context.join()
    return context
