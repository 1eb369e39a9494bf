"""The launcher's course: meet the other hosts, then run the job, and perhaps run it again."""

from __future__ import annotations

import contextlib
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import NoReturn

from .._ranks import require_posix
from ._attempt import Attempt, Failure
from ._hosts import HostError, Hosts
from ._options import parse


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"launch: {message}", file=sys.stderr, flush=True)


def _interrupt(number: int, frame: object) -> NoReturn:
    _say(f"Ending the job on {signal.Signals(number).name}.")
    sys.exit(128 + number)


def _run(options: Namespace, hosts: Hosts) -> int:
    if options.log_level in ("DEBUG", "INFO"):
        share = f"{options.nproc_per_node} of {sum(hosts.sizes)} ranks"
        _say(f"Starting {share}, with logs in {options.log_dir}.")
    for number in range(options.max_restart + 1):
        if number:
            _say(f"Restart {number} of {options.max_restart}.")
        attempt = Attempt(options, hosts, number)
        attempt.run()
        with contextlib.suppress(HostError):
            hosts.hear_all(attempt.topic)
        words = hosts.heard(attempt.topic)
        failures = {host: Failure(*word) for host, word in words.items() if word}
        for host, failure in failures.items():
            _say(f"On {hosts.addresses[host]}: " * (options.nnodes > 1) + failure.report)
        if len(words) < options.nnodes or (
            failures and hosts.lost and number < options.max_restart
        ):
            raise HostError(hosts.lost)
        if not failures:
            return 0
    return next(iter(failures.values())).status


def launch(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the job that the command line describes, and exit with its status."""
    try:
        require_posix("paddle.distributed.launch")
    except NotImplementedError as error:
        sys.exit(str(error))
    options = parse(arguments)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # For nohup.
            signal.signal(number, _interrupt)
    try:
        with contextlib.closing(Hosts(options)) as hosts:
            sys.exit(_run(options, hosts))
    except HostError as error:
        _say(str(error))
        sys.exit(1)
