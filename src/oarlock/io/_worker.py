"""The life of a loader's worker process.

Its parent sends a `NewEpoch`, then indices, and gets one reply for each list of indices. A thread
serves each direction, so neither side ever waits for the other to read, and the worker ends as soon
as the connection closes, which it also does when the parent dies.
"""

from __future__ import annotations

import os
import pickle
import queue
import random
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from .._backends.cpu import get_num_threads, set_num_threads
from .._core.devices import HOST, manager
from .._primitives.random import generator
from ._fetcher import Exhausted, Fetcher, as_arrays

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Dumps = Callable[..., bytes]


@dataclass(frozen=True)
class WorkerInfo:
    """A worker's place among `num_workers`, its seed for this epoch, and its copy of the data."""

    id: int
    num_workers: int
    dataset: Any
    seed: int


class NewEpoch(NamedTuple):
    seed: int


class Failure(NamedTuple):
    """An exception, in a form that always survives pickling."""

    pickled_kind: bytes
    report: str
    is_final: bool  # Whether the worker can make no further batch of this epoch.


_NICENESS = 10  # A kernel waits for all its threads, so a worker should not take a core from one.
_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Which of a DataLoader's workers this process is, or None outside one."""
    return _info


def _failure(error: Exception, is_final: bool, dumps: Dumps) -> bytes:
    try:
        kind = dumps(type(error))
    except (pickle.PicklingError, AttributeError):
        kind = pickle.dumps(RuntimeError)
    return pickle.dumps(Failure(kind, "".join(traceback.format_exception(error)), is_final))


def _reply(fetcher: Fetcher, task: Any, dumps: Dumps) -> bytes:
    try:
        return dumps(as_arrays(fetcher.fetch(task)), pickle.HIGHEST_PROTOCOL)
    except Exhausted:
        return pickle.dumps(Exhausted)
    except Exception as error:
        return _failure(error, fetcher.is_broken, dumps)


def _leave() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(0)


def _relay(take: Callable[[], bytes], give: Callable[[bytes], None]) -> None:
    def run() -> None:
        try:
            while True:
                give(take())
        finally:
            _leave()

    threading.Thread(target=run, daemon=True).start()


def _begin_epoch(info: WorkerInfo) -> None:
    global _info
    _info = info
    random.seed(info.seed)
    np.random.seed(info.seed)
    generator.set_state(info.seed, 0)


def serve(
    connection: Connection,
    fetcher: Fetcher,
    worker_id: int,
    num_workers: int,
    initialize: Callable[[int], None] | None,
    dumps: Dumps = pickle.dumps,
) -> None:
    """Answer the parent until it hangs up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # The parent's handler may not exit.
    if get_num_threads() > 1:
        set_num_threads(1)
    with suppress(AttributeError, OSError):  # Windows has no `nice`.
        os.nice(_NICENESS)
    manager().choose(HOST)  # Or each worker that starts afresh would open the GPU.
    tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    _relay(connection.recv_bytes, tasks.put)
    _relay(replies.get, connection.send_bytes)
    unfit = None  # Once `initialize` has failed, that is the reply to everything.
    while True:
        task = pickle.loads(tasks.get())
        if not isinstance(task, NewEpoch):
            replies.put(unfit or _reply(fetcher, task, dumps))
            continue
        _begin_epoch(WorkerInfo(worker_id, num_workers, fetcher.dataset, task.seed))
        fetcher.restart()
        try:
            if initialize is not None:
                initialize(worker_id)
        except Exception as error:
            unfit = _failure(error, True, dumps)
        initialize = None
