"""Running a collective on tensors, at once or in the background."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._autograd.writes import update
from .._core.repeating import depend_on, unrepeatable
from .._core.state import recording
from .._core.tensor import Tensor, literal
from .._primitives.assignment import store
from ._communicator import Communicator, Work
from ._primitives import Operation, collective

_MESSAGES = (Communicator.send, Communicator.recv)
_unfinished: dict[Task, tuple[Work, np.ndarray]] = {}  # With the memory that gets the result.


class Task:
    """A collective call. Its results are in place once `wait` has returned."""

    def __init__(
        self,
        operation: Operation,
        group: Communicator,
        target: Tensor,
        *operands: Tensor,
        sync_op: bool,
        deliver: Callable[[], None] = lambda: None,
        **settings: Any,
    ) -> None:
        self._is_sync = bool(sync_op)
        self._line = None if operation in _MESSAGES else group  # Its calls take effect in order.
        # Programs may never wait for a task, and count on a later call instead.
        used = {id(x) for x in (target, *operands)}
        _finish(lambda task: task._is_on(self._line) and (sync_op or id(task._target) in used))
        if sync_op:
            with recording(False):
                update(collective, target, *operands, operation=operation, group=group, **settings)
                deliver()
            return
        unrepeatable("it begins a collective with sync_op=False")
        _finish(Task.is_completed)
        self._target, self._deliver = target, deliver
        copies = [x._array().copy() for x in (target, *operands)]  # The tensors may change.
        _unfinished[self] = operation(group, *copies, **settings), copies[0]

    def _is_on(self, group: Communicator | None) -> bool:
        return group is not None and self._line is group

    def wait(self, timeout: object = None) -> bool:
        """Wait for the results, for at most the group's time limit."""
        if timeout:
            raise NotImplementedError("wait: give the timeout to new_group instead.")
        if self in _unfinished:
            unrepeatable("it waits for a task")
            work, result = _unfinished.pop(self)
            work.wait()
            with recording(False):
                update(store, self._target, literal(result))
                self._deliver()
        return True

    def is_completed(self) -> bool:
        return self not in _unfinished or (_unfinished[self][0].done() and self.wait())

    def is_sync(self) -> bool:
        return self._is_sync

    synchronize = wait


def _unfinished_collectives() -> list[Task]:
    return [task for task in _unfinished if task._line is not None]


def _finish(chosen: Callable[[Task], bool]) -> None:
    depend_on(_unfinished_collectives)
    for task in filter(chosen, list(_unfinished)):
        task.wait()


def finish_tasks_for(tensor: Tensor, group: Communicator) -> None:
    """Wait for the group's collectives, and for any message that `tensor` is to receive."""
    unrepeatable("it waits for tasks")
    _finish(lambda task: task._target._storage is tensor._storage or task._is_on(group))
