"""One run of this host's ranks, from their start until none is left."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import NamedTuple

from .. import _pmi, _ranks
from .._runtime import default_timeout, unlink_shared_memory
from ._hosts import Hosts

_REPORT_BYTES = 6000


class Failure(NamedTuple):
    status: int
    report: str


def _command(options: Namespace) -> list[str]:
    script = options.training_script
    python = [sys.executable, "-u"] if script.endswith((".py", ".pyz", ".pyc")) else []
    return [*python, script, *options.training_script_args]


class _Rank:
    def __init__(self, rank: int, log: Path, process: subprocess.Popen[bytes], start: int) -> None:
        self.rank, self.log, self.process = rank, log, process
        self._start = self._shown = start  # The log may hold earlier runs.
        # Its input closes even if the launcher is killed, and then it ends the rank's processes.
        self.guard = subprocess.Popen(
            ["sh", "-c", f"read line; kill -KILL -{process.pid}"],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _read(self, start: int) -> bytes:
        with contextlib.suppress(OSError), self.log.open("rb") as file:
            file.seek(start if start >= 0 else max(file.seek(0, os.SEEK_END) + start, self._start))
            return file.read()
        return b""

    def show_output(self) -> None:
        output = self._read(self._shown)
        self._shown += len(output)
        with contextlib.suppress(OSError):  # The job outlasts a reader such as `head`.
            sys.stdout.buffer.write(output)
            sys.stdout.buffer.flush()

    def failure(self) -> Failure:
        status, tail = self.process.returncode, self._read(-_REPORT_BYTES).decode(errors="replace")
        report = f"{_ranks.describe_end(self.rank, status)} The end of {self.log}:\n{tail}"
        return Failure(status if status > 0 else 128 - status, report.rstrip())

    def signal(self, number: int) -> None:
        """Signal the rank and whatever it has started."""
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, number)


class Attempt:
    """Try `number` of the job. Each host ends it with a word on `topic`: a Failure or None."""

    def __init__(self, options: Namespace, hosts: Hosts, number: int) -> None:
        self.topic = f"end {number}"
        self._options, self._hosts, self._number = options, hosts, number
        self._fences = itertools.count()
        self._server = _pmi.Server(f"{hosts.name}_{number}", hosts.sizes, hosts.index, self._share)
        self._ranks: list[_Rank] = []

    def _share(self, table: _pmi.Table) -> list[_pmi.Table]:
        topic = f"fence {self._number} {next(self._fences)}"
        self._hosts.tell(topic, table)
        return self._hosts.hear_all(topic, default_timeout(), unless=self.topic)

    def run(self) -> None:
        try:
            try:
                for local_rank in range(self._options.nproc_per_node):
                    self._start(local_rank)
            except OSError as error:
                failure: Failure | None = Failure(1, f"Cannot start the ranks: {error}")
            else:
                failure = self._watch()
            self._hosts.tell(self.topic, failure)
        finally:
            self._stop()

    def _start(self, local_rank: int) -> None:
        options, hosts = self._options, self._hosts
        variables = _ranks.environment(
            hosts.addresses, hosts.sizes, hosts.index, local_rank, options.start_port
        )
        variables |= {"PADDLE_LOG_DIR": options.log_dir, "OARLOCK_RESTARTS": str(self._number)}
        if options.devices:
            variables["FLAGS_selected_gpus"] = options.devices[local_rank % len(options.devices)]
        rank = int(variables["PADDLE_TRAINER_ID"])
        log = Path(options.log_dir, f"workerlog.{rank}")  # Hosts may share the folder.
        log.parent.mkdir(parents=True, exist_ok=True)
        if options.log_overwrite and not self._number:
            log.write_bytes(b"")
        with log.open("ab") as output, self._server.connect(rank) as pmi:
            start = output.tell()
            process = subprocess.Popen(
                _command(options),
                env=variables | {"PMI_FD": str(pmi.fileno())},
                stdout=output,
                stderr=output,
                pass_fds=[pmi.fileno()],
                start_new_session=True,
            )
        self._ranks.append(_Rank(rank, log, process, start))

    def _watch(self) -> Failure | None:
        """Wait until the ranks have ended or must be ended. Returns this host's own failure."""
        while True:
            time.sleep(_ranks.POLL_SECONDS)
            statuses = [each.process.poll() for each in self._ranks]
            self._ranks[0].show_output()
            failures = [each.failure() for each, status in zip(self._ranks, statuses) if status]
            if failures:
                return Failure(failures[0].status, "\n".join(each.report for each in failures))
            elsewhere = self._hosts.lost or any(self._hosts.heard(self.topic).values())
            if elsewhere or None not in statuses:
                return None
            ended = [each.rank for each, status in zip(self._ranks, statuses) if status == 0]
            if problem := self._server.problem(ended):
                return Failure(1, problem)

    def _stop(self) -> None:
        deadline = time.monotonic() + _ranks.GRACE_SECONDS
        try:
            for each in self._ranks:
                if each.process.poll() is None:  # It may still be joining the job.
                    unlink_shared_memory(each.process.pid)
                each.signal(signal.SIGTERM)
            for each in self._ranks:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    each.process.wait(max(deadline - time.monotonic(), 0))
        finally:  # A second Ctrl-C cuts the grace short.
            for each in self._ranks:
                each.signal(signal.SIGKILL)
            for each in self._ranks:
                each.guard.kill()
                each.guard.communicate()
                each.process.wait()
        for each in self._ranks[:1]:
            each.show_output()
